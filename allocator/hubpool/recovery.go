package hubpool

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/allocator/internal/owner"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
)

const (
	// holdBackTime is how long new imports wait for a member that does not say that it has reclaimed its addresses.
	holdBackTime = 2 * time.Minute
	tendEvery    = 200 * time.Millisecond
	probeEvery   = 10 * time.Second
)

// recovery keeps an address from being given twice after the hub was restored from a backup, emptied or replaced.
//
// A leader that finds the hub to lack what it once had begins a hold-back, which is known by the time at which it ends.
// Each leader puts its own addresses back, and then writes that time beside its quarantine. That also tells the others
// of the hold-back. Nobody gives out an address until all the members have written it, or the time has come.
type recovery struct {
	*settings
	member  *Member
	memory  *Memory
	missing *reconcile.Grace // for a member that the hub no longer has, by its ID

	claimsChanged atomic.Bool // since the witness was chosen
}

func newRecovery(settings *settings, memory *Memory) *recovery {
	noSync := func(model.Key, time.Duration) {}
	r := &recovery{settings: settings, memory: memory, missing: reconcile.NewGrace(2*probeEvery, noSync)}
	r.claimsChanged.Store(true)
	return r
}

// ClaimChanged implements Clusterset.
func (r *recovery) ClaimChanged(_, next *ledger.Claim) {
	r.claimsChanged.Store(true)
	if next == nil || next.State != ledger.Quarantined {
		return
	}
	r.memory.update(func(m *remembered) {
		if m.Witness.Addr == next.Addr && m.Witness.survivesIn(next) { // it may now be deleted, and prove nothing by that
			m.Witness = witness{}
		}
	})
}

// CheckNew implements Clusterset.
func (r *recovery) CheckNew() error {
	r.checkWitness()
	if err := r.checkMove(); err != nil {
		return err
	}
	ends, awaited := r.holdBack()
	if len(awaited) == 0 {
		return nil
	}
	problem := reconcile.Problemf(outcome.ReasonHubRestored,
		"the hub has lost data, so new imports wait until every member has reclaimed its addresses, or until %s at the latest",
		ends.UTC().Format(time.RFC3339))
	problem.RetryAfter = time.Until(ends) + tendEvery // a member's word brings a sync sooner
	return problem
}

func (r *recovery) checkWitness() {
	r.memory.update(func(m *remembered) {
		r.noticeMove(m)
		if !m.Witness.survivesIn(r.member.claims.Ledger.On(m.Witness.Addr)) {
			r.begin(m)
		}
	})
}

// checkImport is for a member that has no memory of the hub. It takes an import that may be nil.
func (r *recovery) checkImport(imp *owner.Owner) {
	if imp == nil || imp.Import.Assigned().Mode != model.ModeHub {
		return
	}
	record := r.member.records.of(imp.Key)
	for _, addr := range imp.Import.Assigned().Addrs {
		claim := r.member.claims.Ledger.On(addr)
		unknown := !record.Damaged && !slices.Contains(record.InUse(), addr) && (claim == nil || claim.Owner != imp.Key)
		if unknown && r.env.Pool.Contains(addr) && time.Now().After(r.latestHoldBack()) {
			r.memory.update(r.begin)
		}
	}
}

func (r *recovery) begin(m *remembered) {
	m.Witness = witness{}
	m.HoldBack = time.Now().Add(holdBackTime).UTC()
	r.claimsChanged.Store(true)
	r.env.Log.Warningf("The hub has lost data: new imports wait up to %s for the members to reclaim their addresses", holdBackTime)
}

// latestHoldBack returns the end of the latest that any member has begun, or zero.
func (r *recovery) latestHoldBack() time.Time {
	latest := r.memory.read().HoldBack
	for _, member := range r.quarantines.List() {
		believable := time.Until(member.Reclaimed) < 2*holdBackTime // no member's clock may stop the others for long
		if believable && member.Reclaimed.After(latest) {
			latest = member.Reclaimed
		}
	}
	return latest
}

// holdBack returns the members that new imports are waiting for.
func (r *recovery) holdBack() (ends time.Time, awaited []string) {
	ends = r.latestHoldBack()
	if time.Now().After(ends) {
		return ends, nil
	}
	members := slices.Concat(r.memory.read().Members, r.membersOnHub(), []string{r.env.ClusterID})
	return ends, slices.DeleteFunc(members, func(id string) bool { return r.hasReclaimed(id, ends) })
}

func (r *recovery) hasReclaimed(member string, holdBack time.Time) bool {
	stored := r.quarantineOf(member)
	return !holdBack.IsZero() && !stored.Reclaimed.Before(holdBack)
}

func (r *recovery) membersOnHub() (members []string) {
	for _, quarantine := range r.quarantines.List() {
		members = append(members, quarantine.Member)
	}
	return members
}

func (r *recovery) run(ctx context.Context) {
	probed := time.Now()
	for run.Sleep(ctx, tendEvery) {
		term, _ := r.leadership.Term()
		if term == nil || cmp.Or(r.member.hubErr(), r.quarantines.Err(), r.env.Imports.Err()) != nil {
			continue
		}
		r.remember()
		ends := r.latestHoldBack()
		if time.Now().Before(ends) && !r.hasReclaimed(r.env.ClusterID, ends) {
			r.reportReclaimed(ctx, ends)
		}
		if time.Since(probed) > probeEvery {
			r.probe(ctx)
			probed = time.Now()
		}
	}
}

// remember keeps the memory current. A member that is gone from the hub stays in it for a while, as the hub may have lost it.
func (r *recovery) remember() {
	r.checkWitness()
	if r.claimsChanged.Swap(false) {
		r.memory.update(func(m *remembered) {
			latest := witnessAmong(r.member.claims.Ledger.All())
			if m.Witness.survivesIn(r.member.claims.Ledger.On(m.Witness.Addr)) {
				m.Witness = latest
			}
		})
	}
	members := r.membersOnHub()
	r.memory.update(func(m *remembered) {
		for _, id := range m.Members {
			missing := !slices.Contains(members, id)
			r.missing.Note(model.Key{Name: id}, missing)
			if missing && (r.missing.Lasts(model.Key{Name: id}) || time.Now().Before(m.HoldBack)) {
				members = append(members, id)
			}
		}
		m.Members = slices.Sorted(slices.Values(members))
	})
}

// reportReclaimed asks the hub itself whether it has this member's addresses. Not every cache need have listed again yet.
func (r *recovery) reportReclaimed(ctx context.Context, holdBack time.Time) {
	ctx, cancel := context.WithTimeout(ctx, probeEvery)
	defer cancel()
	claims, err := ledger.ListClaims(ctx, r.hub, r.hub.Namespace)
	held := map[netip.Addr]bool{}
	for _, claim := range claims {
		held[claim.Addr] = claim.State == ledger.Held
	}
	lacksClaim := func(imp *owner.Owner) bool {
		return slices.ContainsFunc(imp.Addrs, func(addr netip.Addr) bool { return r.env.Pool.Contains(addr) && !held[addr] })
	}
	ours := r.quarantineOf(r.env.ClusterID)
	isStale := func(record *hub.Record) bool {
		return !record.Holds[r.env.ClusterID].Empty() && r.env.Imports.Cached(record.Service) == nil
	}
	reclaimed := !slices.ContainsFunc(r.env.Imports.List(), lacksClaim) && !slices.ContainsFunc(r.member.records.cache.List(), isStale)
	if err == nil && reclaimed && ours.Version != "" && !ours.Damaged {
		ours.Reclaimed = holdBack
		_ = ours.Store(ctx, r.hub) // it is tried again until the cache shows it
	}
	run.Sleep(ctx, time.Second)
}

// probe finds the restore of a hub whose gateway has kept the watches open.
func (r *recovery) probe(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, probeEvery)
	defer cancel()
	if r.witnessIsLost(ctx) || r.quarantinesLag(ctx) {
		r.hub.Relist()
	}
}

func (r *recovery) witnessIsLost(ctx context.Context) bool {
	expected := r.memory.read().Witness
	if !expected.Addr.IsValid() {
		return false
	}
	name := expected.Addr.String()
	live, err := r.hub.IPAddresses("").Named(name).Versions(ctx)
	return err == nil && (live[name] == "" || kube.Newer(expected.Version, live[name]))
}

func (r *recovery) quarantinesLag(ctx context.Context) bool {
	cached := func() map[string]string {
		versions := map[string]string{}
		for _, quarantine := range r.quarantines.List() {
			versions[hub.QuarantineName(quarantine.Member)] = quarantine.Version
		}
		return versions
	}
	before := cached()
	live, err := hub.Quarantines(r.hub).Versions(ctx)
	return err == nil && !maps.Equal(live, before) && run.Sleep(ctx, kube.AwaitTimeout) && maps.Equal(cached(), before)
}
