package controller

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
)

// copyOf returns a cluster that is restored from a member's etcd. Its controller is not started.
func copyOf(original *member) *member {
	restored := &member{apiServer: newAPIServer(), id: original.id, exports: map[string]*offered{"a": {port: 80, addrs: map[int]string{}}}}
	restored.referee = func(string, string, object, object) {}
	original.mu.Lock()
	defer original.mu.Unlock()
	restored.objects, restored.history = maps.Clone(original.objects), slices.Clone(original.history)
	return restored
}

// withACopy runs a test once a member has been copied, and the copy's pod has another address.
func withACopy(t *testing.T, test func(t *testing.T, w *world, original, restored, importer *member)) {
	t.Helper()
	withOneExport(t, func(t *testing.T, w *world, original, importer *member) {
		t.Helper()
		original.set("namespaces", "kube-system", &corev1.Namespace{})
		time.Sleep(10 * time.Second)
		restored := copyOf(original)
		restored.setSlice("a", 0, "10.9.0.1")
		test(t, w, original, restored, importer)
	})
}

func TestACopyStaysStoppedUntilItIsToldToTakeOver(t *testing.T) {
	t.Parallel()
	withACopy(t, func(t *testing.T, w *world, original, restored, importer *member) {
		t.Helper()
		w.start(t, restored, 0)
		w.start(t, restored, 1)
		time.Sleep(settleTime)
		original.crash()
		time.Sleep(2 * settleTime)
		w.restart(t, restored)
		w.emptyHub()
		time.Sleep(2 * settleTime)
		w.restart(t, original)
		original.setSlice("a", 1, "10.0.0.2")
		time.Sleep(settleTime)
		if !importer.hasEndpoint("10.0.0.2") || importer.hasEndpoint("10.9.0.1") {
			t.Fatalf("once the original is back, the import is %q", importer.imported())
		}

		original.crash()
		w.allowRemoval("10.0.0.1", "10.0.0.2")
		stored := restored.clusterState()
		stored.Data[clusterstate.TakeOverKey] = clusterstate.ParseState(stored.Data[clusterstate.StateKey]).Rival.Token
		restored.set("configmaps", marks.ClusterState, stored)
		time.Sleep(settleTime)
		if !importer.hasEndpoint("10.9.0.1") {
			t.Errorf("after the order, the import is %q", importer.imported())
		}
	})
}

func TestARestoredClusterGoesOnUnaidedIfTheOriginalIsGone(t *testing.T) {
	t.Parallel()
	withACopy(t, func(t *testing.T, w *world, original, restored, importer *member) {
		t.Helper()
		original.crash()
		w.allowRemoval("10.0.0.1")
		w.start(t, restored, 0)
		time.Sleep(settleTime)
		if !importer.hasEndpoint("10.9.0.1") {
			t.Errorf("the import is %q", importer.imported())
		}
	})
}

func TestACopyWhoseStateHasOnlyTheFaultStaysStopped(t *testing.T) {
	t.Parallel()
	withACopy(t, func(t *testing.T, w *world, original, restored, importer *member) {
		t.Helper()
		stored := restored.clusterState()
		state := clusterstate.ParseState(stored.Data[clusterstate.StateKey])
		state.Fault = credential.IDTaken
		stored.Data[clusterstate.StateKey] = state.String()
		restored.set("configmaps", marks.ClusterState, stored)
		original.crash()
		w.start(t, restored, 0)
		time.Sleep(settleTime)
		if importer.hasEndpoint("10.9.0.1") {
			t.Errorf("the import is %q", importer.imported())
		}
	})
}
