// Package localpool is `allocate CIDR...` with the ledger in the cluster itself. Addresses are assigned straight to the imports.
// The package claim keeps the promises; this one only connects it to the imports, and tells DNS which addresses are held.
package localpool

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/allocator/internal/claim"
	"github.com/clusterset/clusterset/allocator/internal/mode"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/pool"
	"github.com/clusterset/clusterset/internal/source"
)

type localPool struct {
	*claim.Reconciler
	source *source.Store
	ranges pool.Pool
}

// New returns the mode.
func New(env mode.Env, api claim.API) mode.Pool {
	p := &localPool{source: env.Source, ranges: env.Pool}
	p.Reconciler = claim.NewReconciler(env, claim.Config{
		API:        api,
		Assignees:  env.Imports,
		Quarantine: func() time.Duration { return env.Quarantine },
		OnChange:   p.tellSource,
		OnSynced:   func() { env.Source.ReplaceClaims(ledger.HeldAddrs(p.Ledger.All())) },
	})
	return p
}

func (p *localPool) tellSource(old, next *ledger.Claim) {
	for _, changed := range kube.Present(old, next) {
		if !changed.Foreign {
			held := ledger.HeldAddrs(p.Ledger.OwnedBy(changed.Owner))
			p.source.Claim(map[model.Key][]netip.Addr{changed.Owner: held[changed.Owner]})
		}
	}
}

func (p *localPool) Blocked() error { return cmp.Or(p.LedgerErr(), p.ServiceRangesErr()) }

func (p *localPool) Keys() []model.Key { return p.Ledger.Services() }

func (p *localPool) Assigned(imp *assignee.Assignee) (addrs []netip.Addr) {
	for _, held := range p.Ledger.OwnedBy(imp.Key) {
		if !held.Preset && slices.Contains(imp.Addrs, held.Addr) {
			addrs = append(addrs, held.Addr)
		}
	}
	return addrs
}

func (p *localPool) TakeOver(imp *assignee.Assignee, addr netip.Addr) (netip.Addr, bool) {
	if p.ranges.Contains(addr) && p.Ledger.FreeFor(imp.Key, addr) {
		return addr, true
	}
	return netip.Addr{}, true
}
