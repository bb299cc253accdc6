package allocator

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/ledger"
	"github.com/clusterset/clusterset/internal/model"
)

// member keeps one cluster's imports and its holds on the hub in step. A hold is to an import
// what a claim is to a tenant, and keeps the keeper's rules on fences and live reads.
type member struct {
	*Allocator
	records *records
	keeper  *keeper // of the records
}

func newMember(a *Allocator, recordAPI recordAPI, claimAPI claimAPI, namespace string) member {
	records := newRecords(a, recordAPI, namespace)
	return member{a, records, newKeeper(a, records, claimAPI, func(model.Key) {})}
}

// updateHold makes the service's record say what this cluster's import has and wants.
func (m member) updateHold(ctx context.Context, key model.Key) error {
	record := m.records.of(key)
	old := record.Holds[m.ClusterID]
	if sameHold(old, m.holdFor(m.imports.cached(key), record)) {
		return nil
	}
	live, err := m.imports.live(ctx, key)
	if err != nil {
		return err
	}
	hold := m.holdFor(live, record)
	if sameHold(old, hold) {
		return nil
	}
	subject := fmt.Sprint(old)
	if live == nil && m.drops.pause(key, subject) > 0 {
		return problemf(reasonSameID, "the hub's hold for %s keeps coming back, though this cluster has no such import: give each cluster its own cluster_id", m.ClusterID)
	}
	err = m.records.store(ctx, record.With(m.ClusterID, hold))
	if err == nil && live == nil {
		m.drops.note(key, subject)
	}
	return err
}

func (m member) holdFor(t *tenant, record *ledger.Record) ledger.Hold {
	if t == nil {
		return ledger.Hold{}
	}
	old := record.Holds[m.ClusterID]
	hold := ledger.Hold{Fence: old.Fence}
	if old.Fence == t.version { // a write may still land
		hold.Families, hold.Addrs = slices.Clone(old.Families), slices.Clone(old.Addrs)
	}
	for _, addr := range t.addrs {
		if m.Pool.Contains(addr) || slices.Contains(old.Addrs, addr) || m.assigned(record, addr) {
			hold.Addrs = append(hold.Addrs, addr)
		}
	}
	for _, family := range m.missing(t, old) {
		hold.Fence = t.version
		if remembered := family.Among(old.Addrs); len(remembered) > 0 {
			hold.Addrs = append(hold.Addrs, remembered[0])
		} else {
			hold.Families = append(hold.Families, family)
		}
	}
	for _, addr := range hold.Addrs {
		if m.assigned(record, addr) {
			hold.Families = append(hold.Families, model.FamilyOf(addr))
		}
	}
	slices.Sort(hold.Families)
	slices.SortFunc(hold.Addrs, netip.Addr.Compare)
	hold.Families, hold.Addrs = slices.Compact(hold.Families), slices.Compact(hold.Addrs)
	if hold.Empty() {
		return ledger.Hold{}
	}
	return hold
}

// updateImport gives the import what the hold promises it.
func (m member) updateImport(ctx context.Context, key model.Key) (problems error) {
	record, t := m.records.of(key), m.imports.cached(key)
	if t == nil {
		return nil
	}
	hold := record.Holds[m.ClusterID]
	assigned := func(addr netip.Addr) bool { return m.assigned(record, addr) }
	var added []netip.Addr
	restored := false
	for _, family := range m.missing(t, hold) {
		remembered, agreed := family.Among(hold.Addrs), family.Among(record.Addrs)
		switch {
		case hold.Fence != t.version:
			return errOutdated
		case len(remembered) > 0:
			if err := m.checkWipes(t); err != nil {
				return err
			}
			added, restored = append(added, remembered[0]), true
		case len(agreed) == 0 || !assigned(agreed[0]): // the keeper has said why
		case len(m.imports.usersOf(agreed[0])) > 0:
			problems = lastingf(reasonConflict, "the clusterset gives this service %s, which %s has in this cluster; it waits until that import is given another",
				agreed[0], m.imports.usersOf(agreed[0]))
		default: // the member that chose the address could check only its own Service ranges
			if _, overlap := m.keeper.supply.outsideServiceRanges(m.Pool.Around(agreed[0])); overlap != nil {
				problems = overlap
			} else {
				added = append(added, agreed[0])
			}
		}
	}
	if addrs := t.arrange(added, assigned); !slices.Equal(addrs, t.addrs) && len(addrs) <= maxIPs {
		return errors.Join(problems, m.imports.publish(ctx, t, addrs, restored))
	}
	for _, agreed := range record.Addrs {
		if t.entitlement != nothing && t.has(model.FamilyOf(agreed)) && !slices.Contains(t.addrs, agreed) {
			problems = errors.Join(problems, lastingf(reasonMismatch, "the import keeps its own address, %s, while the rest of the clusterset uses %s; "+
				"to take that one, put it in spec.ips", model.JoinAddrs(t.addrs), agreed))
		}
	}
	return errors.Join(problems, sharing(t, m.imports.usersOf))
}

func (m member) missing(t *tenant, hold ledger.Hold) []model.Family {
	return t.missing(slices.Concat(hold.Families, familiesOf(hold.Addrs)), m.Pool.DefaultFamily())
}

// assigned reports whether addr is the agreed address, and one that this cluster asked for.
func (m member) assigned(record *ledger.Record, addr netip.Addr) bool {
	return slices.Contains(record.Addrs, addr) && slices.Contains(record.Holds[m.ClusterID].Families, model.FamilyOf(addr))
}

func sameHold(a, b ledger.Hold) bool {
	return a.Fence == b.Fence && slices.Equal(a.Families, b.Families) && slices.Equal(a.Addrs, b.Addrs)
}
