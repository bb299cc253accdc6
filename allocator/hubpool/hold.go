package hubpool

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
)

// syncHold makes the service's record say what this cluster's import has and wants.
// That entry is the cluster's hold. It is written before the import is patched, and changed only after a live read of the import.
func (m *Member) syncHold(ctx context.Context, key model.Key) error {
	record := m.records.of(key)
	old := record.Holds[m.ClusterID]
	if sameHold(old, m.holdFor(m.Imports.Cached(key), record)) {
		return nil
	}
	live, err := m.Imports.Live(ctx, key)
	if err != nil {
		return err
	}
	hold := m.holdFor(live, record)
	if sameHold(old, hold) {
		return nil
	}
	if live == nil {
		return m.dropHold(ctx, record)
	}
	return m.records.store(ctx, record.With(m.ClusterID, hold))
}

// dropHold spaces its writes out if the hold keeps coming back, as it does when another cluster has this one's ID.
func (m *Member) dropHold(ctx context.Context, record *hub.Record) error {
	held := fmt.Sprint(record.Holds[m.ClusterID])
	pause := m.holdDrops.Pause(record.Service, held)
	if pause > 0 {
		problem := reconcile.Problemf(outcome.ReasonSameID,
			"the hub's hold for %s keeps coming back, though this cluster has no such import: give each cluster its own cluster_id", m.ClusterID)
		problem.RetryAfter = pause
		return problem
	}
	if err := m.records.store(ctx, record.With(m.ClusterID, hub.Hold{})); err != nil {
		return err
	}
	m.holdDrops.Note(record.Service, held)
	return nil
}

// holdFor returns the hold that an import, which may be nil, needs.
func (m *Member) holdFor(imp *assignee.Assignee, record *hub.Record) hub.Hold {
	if imp == nil {
		return hub.Hold{}
	}
	old := record.Holds[m.ClusterID]
	hold := hub.Hold{Precondition: old.Precondition}
	// While the import is at that version, an earlier patch of it may still land, so the hold keeps all that it had.
	if old.Precondition == imp.Version {
		hold.Families = slices.Clone(old.Families)
		hold.Addrs = slices.Clone(old.Addrs)
	}
	for _, addr := range imp.Addrs {
		if m.Pool.Contains(addr) || slices.Contains(old.Addrs, addr) || m.assigned(record, addr) {
			hold.Addrs = append(hold.Addrs, addr)
		}
	}
	for _, family := range m.missing(imp, old) {
		hold.Precondition = imp.Version
		remembered := family.Among(old.Addrs)
		if len(remembered) > 0 {
			hold.Addrs = append(hold.Addrs, remembered[0])
		} else {
			hold.Families = append(hold.Families, family)
		}
	}
	for _, addr := range hold.Addrs {
		if m.assigned(record, addr) || (imp.Noted(addr) && m.Pool.Contains(addr)) {
			hold.Families = append(hold.Families, model.FamilyOf(addr))
		}
	}
	if hold.Empty() {
		return hub.Hold{}
	}
	hold.Families = slices.Compact(slices.Sorted(slices.Values(hold.Families)))
	hold.Addrs = slices.Compact(slices.SortedFunc(slices.Values(hold.Addrs), netip.Addr.Compare))
	return hold
}

func (m *Member) missing(imp *assignee.Assignee, hold hub.Hold) []model.Family {
	had := slices.Concat(hold.Families, assignee.FamiliesOf(hold.Addrs))
	return imp.Missing(had, m.Pool.DefaultFamily())
}

// assigned reports whether addr is the agreed address, and one that this cluster asked for.
func (m *Member) assigned(record *hub.Record, addr netip.Addr) bool {
	return slices.Contains(record.Addrs, addr) && slices.Contains(record.Holds[m.ClusterID].Families, model.FamilyOf(addr))
}

func sameHold(a, b hub.Hold) bool {
	return a.Precondition == b.Precondition && slices.Equal(a.Families, b.Families) && slices.Equal(a.Addrs, b.Addrs)
}
