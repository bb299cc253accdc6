package controller

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube/exportstatus"
	"github.com/clusterset/clusterset/internal/kube/reconcile"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	mcsapi "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// withOneExport runs a test in virtual time, once a member has imported another's service "a".
// The test also fails if the referee sees a promise broken.
func withOneExport(t *testing.T, test func(t *testing.T, w *world, exporter, importer *member)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, nil)
		exporter, importer := w.members[0], w.members[1]
		exporter.export("a", 0, "10.0.0.1")
		time.Sleep(settleTime)
		if !importer.hasEndpoint("10.0.0.1") {
			t.Fatalf("imported %q", importer.imported())
		}
		test(t, w, exporter, importer)
		w.expectNoViolations(t)
	})
}

func (m *member) hasEndpoint(addr string) bool {
	return slices.ContainsFunc(m.imported(), func(line string) bool { return slices.Contains(strings.Fields(line), addr) })
}

func (m *member) exportIs(condition mcsapi.ServiceExportConditionType) bool {
	export := typed[mcsapi.ServiceExport](m.list("serviceexports")[0])
	return meta.IsStatusConditionTrue(export.Status.Conditions, string(condition))
}

func (m *member) exportIsReady() bool { return m.exportIs(mcsapi.ServiceExportConditionReady) }

// observe shows each request to the hub to a function, before the hub has it.
func (w *world) observe(see func(*http.Request)) {
	var intercept interceptor = func(r *http.Request) *http.Response {
		see(r)
		return nil
	}
	w.intercept.Store(&intercept)
}

func createsConfigMap(r *http.Request) bool {
	return r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/configmaps")
}

func TestARefusedSliceBacksOffAndHoldsUpNoRemoval(t *testing.T) {
	t.Parallel()
	withOneExport(t, func(t *testing.T, w *world, exporter, importer *member) {
		t.Helper()
		var refusals atomic.Int32
		var refuse interceptor = func(r *http.Request) *http.Response {
			if !createsConfigMap(r) {
				return nil
			}
			reply := httptest.NewRecorder()
			http.Error(reply, fmt.Sprint("over quota, request ", refusals.Add(1)), http.StatusForbidden)
			return reply.Result()
		}
		w.intercept.Store(&refuse)
		exporter.setSlice("a", 1, "10.0.0.2")
		w.allowRemoval("10.0.0.1")
		exporter.setSlice("a", 0, "")
		time.Sleep(time.Minute)
		if importer.hasEndpoint("10.0.0.1") || exporter.exportIsReady() || refusals.Load() > 60 {
			t.Errorf("after %d refusals, ready is %t and the import has %q", refusals.Load(), exporter.exportIsReady(), importer.imported())
		}

		w.intercept.Store(nil)
		time.Sleep(settleTime)
		if !importer.hasEndpoint("10.0.0.2") || !exporter.exportIsReady() {
			t.Errorf("afterwards, ready is %t and the import has %q", exporter.exportIsReady(), importer.imported())
		}
	})
}

func TestAnExportStaysReadyInAnOutageWhileTheHubHasWhatItSays(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]func(*world, *member){
		"the hub is down": func(_ *world, exporter *member) { exporter.partitioned.Store(true) },
		"its writes hang": func(w *world, _ *member) {
			w.observe(func(r *http.Request) {
				if r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/configmaps") {
					<-r.Context().Done()
				}
			})
		},
	} {
		withOneExport(t, func(t *testing.T, w *world, exporter, _ *member) {
			t.Helper()
			expect := func(when string, ready, unavailable bool) {
				t.Helper()
				time.Sleep(settleTime)
				if exporter.exportIsReady() != ready || exporter.exportIs(exportstatus.HubUnavailable) != unavailable {
					t.Errorf("%s, %s: %v", name, when, exporter.list("serviceexports")[0].Object["status"])
				}
			}
			setPort := func(port int32) {
				exporter.exports["a"].port = port
				exporter.setService("a")
			}
			outage(w, exporter)
			exporter.setSlice("a", 1, "10.0.0.2")
			expect("with a new pod", true, true)
			w.restart(t, exporter)
			expect("after a restart", true, true)
			setPort(81)
			expect("with another port", false, true)
			setPort(80)
			expect("with its old port", true, true)
			exporter.partitioned.Store(false)
			w.intercept.Store(nil)
			expect("afterwards", true, false)
		})
	}
}

func TestAMemberLeaseWithoutLabelsCausesNoStormOfLists(t *testing.T) {
	t.Parallel()
	withOneExport(t, func(t *testing.T, w *world, exporter, _ *member) {
		t.Helper()
		var lists, creates atomic.Int32
		w.observe(func(r *http.Request) {
			if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/configmaps") && !r.URL.Query().Has("watch") {
				lists.Add(1)
			}
			if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/leases") {
				creates.Add(1)
			}
		})
		for _, stored := range w.hub.list("leases") {
			if stored.GetName() == hub.MemberName(exporter.id) {
				bare := stored.DeepCopy()
				bare.SetLabels(nil)
				w.hub.set("leases", stored.GetName(), nil)
				w.hub.set("leases", stored.GetName(), bare)
			}
		}
		time.Sleep(time.Minute)
		if creates.Load() == 0 || lists.Load() > 12 {
			t.Errorf("in a minute, %d tries to make the Lease led to %d lists", creates.Load(), lists.Load())
		}
	})
}

func TestAnImportWithoutItsMemoryOutlastsAHubOutage(t *testing.T) {
	t.Parallel()
	withOneExport(t, func(t *testing.T, w *world, _, importer *member) {
		t.Helper()
		importer.partitioned.Store(true)
		importer.crash()
		forgetful := importer.list("serviceimports")[0].DeepCopy()
		forgetful.SetAnnotations(nil)
		importer.set("serviceimports", "a", forgetful)
		w.restart(t, importer)
		time.Sleep(settleTime)
		if len(importer.list("serviceimports")) != 1 || !importer.hasEndpoint("10.0.0.1") {
			t.Errorf("imported %q", importer.imported())
		}
	})
}

func TestARestoredHubIsCorrectedThoughItsVersionsHaveCaughtUp(t *testing.T) {
	t.Parallel()
	withOneExport(t, func(t *testing.T, w *world, exporter, _ *member) {
		t.Helper()
		stored := func() []byte {
			encoded, _ := json.Marshal(w.hub.list("configmaps"))
			return encoded
		}
		restore := w.hub.backUp()
		w.allowRemoval("10.0.0.1")
		exporter.setSlice("a", 0, "10.0.0.2")
		time.Sleep(300 * time.Millisecond)
		if !bytes.Contains(stored(), []byte("10.0.0.2")) {
			t.Fatalf("before the restore, the hub has %s", stored())
		}
		restore()
		for range 20 {
			w.hub.set("services", "unrelated", &corev1.Service{})
		}
		time.Sleep(settleTime)
		if !bytes.Contains(stored(), []byte("10.0.0.2")) {
			t.Errorf("the hub has %s", stored())
		}
	})
}

func TestALeaderWhoseWatchIsBehindUndoesNothing(t *testing.T) {
	t.Parallel()
	for name, part := range map[string]int{"a changed slice": 0, "a new slice": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			withOneExport(t, func(t *testing.T, w *world, exporter, importer *member) {
				t.Helper()
				exporter.replicas[1].crash()
				time.Sleep(settleTime)
				w.start(t, exporter, 1)
				time.Sleep(time.Second)
				exporter.replicas[1].behind.Store(true)
				w.allowRemoval(exporter.exports["a"].addrs[part])
				exporter.setSlice("a", part, "10.0.0.2")
				time.Sleep(time.Second)
				exporter.replicas[0].crash()
				time.Sleep(15 * time.Second)
				if !exporter.hasEndpoint("10.0.0.2") || !importer.hasEndpoint("10.0.0.2") {
					t.Errorf("the exporter has %q, and the importer %q", exporter.imported(), importer.imported())
				}
			})
		})
	}
}

func TestARestoredHubBringsNoSliceBackWhileItsMemberIsDown(t *testing.T) {
	t.Parallel()
	withOneExport(t, func(t *testing.T, w *world, exporter, importer *member) {
		t.Helper()
		restore := w.hub.backUp()
		exporter.setSlice("a", 1, "10.0.0.2")
		w.allowRemoval("10.0.0.1")
		exporter.setSlice("a", 0, "")
		time.Sleep(settleTime)
		exporter.crash()
		restore()
		time.Sleep(settleTime)
		if importer.hasEndpoint("10.0.0.1") || !importer.hasEndpoint("10.0.0.2") {
			t.Errorf("imported %q", importer.imported())
		}
	})
}

func TestALargeServiceIsWrittenABatchAtATimeUntilItIsWhole(t *testing.T) {
	t.Parallel()
	withOneExport(t, func(t *testing.T, w *world, exporter, _ *member) {
		t.Helper()
		exporter.enlarge(2 * largeService)
		time.Sleep(15 * time.Second)
		for _, m := range w.members {
			w.expect("promise 1", m, m.imported(), w.due(m))
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		most := slices.Max(slices.Collect(maps.Values(w.syncWrites)))
		const theExport = 1
		if most != reconcile.BatchSize+theExport || !w.reached[fullExportBatch] || !w.reached[fullImportBatch] {
			t.Errorf("the largest sync made %d writes: %v", most, w.reached)
		}
	})
}
