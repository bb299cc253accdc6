package controller

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/client-go/rest"
	mcsapi "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// This file has what an operator does to the simulated hub, and the checks on what the members report of it.

const operator = "operator"

// operatorLink reaches the hub at once, and never fails.
type operatorLink struct{ hub *apiServer }

func (l operatorLink) RoundTrip(r *http.Request) (*http.Response, error) {
	return l.hub.serve(operator, r, context.Context.Err), nil
}

// hubLease returns nil if there is none of that name.
func (w *world) hubLease(name string) object {
	w.hub.mu.Lock()
	defer w.hub.mu.Unlock()
	return w.hub.objects[objectKey{"leases", name}]
}

func (w *world) readHub(t *testing.T) *hub.State {
	t.Helper()
	client, err := kube.NewClient(&rest.Config{Host: "http://simulated"}, &http.Client{Transport: operatorLink{w.hub}}, "default")
	if err != nil {
		t.Fatal(err)
	}
	state, err := hub.ReadState(t.Context(), client)
	if err != nil {
		t.Fatal(err)
	}
	return state
}

// setDrained does what `drain` and `undrain` do, without their wait.
func (w *world) setDrained(t *testing.T, m *member, drained bool) {
	t.Helper()
	// The hub's clock is read to the second, and nothing else orders two marks if the hub has lost the first.
	time.Sleep(time.Second)
	state := w.readHub(t)
	mark, isNew := state.MarkFor(hub.DrainScope(m.id), drained, hub.DrainNote{})
	w.mu.Lock()
	w.drains[m.id] = mark.Drain
	w.mu.Unlock()
	if !isNew {
		return
	}
	if err := mark.Store(t.Context(), state.Client); err != nil {
		t.Fatal(err)
	}
}

// forget kills a member, and does what `forget` does.
func (w *world) forget(t *testing.T, m *member) {
	t.Helper()
	m.crash()
	w.members = slices.DeleteFunc(w.members, func(other *member) bool { return other == m })
	for name, export := range m.exports {
		w.allowWithdrawal(m, name, export)
	}
	w.mu.Lock()
	delete(w.drains, m.id)
	w.departed = m.id
	w.mu.Unlock()
	w.depart(t, m.id)
}

func (w *world) depart(t *testing.T, id string) {
	t.Helper()
	departure := hub.Departure{ID: id, Imported: true, Timeout: 2 * hub.DefaultTimeout}
	for _, change := range w.readHub(t).PlanDeparture(departure) {
		if err := change.Apply(t.Context()); err != nil {
			t.Fatalf("%s %s: %v", change.Action, change.Object, err)
		}
	}
}

// repeatCommands does what docs/members.md asks for once a hub that has lost data has its members back.
func (w *world) repeatCommands(t *testing.T) {
	t.Helper()
	for _, id := range slices.Sorted(maps.Keys(w.byID)) {
		drain, asked := w.drains[id]
		switch {
		case id == w.departed:
			w.depart(t, id)
		case asked:
			w.setDrained(t, w.byID[id], drain.Drained)
		}
	}
}

// reportOn reads a member's Lease, which may be nil.
func reportOn(lease object) *hub.MemberLease {
	if lease == nil {
		return &hub.MemberLease{}
	}
	return hub.ReadMember(typed[coordinationv1.Lease](lease))
}

func (w *world) reportOf(m *member) *hub.MemberLease {
	return reportOn(w.hubLease(hub.MemberName(m.id)))
}

// inFlight is how long the write of a sync that is under way may take.
const inFlight = 200 * time.Millisecond

// refereeReport checks that a member's imports show each drain and departure that it newly reports. The caller has the lock.
func (w *world) refereeReport(old, next *hub.MemberLease, imports []object) {
	// A report does not wait for syncs that began before the news came. Such a sync may write the old state, which the next corrects.
	lags := func(imp *mcsapi.ServiceImport, what string) {
		if time.Since(w.importWritten[importOf{next.ID, imp.Name}]) >= inFlight {
			w.violate("%s reports %s, while its import %s has %v and leaves out %q",
				next.ID, what, imp.Name, imp.Status.Clusters, imp.Annotations[marks.Members])
		}
	}
	for id, stamp := range next.Departures {
		if stamp == old.Departures[id] {
			continue
		}
		for _, imp := range importsFrom(id, imports) {
			lags(imp, "the departure of "+id)
		}
	}
	for scope, drain := range next.Drains {
		id := scope.Member()
		// The imports may already show a later drain than the one that is reported.
		if drain == old.Drains[scope] || drain != w.drains[id] {
			continue
		}
		for _, imp := range importsFrom(id, imports) {
			leftOut := strings.Split(imp.Annotations[marks.Members], ",")
			switch {
			// A silent member is shown as silent even if it is drained.
			case slices.Contains(leftOut, id+"=silent"):
			case slices.Contains(leftOut, id+"=drained") != drain.Drained:
				lags(imp, fmt.Sprintf("%+v of %s", drain, id))
			case drain.Drained:
				w.reached[drainReported] = true
			case old.Drains[scope].Drained:
				w.reached[undrainReported] = true
			}
		}
	}
}

func importsFrom(exporter string, imports []object) (from []*mcsapi.ServiceImport) {
	for _, stored := range imports {
		imp := typed[mcsapi.ServiceImport](stored)
		if slices.Contains(imp.Status.Clusters, mcsapi.ClusterStatus{Cluster: exporter}) {
			from = append(from, imp)
		}
	}
	return from
}

// expectDrainsReported checks that the wait of `drain` would end.
func (w *world) expectDrainsReported(by *member) {
	report := w.reportOf(by)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, m := range w.members {
		if report.Drains[hub.DrainScope(m.id)] != w.drains[m.id] {
			w.violate("%s reports %+v of %s, want %+v", by.id, report.Drains[hub.DrainScope(m.id)], m.id, w.drains[m.id])
		}
	}
}
