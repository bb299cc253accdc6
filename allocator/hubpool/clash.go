package hubpool

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
)

// repairClash gives an import the agreed address in place of one that the hub, having lost it, has given to another service.
func (p *hubPool) repairClash(ctx context.Context, key model.Key) error {
	imp := p.Imports.Cached(key)
	if imp == nil {
		return nil
	}
	record := p.records.of(key)
	for i, addr := range imp.Addrs {
		agreed := model.FamilyOf(addr).Among(record.AssignedTo(p.ClusterID))
		if !imp.Noted(addr) || len(agreed) == 0 || agreed[0] == addr {
			continue
		}
		winner, taken := p.takenBy(addr, key)
		if !taken || cmp.Or(p.recovery.CheckNew(), p.checkUsableHere(agreed[0])) != nil {
			continue
		}
		// The Event comes first, because a write whose reply is lost would leave no sign that the address was replaced.
		p.Reporter.Report(imp.Reference(), reconcile.Problemf(outcome.ReasonReplaced,
			"the hub lost the claim on %s, and has since given that address to %s; the address is now %s", addr, winner, agreed[0]))
		addrs := slices.Clone(imp.Addrs)
		addrs[i] = agreed[0]
		return p.Imports.Publish(ctx, imp, addrs, false)
	}
	return nil
}

// takenBy returns the other service that the hub has assigned an address to. A restored hub may show an assignment that has
// since ended, so one counts only if a member that has it has reclaimed its addresses after the restore.
func (p *hubPool) takenBy(addr netip.Addr, loser model.Key) (winner model.Key, taken bool) {
	claim := p.claims.Ledger.On(addr)
	if claim == nil || claim.Foreign || claim.Owner == loser {
		return model.Key{}, false
	}
	record := p.records.of(claim.Owner)
	deadline := p.recovery.latestDeadline()
	for member := range record.Holds {
		if slices.Contains(record.AssignedTo(member), addr) && p.recovery.hasReclaimed(member, deadline) {
			return claim.Owner, true
		}
	}
	return model.Key{}, false
}
