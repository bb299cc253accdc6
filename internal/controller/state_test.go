package controller

import (
	"cmp"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model/marks"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func (m *member) clusterState() *corev1.ConfigMap {
	return typed[corev1.ConfigMap](m.list("configmaps")[0])
}

func (m *member) statesIn(service string) string {
	for _, stored := range m.list("serviceimports") {
		if stored.GetName() == service {
			return stored.GetAnnotations()[marks.Members]
		}
	}
	return "no import"
}

// The fixture is a Lease as release 0.2.0 left it, with the member "one" drained here and "two" drained on a hub that has lost the mark.
func TestWhatALeaseHasStoredMovesToTheClusterState(t *testing.T) {
	t.Parallel()
	var lease coordinationv1.Lease
	content, err := os.ReadFile("testdata/lease-0.2.0.yaml")
	if err = cmp.Or(err, yaml.UnmarshalStrict(content, &lease)); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, nil)
		one, three, two := w.members[0], w.members[1], w.members[2]
		one.export("a", 0, "10.0.0.1")
		two.export("a", 0, "10.0.0.2")
		three.export("b", 0, "10.0.0.3")
		time.Sleep(settleTime)

		three.crash()
		time.Sleep(time.Second)
		three.set("configmaps", marks.ClusterState, nil)
		three.set("leases", lease.Name, &lease)
		three.partitioned.Store(true)
		w.restart(t, three)
		time.Sleep(settleTime)
		if left := three.list("leases")[0].GetAnnotations(); len(left) > 0 {
			t.Errorf("the Lease still has %v", left)
		}

		w.restart(t, three)
		time.Sleep(settleTime)
		if a, b := three.statesIn("a"), three.statesIn("b"); a != "one=drained,two=drained" || b != "three=drained" {
			t.Errorf("the imports leave out %q and %q", a, b)
		}
		data := three.clusterState().Data
		if data[clusterstate.DrainsKey] != lease.Annotations[marks.DrainsHere] {
			t.Errorf("the drains are stored as %s", data[clusterstate.DrainsKey])
		}
		if applied := clusterstate.ParseState(data[clusterstate.StateKey]).AppliedHere; len(applied) != 3 {
			t.Errorf("it has applied %v", applied)
		}
	})
}

func TestTheDrainsHereOutlastTheirConfigMap(t *testing.T) {
	t.Parallel()
	withOneExport(t, func(t *testing.T, w *world, exporter, importer *member) {
		t.Helper()
		stored := importer.clusterState()
		stored.Data[clusterstate.DrainsKey] = `{"format":1,"drains":{"` + exporter.id + `":{"drained":true,"stamp":1}}}`
		importer.set("configmaps", marks.ClusterState, stored)
		time.Sleep(5 * time.Second)
		importer.set("configmaps", marks.ClusterState, nil)
		time.Sleep(5 * time.Second)
		w.restart(t, importer)
		time.Sleep(settleTime)
		if got := importer.statesIn("a"); got != exporter.id+"=drained" {
			t.Errorf("the import leaves out %q", got)
		}
	})
}

func TestADeposedLeaderCannotWriteTheClusterState(t *testing.T) {
	t.Parallel()
	withOneExport(t, func(t *testing.T, w *world, exporter, importer *member) {
		t.Helper()
		leader := func() string { return importer.clusterState().Data[reconcile.LeaderKey] }
		// Each replica is paused in turn, for longer than a Lease lasts, with news that it will want to save when it wakes.
		deposed := map[string]bool{}
		for round := range 4 {
			before := leader()
			importer.replicas[round%2].pausedUntil.Store(time.Now().Add(30 * time.Second).UnixNano())
			w.setDrained(t, exporter, round%2 == 0)
			time.Sleep(25 * time.Second)
			successor := leader()
			if successor != before {
				deposed[before] = true
			}
			importer.mu.Lock()
			wokeAt := len(importer.history)
			importer.mu.Unlock()
			time.Sleep(20 * time.Second)

			importer.mu.Lock()
			for _, event := range importer.history[wokeAt:] {
				if event.resource == "configmaps" && typed[corev1.ConfigMap](event.Object).Data[reconcile.LeaderKey] != successor {
					t.Errorf("in round %d, the cluster state was taken from %s", round, successor)
				}
			}
			importer.mu.Unlock()
		}
		if len(deposed) != 2 {
			t.Errorf("only %v were deposed", deposed)
		}
	})
}
