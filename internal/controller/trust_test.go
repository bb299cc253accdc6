package controller

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/internal/kube/exportstatus"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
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

func TestAMisspeltOrMisplacedTrustKeyRestricts(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, nil)
		one, three, two := w.byID["one"], w.byID["three"], w.byID["two"]
		three.referee = func(string, string, object, object) {}
		one.export("a", 0, "10.0.0.1")
		two.crash()
		annotated := func(key, value string) metav1.ObjectMeta {
			return metav1.ObjectMeta{Annotations: map[string]string{key: value}}
		}
		labelled := func(key, value string) metav1.ObjectMeta {
			return metav1.ObjectMeta{Labels: map[string]string{key: value}}
		}
		toTwo := map[string]string{marks.ExportTo: "cluster=two"}
		contradictory := annotated(marks.AcceptFrom, "*")
		contradictory.Labels = map[string]string{marks.AcceptFrom: "two"}
		for n, mistake := range []runtime.Object{
			&mcsapi.ServiceExport{Spec: mcsapi.ServiceExportSpec{ExportedAnnotations: toTwo}},
			&mcsapi.ServiceExport{Spec: mcsapi.ServiceExportSpec{ExportedLabels: map[string]string{marks.ExportTo: ""}}},
			&mcsapi.ServiceExport{ObjectMeta: annotated("clusterset.local/exportTo", "cluster=two")},
			&mcsapi.ServiceExport{ObjectMeta: annotated("ClusterSet.Local.export_to", "cluster=two")},
			&mcsapi.ServiceExport{ObjectMeta: labelled(marks.ExportTo, "region")},
			&corev1.Service{ObjectMeta: annotated(marks.ExportTo, "cluster=two")},
			&corev1.Namespace{ObjectMeta: labelled(marks.AcceptFrom, "two")},
			&corev1.Namespace{ObjectMeta: annotated("clusterset.local/accept_from", "two")},
			&corev1.Namespace{ObjectMeta: contradictory},
		} {
			one.setService("a")
			one.set("serviceexports", "a", &mcsapi.ServiceExport{})
			three.set("namespaces", "default", &corev1.Namespace{})
			time.Sleep(10 * time.Second)
			before := three.exportersIn("a")
			_, isNamespace := mistake.(*corev1.Namespace)
			switch mistake.(type) {
			case *corev1.Namespace:
				three.set("namespaces", "default", mistake)
			case *corev1.Service:
				one.set("services", "a", mistake)
			default:
				one.set("serviceexports", "a", mistake)
			}
			time.Sleep(10 * time.Second)
			if before != "one" || three.exportersIn("a") != "" || one.exportIs(exportstatus.SettingsIgnored) == isNamespace {
				t.Errorf("with mistake %d, three has %q, and the export is %v", n, three.imported(), one.list("serviceexports")[0].Object["status"])
			}
		}
	})
}

func TestARestoredHubDoesNotWidenAnAudience(t *testing.T) {
	t.Parallel()
	both := map[string]string{marks.ExportTo: "cluster=two,cluster=three"}
	for name, test := range map[string]struct {
		wider        map[string]string
		untilRestore time.Duration
	}{"none": {nil, time.Minute}, "a wider one": {both, time.Minute}, "a wider one, a moment ago": {both, time.Second}} {
		withOneExport(t, func(t *testing.T, w *world, exporter, excluded *member) {
			t.Helper()
			excluded.referee = func(string, string, object, object) {}
			exportTo := func(annotations map[string]string) {
				exporter.set("serviceexports", "a", &mcsapi.ServiceExport{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}})
				time.Sleep(settleTime / 2)
			}
			exportTo(test.wider)
			restore := w.hub.backUp()
			narrower := metav1.ObjectMeta{Annotations: map[string]string{marks.ExportTo: "cluster=two"}}
			exporter.set("serviceexports", "a", &mcsapi.ServiceExport{ObjectMeta: narrower})
			time.Sleep(test.untilRestore)
			exporter.partitioned.Store(true)
			restore()
			time.Sleep(settleTime / 2)
			if len(excluded.imported()) > 0 {
				t.Errorf("after %s, it has %q", name, excluded.imported())
			}
			exporter.partitioned.Store(false)
			exportTo(test.wider)
			if excluded.exportersIn("a") != exporter.id {
				t.Errorf("with %s again, it has %q", name, excluded.imported())
			}
		})
	}
}
