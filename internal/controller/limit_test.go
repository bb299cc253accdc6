package controller

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/internal/hub"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

// serviceSize is what a simulated export with one slice counts as.
const serviceSize = 4096 + 400 + 1024 + 2*400

// withTenServices runs a test once the importer has ten of the exporter's services, named m0 to m9, and room for no more.
// The referee fails it if a working service or endpoint is ever removed.
func withTenServices(t *testing.T, test func(t *testing.T, w *world, exporter, importer *member)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, nil)
		exporter, importer := w.byID["two"], w.byID["three"]
		w.byID["one"].crash()
		importer.limit = 10*serviceSize + serviceSize/2
		w.restart(t, importer)
		exporter.exportMany("m", 0, 10)
		importer.expectServices(t, "at first", "m", 10)
		test(t, w, exporter, importer)
		w.expectNoViolations(t)
	})
}

func (m *member) exportMany(prefix string, network, count int) {
	for n := range count {
		m.export(fmt.Sprint(prefix, n), 0, fmt.Sprintf("10.%d.0.%d", network, n+1))
	}
}

// expectServices waits, and then counts the imports with some prefix that have endpoints.
func (m *member) expectServices(t *testing.T, when, prefix string, want int) {
	t.Helper()
	time.Sleep(settleTime / 2)
	got := 0
	for _, imp := range m.list("serviceimports") {
		if strings.HasPrefix(imp.GetName(), prefix) && m.exportersIn(imp.GetName()) != "" {
			got++
		}
	}
	if got != want {
		t.Errorf("%s, %d of the services %s* work, and not %d: %q", when, got, prefix, want, m.imported())
	}
}

func TestPastItsLimitAMemberLosesOnlyWhatIsNew(t *testing.T) {
	t.Parallel()
	withTenServices(t, func(t *testing.T, w *world, exporter, importer *member) {
		t.Helper()
		exporter.exportMany("a", 1, 10)
		importer.expectServices(t, "past the limit", "a", 0)
		w.hub.backUp()()
		importer.expectServices(t, "after a new list", "m", 10)
		importer.limit /= 2
		w.restart(t, importer)
		importer.expectServices(t, "after a restart with half the limit", "m", 10)

		w.allowRemoval("10.0.0.1", "10.0.0.2")
		exporter.setSlice("m0", 0, "10.2.0.1")
		exporter.setSlice("m1", 1, "10.2.0.2")
		exporter.setSlice("m1", 0, "")
		exporter.setSlice("m2", 0, "10.0.0.3", "10.2.0.3")
		importer.expectServices(t, "after its pods have changed", "m", 10)
		if !importer.hasEndpoint("10.2.0.1") || !importer.hasEndpoint("10.2.0.2") {
			t.Errorf("new pods do not take the old ones' places: %q", importer.imported())
		}
		isGrown := func(slice object) bool { return len(typed[discoveryv1.EndpointSlice](slice).Endpoints) > 1 }
		if slices.ContainsFunc(importer.list("endpointslices"), isGrown) {
			t.Error("a slice has grown far past the limit")
		}

		for n := 3; n < 10; n++ {
			name := fmt.Sprint("m", n)
			w.allowWithdrawal(exporter, name, exporter.exports[name])
			exporter.set("serviceexports", name, nil)
		}
		time.Sleep(settleTime / 2)
		importer.expectServices(t, "once there is room", "a", 2)
		if !slices.ContainsFunc(importer.list("endpointslices"), isGrown) {
			t.Error("the slice is still cut")
		}
	})
}

func TestWhatAMemberDeletesWithoutConfirmingStaysWithinItsLimit(t *testing.T) {
	t.Parallel()
	withTenServices(t, func(t *testing.T, w *world, exporter, importer *member) {
		t.Helper()
		exporter.exportMany("a", 1, 10)
		time.Sleep(settleTime / 2)
		exporter.crash()
		for _, stored := range w.hub.list("configmaps") {
			if strings.HasPrefix(hub.ReadObject(typed[corev1.ConfigMap](stored)).Service.Name, "m") {
				w.hub.set("configmaps", stored.GetName(), nil)
			}
		}
		importer.expectServices(t, "beside what is left over", "a", 0)
		w.restart(t, importer)
		importer.expectServices(t, "after a restart", "a", 0)
	})
}

func TestAServiceThatDipsGetsItsRoomBack(t *testing.T) {
	t.Parallel()
	withTenServices(t, func(t *testing.T, w *world, exporter, importer *member) {
		t.Helper()
		exporter.setSlice("m0", 1, "10.0.1.1")
		time.Sleep(5 * time.Second)
		for part := 1; part < 30; part++ {
			exporter.setSlice("m9", part, fmt.Sprint("10.9.0.", part))
		}
		time.Sleep(10 * time.Second)
		w.allowRemoval("10.0.0.1", "10.0.1.1")
		exporter.setSlice("m0", 0, "")
		exporter.setSlice("m0", 1, "")
		time.Sleep(10 * time.Second)
		exporter.setSlice("m0", 2, "10.0.2.1")
		exporter.setSlice("m0", 3, "10.0.3.1")
		time.Sleep(10 * time.Second)
		grown := slices.DeleteFunc(importer.imported(), func(line string) bool { return !strings.Contains(line, "10.9.0.") })
		if !importer.hasEndpoint("10.0.2.1") || !importer.hasEndpoint("10.0.3.1") || len(grown) == 29 {
			t.Errorf("it has %q", importer.imported())
		}
	})
}
