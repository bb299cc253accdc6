package controller

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	mcsapi "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// exportersIn returns the clusters that a member's import of a service has endpoints from.
func (m *member) exportersIn(service string) string {
	var clusters []string
	for _, line := range m.imported() {
		if fields := strings.Fields(line); fields[0] == service && strings.HasPrefix(fields[2], "10.") {
			clusters = append(clusters, fields[1])
		}
	}
	return strings.Join(slices.Compact(clusters), " ")
}

// The referee sees to it that two, which every audience has, never loses an endpoint meanwhile.
func TestAnAudienceHoldsThroughRestoresAndRestarts(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, nil)
		one, three, two := w.byID["one"], w.byID["three"], w.byID["two"]
		three.referee = func(string, string, object, object) {}
		expect := func(when, inThree string) {
			t.Helper()
			time.Sleep(settleTime / 2)
			if two.exportersIn("a") != "one" || three.exportersIn("a") != inThree {
				t.Errorf("%s: two has %q, and three %q", when, two.imported(), three.imported())
			}
		}
		exportTo := func(annotations map[string]string) {
			export := &mcsapi.ServiceExport{}
			export.Annotations = annotations
			one.set("serviceexports", "a", export)
		}
		one.export("a", 0, "10.0.0.1")
		one.enlarge(largeService)
		expect("at first", "one")
		restoreOpen := w.hub.backUp()

		exportTo(map[string]string{marks.ExportTo: "cluster=two"})
		expect("with an audience", "")
		restoreRestricted := w.hub.backUp()
		one.partitioned.Store(true)
		restoreOpen()
		w.restart(t, two)
		expect("on a hub from before that", "")
		one.partitioned.Store(false)
		expect("once that is corrected", "")

		exportTo(nil)
		expect("without it", "one")
		one.partitioned.Store(true)
		restoreRestricted()
		w.restart(t, three)
		expect("on a hub from before that", "one")

		three.partitioned.Store(true)
		namespace := &corev1.Namespace{}
		namespace.Annotations = map[string]string{marks.AcceptFrom: "two"}
		three.set("namespaces", "default", namespace)
		expect("not accepted, without the hub", "")
		w.expectNoViolations(t)
	})
}

func TestAChangeHereNeedsNothingFromTheHub(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, nil)
		one, three := w.byID["one"], w.byID["three"]
		three.referee = func(string, string, object, object) {}
		three.set("namespaces", "default", nil)
		one.export("a", 0, "10.0.0.1")
		w.byID["two"].export("a", 0, "10.0.0.2")
		time.Sleep(settleTime / 2)
		three.partitioned.Store(true)
		for _, step := range []struct{ accepted, want string }{{"one", "one"}, {"onw", ""}, {"one", "one"}, {"one,two", "one two"}} {
			namespace := &corev1.Namespace{}
			namespace.Annotations = map[string]string{marks.AcceptFrom: step.accepted}
			three.set("namespaces", "default", namespace)
			time.Sleep(6 * time.Second)
			if three.exportersIn("a") != step.want {
				t.Errorf("accepting %s, it has %q", step.accepted, three.imported())
			}
		}
	})
}
