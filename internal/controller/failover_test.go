package controller

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model/marks"
)

// leftOut returns what a member's import of "a" says of the clusters that are not live.
func (m *member) leftOut() string { return m.list("serviceimports")[0].GetAnnotations()[marks.Members] }

func (m *member) crash() {
	for _, r := range m.replicas {
		r.crash()
	}
}

func TestADeadMemberIsLeftOutInTimeAndReturnsInTime(t *testing.T) {
	t.Parallel()
	const slack = 5 * time.Second
	for phase := time.Duration(0); phase < slack; phase += 1300 * time.Millisecond {
		withOneExport(t, func(t *testing.T, _ *world, exporter, importer *member) {
			t.Helper()
			time.Sleep(phase)
			exporter.partitioned.Store(true)
			time.Sleep(hub.DefaultTimeout - slack)
			early := importer.leftOut()
			time.Sleep(2 * slack)
			if early != "" || importer.leftOut() != "one=silent" {
				t.Errorf("before the timeout %q, and after it %q", early, importer.leftOut())
			}
			exporter.partitioned.Store(false)
			time.Sleep(slack)
			if importer.leftOut() != "" {
				t.Errorf("once it is back, %q", importer.leftOut())
			}
		})
	}
}

func TestNoOutageOfTheHubOrTheObserverMakesAMemberSilent(t *testing.T) {
	t.Parallel()
	const outage = 3 * time.Minute
	refusing := func(t *testing.T, w *world, refused func(*http.Request) bool) {
		t.Helper()
		var refusals atomic.Int32
		var refuse interceptor = func(r *http.Request) *http.Response {
			if !refused(r) {
				return nil
			}
			refusals.Add(1)
			reply := httptest.NewRecorder()
			reply.WriteHeader(http.StatusInternalServerError)
			return reply.Result()
		}
		w.intercept.Store(&refuse)
		time.Sleep(outage)
		w.intercept.Store(nil)
		if refusals.Load() == 0 {
			t.Error("the hub refused nothing")
		}
	}
	for name, fault := range map[string]func(t *testing.T, w *world, exporter, importer *member){
		"the hub is down, and the exporter is late to come back": func(_ *testing.T, w *world, exporter, _ *member) {
			for _, m := range w.members {
				m.partitioned.Store(true)
			}
			time.Sleep(outage)
			for _, m := range w.members {
				m.partitioned.Store(m == exporter)
			}
			time.Sleep(hub.DefaultTimeout / 2)
			exporter.partitioned.Store(false)
		},
		"the hub takes no writes": func(t *testing.T, w *world, _, _ *member) {
			t.Helper()
			refusing(t, w, func(r *http.Request) bool { return r.Method != http.MethodGet })
		},
		"the hub is back, and cannot list the exports yet": func(t *testing.T, w *world, _, _ *member) {
			t.Helper()
			w.hub.backUp()()
			refusing(t, w, func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/configmaps") })
		},
		"the observer is paused": func(_ *testing.T, _ *world, _, importer *member) {
			for _, r := range importer.replicas {
				r.pausedUntil.Store(time.Now().Add(outage).UnixNano())
			}
			time.Sleep(outage)
		},
		"the exporter's controller crashes again and again": func(t *testing.T, w *world, exporter, _ *member) {
			t.Helper()
			for range 4 {
				w.restart(t, exporter)
				time.Sleep(20 * time.Second)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			withOneExport(t, func(t *testing.T, w *world, exporter, importer *member) {
				t.Helper()
				writes := w.countWrites(importer)
				fault(t, w, exporter, importer)
				time.Sleep(settleTime)
				if w.countWrites(importer) != writes {
					t.Errorf("the import was changed, and now leaves out %q", importer.leftOut())
				}

				// An importer that had stopped judging would have changed nothing either.
				exporter.crash()
				time.Sleep(hub.DefaultTimeout + 5*time.Second)
				if importer.leftOut() != "one=silent" || w.countWrites(importer) == writes {
					t.Errorf("once the exporter is really dead, the import leaves out %q", importer.leftOut())
				}
			})
		})
	}
}

func TestADeadMemberStaysOutAcrossARestartWithoutTheHub(t *testing.T) {
	t.Parallel()
	withOneExport(t, func(t *testing.T, w *world, exporter, importer *member) {
		t.Helper()
		restore := w.hub.backUp()
		time.Sleep(10 * time.Second)
		exporter.crash()
		time.Sleep(settleTime)
		writes := w.countWrites(importer)
		importer.partitioned.Store(true)
		w.restart(t, importer)
		time.Sleep(settleTime)
		restore()
		importer.partitioned.Store(false)
		time.Sleep(settleTime)
		if w.countWrites(importer) != writes || importer.leftOut() != "one=silent" {
			t.Errorf("after %d writes, the import leaves out %q", w.countWrites(importer)-writes, importer.leftOut())
		}
		w.restart(t, exporter)
		time.Sleep(settleTime)
		if importer.leftOut() != "" {
			t.Errorf("once it is back, the import leaves out %q", importer.leftOut())
		}
	})
}

func TestADeadMemberStaysOutOfAnImportThatIsMadeAgainWithoutItsExport(t *testing.T) {
	t.Parallel()
	for _, deadFor := range []time.Duration{time.Second, time.Minute} {
		withOneExport(t, func(t *testing.T, w *world, exporter, importer *member) {
			t.Helper()
			importer.export("a", 0, "10.0.0.2")
			exporter.crash()
			time.Sleep(deadFor)
			for _, stored := range w.hub.list("configmaps") {
				w.hub.set("configmaps", stored.GetName(), nil)
			}
			time.Sleep(time.Second)
			importer.set("serviceimports", "a", nil)
			time.Sleep(time.Minute)
			if !importer.hasEndpoint("10.0.0.1") || importer.leftOut() != exporter.id+"=silent" {
				t.Errorf("imported %q", importer.imported())
			}
		})
	}
}

func TestADrainIsReportedOnlyOnceTheImportsShowItAndOutlastsAnEmptiedHub(t *testing.T) {
	t.Parallel()
	withOneExport(t, func(t *testing.T, w *world, exporter, importer *member) {
		t.Helper()
		expect := func(when, leftOut string, reported bool) {
			t.Helper()
			got := w.reportOf(importer).Drains[hub.DrainScope(exporter.id)] == w.drains[exporter.id]
			if importer.leftOut() != leftOut || got != reported {
				t.Errorf("%s, the import leaves out %q, and reported is %t", when, importer.leftOut(), got)
			}
		}
		for _, change := range []struct{ before, after string }{{"", "one=drained"}, {"one=drained", ""}} {
			importer.freezeImports(20 * time.Second)
			w.setDrained(t, exporter, change.after != "")
			time.Sleep(15 * time.Second)
			expect("while imports cannot be written", change.before, false)
			time.Sleep(10 * time.Second)
			expect("once they can", change.after, true)

			w.emptyHub()
			w.restart(t, importer)
			time.Sleep(settleTime)
			expect("after the hub was emptied", change.after, true)
		}
	})
}

func TestAForgottenMembersLeaseStaysUntilEveryMemberIsRidOfIt(t *testing.T) {
	t.Parallel()
	withOneExport(t, func(t *testing.T, w *world, exporter, importer *member) {
		t.Helper()
		away := w.members[2]
		away.partitioned.Store(true)
		time.Sleep(settleTime)
		importer.freezeImports(20 * time.Second)
		w.forget(t, exporter)
		if len(importer.imported()) > 0 || !away.hasEndpoint("10.0.0.1") {
			t.Errorf("when forget ends, a live member has %q, and a silent one %q", importer.imported(), away.imported())
		}

		away.partitioned.Store(false)
		time.Sleep(settleTime)
		if len(away.imported()) > 0 {
			t.Errorf("once the silent one is back, it has %q", away.imported())
		}
		w.depart(t, exporter.id)
		if w.hubLease(hub.MemberName(exporter.id)) != nil {
			t.Error("a second forget leaves the Lease")
		}
	})
}

func TestANewImporterLeavesOutAMemberThatDiedLongAgo(t *testing.T) {
	t.Parallel()
	for dead, silentAfter := range map[time.Duration]time.Duration{time.Hour: 0, hub.DefaultTimeout / 2: hub.DefaultTimeout / 2} {
		withOneExport(t, func(t *testing.T, w *world, exporter, importer *member) {
			t.Helper()
			exporter.crash()
			importer.crash()
			for _, resource := range []string{"leases", "configmaps", "serviceimports", "endpointslices"} {
				for _, stored := range importer.list(resource) {
					importer.set(resource, stored.GetName(), nil)
				}
			}
			w.byID["two"].crash()
			time.Sleep(dead)
			var first atomic.Pointer[string]
			importer.referee = func(_, resource string, _, next object) {
				if resource == "serviceimports" && next != nil {
					first.CompareAndSwap(nil, new(next.GetAnnotations()[marks.Members]))
				}
			}
			w.restart(t, importer)
			time.Sleep(silentAfter + 10*time.Second)
			if (*first.Load() == "one=silent") != (silentAfter == 0) || importer.leftOut() != "one=silent" {
				t.Errorf("dead for %s, it is first %q, and then %q", dead, *first.Load(), importer.leftOut())
			}
		})
	}
}
