package hubpool

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/allocator/internal/claim"
	"github.com/clusterset/clusterset/allocator/internal/mode"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
)

// Member keeps one cluster's imports, the hub's records and the hub's claims in step.
type Member struct {
	mode.Env
	clusterset Clusterset
	records    *records
	claims     *claim.Reconciler
	holdDrops  *reconcile.Damper
}

// Clusterset is what a Member is told of the hub as a whole.
type Clusterset interface {
	// Quarantine returns how long a freed address waits.
	Quarantine() time.Duration
	// CheckNew returns a problem while no import may get an address that it has not had.
	CheckNew() error
	// ClaimChanged hears of each change to the hub's claims.
	ClaimChanged(old, next *ledger.Claim)
}

// NewMember returns the mode without its check of the hub's settings, and without its recovery from a restore.
func NewMember(env mode.Env, recordAPI RecordAPI, claimAPI claim.API, clusterset Clusterset) *Member {
	m := &Member{Env: env, clusterset: clusterset, holdDrops: reconcile.NewDamper()}
	m.records = &records{cache: kube.NewCache(m.recordChanged, byAddress), api: recordAPI, imports: env.Imports}
	m.claims = claim.NewReconciler(env, claim.Config{
		API:        claimAPI,
		Assignees:  m.records,
		Quarantine: clusterset.Quarantine,
		CheckNew:   clusterset.CheckNew,
		OnChange:   clusterset.ClaimChanged,
	})
	return m
}

func (m *Member) recordChanged(old, next *hub.Record) {
	for _, record := range kube.Present(old, next) {
		held := m.records.of(record.Service).Holds[m.ClusterID].Addrs
		m.Source.Claim(map[model.Key][]netip.Addr{record.Service: held})
		m.Schedule.Add(record.Service)
		for _, addr := range record.InUse() {
			m.Schedule.Add(m.records.UsersOf(addr)...)
		}
	}
}

// Run implements mode.Mode.
func (m *Member) Run(ctx context.Context) {
	report := mode.AfterFirstSync(m.records.cache.Report, func() {
		held := map[model.Key][]netip.Addr{}
		for _, record := range m.records.cache.List() {
			held[record.Service] = record.Holds[m.ClusterID].Addrs
		}
		m.Source.ReplaceClaims(held)
	})
	run.Together(ctx, m.claims.Run, m.records.api.Records().Into(m.records.cache, report))
}

// Blocked implements mode.Mode.
func (m *Member) Blocked() error { return cmp.Or(m.hubErr(), m.claims.ServiceRangesErr()) }

func (m *Member) hubErr() error { return cmp.Or(m.records.cache.Err(), m.claims.LedgerErr()) }

// Keys implements mode.Mode.
func (m *Member) Keys() []model.Key {
	keys := m.claims.Ledger.Services()
	for _, record := range m.records.cache.List() {
		keys = append(keys, record.Service)
	}
	return keys
}

// Sync implements mode.Mode. It writes the import's hold, assigns addresses to the record, and then copies those to the import.
func (m *Member) Sync(ctx context.Context, key model.Key) error {
	if m.records.of(key).Damaged {
		return reconcile.Lastingf(outcome.ReasonHubRecord,
			"the hub's ConfigMap %s cannot be read: upgrade this cluster's plugin if any member has a later one, and else delete it",
			hub.RecordName(key))
	}
	if err := m.syncHold(ctx, key); err != nil {
		return err
	}
	var problems error
	if m.concernsUs(key) {
		problems = m.claims.Sync(ctx, key)
	}
	if !reconcile.OnlyProblems(problems) {
		return problems
	}
	return errors.Join(problems, m.syncImport(ctx, key))
}

// Assigned implements mode.Pool.
func (m *Member) Assigned(imp *assignee.Assignee) []netip.Addr {
	record := m.records.of(imp.Key)
	return slices.DeleteFunc(slices.Clone(imp.Addrs), func(addr netip.Addr) bool { return !m.assigned(record, addr) })
}

// TakeOver implements mode.Pool. A member offers the address in its hold, and then takes whichever the record agrees on.
func (m *Member) TakeOver(imp *assignee.Assignee, addr netip.Addr) (netip.Addr, bool) {
	record := m.records.of(imp.Key)
	agreed := model.FamilyOf(addr).Among(record.Addrs)
	offered := slices.Contains(record.Holds[m.ClusterID].Addrs, addr)
	switch {
	case slices.Contains(agreed, addr):
		return addr, true
	case !offered:
		return netip.Addr{}, len(agreed) > 0 || !m.Pool.Contains(addr) || !m.claims.Ledger.FreeFor(imp.Key, addr)
	case len(agreed) > 0 && m.assigned(record, agreed[0]) && m.checkUsableHere(agreed[0]) == nil:
		return agreed[0], true
	}
	return netip.Addr{}, false
}

// concernsUs reports whether this member should reconcile a service's claims. A service that only other members hold is left to them,
// unless it has claims that nothing uses, since those members may be down.
func (m *Member) concernsUs(key model.Key) bool {
	record := m.records.of(key)
	_, holding := record.Holds[m.ClusterID]
	if holding || len(record.Holds) == 0 {
		return true
	}
	return slices.ContainsFunc(m.claims.Ledger.OwnedBy(key), func(claim *ledger.Claim) bool {
		return claim.State != ledger.Pending && !slices.Contains(record.InUse(), claim.Addr)
	})
}
