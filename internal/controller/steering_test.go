package controller

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/traffic"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	mcsapi "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

func TestOrderWeightsAndAServicesDrainOutlastARestartWithoutTheHub(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, nil)
		one, three, two := w.byID["one"], w.byID["three"], w.byID["two"]
		for i, m := range w.members {
			m.properties = map[string]string{"region": map[*member]string{one: "eu", three: "us", two: "eu"}[m]}
			w.restart(t, m)
			m.export("a", 0, fmt.Sprint("10.0.0.", i+1))
			export := &mcsapi.ServiceExport{Spec: mcsapi.ServiceExportSpec{ExportedAnnotations: map[string]string{marks.Prefer: "region"}}}
			export.Annotations = map[string]string{marks.Weight: fmt.Sprint(10 * (i + 1))}
			m.set("serviceexports", "a", export)
		}
		time.Sleep(settleTime)
		one.expectRouted(t, "at first", "", "one", "two")
		three.expectRouted(t, "at first", "", "three")

		scope := hub.ScopeOf("one", model.ParseKey("default/a"))
		setDrained := func(drained bool) {
			state := w.readHub(t)
			mark, _ := state.MarkFor(scope, drained, hub.DrainNote{})
			if err := mark.Store(t.Context(), state.Client); err != nil {
				t.Fatal(err)
			}
			time.Sleep(5 * time.Second)
			if !mark.AppliedBy(w.reportOf(two)) {
				t.Errorf("two reports %v", w.reportOf(two).Drains)
			}
		}
		setDrained(true)
		one.expectRouted(t, "drained", "one=drained", "two")

		writes := w.countWrites(one)
		w.emptyHub()
		one.partitioned.Store(true)
		w.restart(t, one)
		time.Sleep(settleTime / 2)
		const theExportsCondition = 1
		weights := one.list("serviceimports")[0].GetAnnotations()[marks.Weights]
		if w.countWrites(one)-writes > theExportsCondition || weights != "one=10,three=20,two=30" {
			t.Errorf("after %d writes, the import has %v", w.countWrites(one)-writes, one.list("serviceimports")[0].GetAnnotations())
		}

		one.partitioned.Store(false)
		time.Sleep(settleTime / 2)
		one.expectRouted(t, "on the emptied hub", "one=drained", "two")
		setDrained(false)
		one.expectRouted(t, "undrained", "", "one", "two")
		w.expectNoViolations(t)
	})
}

func TestAZoneOfAnotherRegionIsAnotherZone(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, nil)
		one, three := w.byID["one"], w.byID["three"]
		setRegion := func(m *member, region string) {
			m.properties = map[string]string{"region": region}
			w.restart(t, m)
			time.Sleep(settleTime)
		}
		expectZones := func(when, want string) {
			t.Helper()
			var zones []string
			for _, stored := range one.list("endpointslices") {
				if slice := typed[discoveryv1.EndpointSlice](stored); slice.Labels[mcsapi.LabelServiceName] != "" {
					zones = append(zones, slice.Labels[mcsapi.LabelSourceCluster]+"="+*slice.Endpoints[0].Zone)
				}
			}
			if got := strings.Join(slices.Sorted(slices.Values(zones)), " "); got != want {
				t.Errorf("%s, the zones are %s", when, got)
			}
		}
		for i, m := range w.members {
			m.export("a", 0, fmt.Sprint("10.0.0.", i+1))
			slice := typed[discoveryv1.EndpointSlice](m.list("endpointslices")[0])
			slice.Endpoints[0].Zone = new("default")
			m.set("endpointslices", "a0", slice)
			m.set("services", "a", &corev1.Service{Spec: corev1.ServiceSpec{TrafficDistribution: new(model.PreferSameZone)}})
		}
		setRegion(three, "us")
		expectZones("without a region of its own", "one=default three=default two=default")
		setRegion(one, "eu")
		expectZones("in two regions", "one=default three=us/default two=default")

		w.emptyHub()
		one.partitioned.Store(true)
		setRegion(one, "eu")
		expectZones("after a restart without the hub", "one=default three=us/default two=default")
		one.partitioned.Store(false)
		setRegion(three, "eu")
		expectZones("in one region", "one=default three=default two=default")
		w.expectNoViolations(t)
	})
}

func TestAWeightThatCannotBeReadKeepsItsLastValueOrCountsAsNothing(t *testing.T) {
	t.Parallel()
	withOneExport(t, func(t *testing.T, w *world, exporter, importer *member) {
		t.Helper()
		importer.export("a", 0, "10.0.0.2")
		expect := func(want string) {
			t.Helper()
			time.Sleep(settleTime / 2)
			if got := importer.list("serviceimports")[0].GetAnnotations()[marks.Weights]; got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
		for _, step := range [][2]string{{"five", "one=0,three=100"}, {"5%", "one=5,three=95"}, {"-1", "one=5,three=95"}} {
			export := &mcsapi.ServiceExport{}
			export.Annotations = map[string]string{marks.Weight: step[0]}
			exporter.set("serviceexports", "a", export)
			expect(step[1])
		}
		exporter.crash()
		w.emptyHub()
		w.restart(t, exporter)
		expect("one=5,three=95")
	})
}

func TestAnExportSaysThatItsWeightUndoesItsAffinity(t *testing.T) {
	t.Parallel()
	withOneExport(t, func(t *testing.T, _ *world, exporter, _ *member) {
		t.Helper()
		service := typed[corev1.Service](exporter.list("services")[0])
		service.Spec.SessionAffinity = corev1.ServiceAffinityClientIP
		exporter.set("services", "a", service)
		weighted := &mcsapi.ServiceExport{}
		weighted.Annotations = map[string]string{marks.Weight: "5"}
		exporter.set("serviceexports", "a", weighted)
		time.Sleep(settleTime / 2)
		for _, resource := range []string{"serviceexports", "events"} {
			if text, _ := json.Marshal(exporter.list(resource)); !strings.Contains(string(text), traffic.AffinityAgainstWeights) {
				t.Errorf("its %s are %s", resource, text)
			}
		}
	})
}
