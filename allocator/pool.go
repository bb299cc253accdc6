package allocator

import (
	"cmp"
	"context"
	"net/netip"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/ledger"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/run"
)

// poolMode is `allocate CIDR...` with the ledger in the cluster itself.
type poolMode struct {
	*keeper
	cluster *kube.Client
}

func newPoolMode(a *Allocator, cluster *kube.Client) *poolMode {
	m := &poolMode{cluster: cluster}
	m.keeper = newKeeper(a, a.imports, claimClient{Client: cluster}, func(owner model.Key) {
		a.store.Claim(map[model.Key][]netip.Addr{owner: ledger.HeldAddrs(m.claims.with(owner))[owner]})
	})
	return m
}

func (m *poolMode) watch(ctx context.Context) {
	m.watchLedger(ctx, m.cluster, claimClient{Client: m.cluster}, func() { m.store.ReplaceClaims(ledger.HeldAddrs(m.claims.all())) })
}

func (m *poolMode) blocked(context.Context, bool) error {
	return cmp.Or(m.keeper.blocked(), m.supply.serviceRanges.trouble())
}

func (m *poolMode) owners() []model.Key { return m.claims.indexed() }

// watchLedger follows the claims, and the Service ranges of the cluster that the addresses are for. It calls synced after the first list.
func (k *keeper) watchLedger(ctx context.Context, cluster *kube.Client, api claimClient, synced func()) {
	meter := poolMeter{k.Pool}
	meter.size(1)
	feed := api.feed(k.claims, k.Pool.Contains)
	feed.Report = afterFirstSync(feed.Report, synced)
	run.Together(ctx, feed.Run, func(ctx context.Context) {
		k.supply.watch(ctx, cluster, k.log.Trouble("Cannot check the pool against the cluster's Service ranges, which needs list and watch on servicecidrs"))
	})
	meter.size(-1)
	for _, claim := range k.claims.all() {
		meter.claim(claim, -1)
	}
}

// afterFirstSync adds to a feed's Report. The store may hold claims from the allocator of an earlier Corefile until then.
func afterFirstSync(report func(error), synced func()) func(error) {
	done := false
	return func(err error) {
		if report(err); err == nil && !done {
			done = true
			synced()
		}
	}
}
