package hubpool

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
)

const (
	// recoveryTime is how long new imports wait for a member that does not say that it has reclaimed its addresses.
	recoveryTime = 2 * time.Minute
	tendEvery    = 200 * time.Millisecond
	probeEvery   = 10 * time.Second
)

// recovery keeps an address from being given twice after the hub was restored from a backup, emptied or replaced.
//
// A leader that finds a claim missing from the hub begins a recovery, which is identified by its deadline. Each member's leader puts
// its own addresses back, and then writes that deadline into its quarantine's ConfigMap, which also tells the others of the recovery.
// No member gives out a new address until all have written the deadline, or it has passed.
type recovery struct {
	*settings
	member *Member
	memory *memory
	// missing times, by cluster ID, how long a member has been gone from the hub.
	missing *reconcile.Grace

	// claimsChanged is true if any claim has changed since the newest was last looked for.
	claimsChanged atomic.Bool
}

func newRecovery(settings *settings, memory *memory) *recovery {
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
		// A quarantined claim is deleted in the normal course of things, so its absence would no longer show a loss.
		if m.Newest.Addr == next.Addr && m.Newest.survivesIn(next) {
			m.Newest = seenClaim{}
		}
	})
}

// CheckNew implements Clusterset.
func (r *recovery) CheckNew() error {
	r.checkForLoss()
	if err := r.checkMove(); err != nil {
		return err
	}
	ends, awaited := r.awaitedMembers()
	if len(awaited) == 0 {
		return nil
	}
	problem := reconcile.Problemf(outcome.ReasonHubRestored,
		"the hub has lost data, so new imports wait until every member has reclaimed its addresses, or until %s at the latest",
		ends.UTC().Format(time.RFC3339))
	// A member's report changes its quarantine's ConfigMap, which starts a sync sooner than this.
	problem.RetryAfter = time.Until(ends) + tendEvery
	return problem
}

func (r *recovery) checkForLoss() {
	r.memory.update(func(m *remembered) {
		r.noticeMove(m)
		if !m.Newest.survivesIn(r.member.claims.Ledger.On(m.Newest.Addr)) {
			r.begin(m)
		}
	})
}

// checkImport begins a recovery if the hub knows nothing of an address that it gave an import, which may be nil.
// That is how a member notices a loss when it has no memory of the hub.
func (r *recovery) checkImport(imp *assignee.Assignee) {
	if imp == nil || imp.Import.Assigned().Mode != model.ModeHub {
		return
	}
	record := r.member.records.of(imp.Key)
	for _, addr := range imp.Import.Assigned().Addrs {
		claim := r.member.claims.Ledger.On(addr)
		unknown := !record.Damaged && !slices.Contains(record.InUse(), addr) && (claim == nil || claim.Owner != imp.Key)
		if unknown && r.env.Pool.Contains(addr) && time.Now().After(r.latestDeadline()) {
			r.memory.update(r.begin)
		}
	}
}

func (r *recovery) begin(m *remembered) {
	m.Newest = seenClaim{}
	m.Deadline = time.Now().Add(recoveryTime).UTC()
	r.claimsChanged.Store(true)
	r.env.Log.Warningf("The hub has lost data: new imports wait up to %s for the members to reclaim their addresses", recoveryTime)
}

// latestDeadline returns the deadline of the latest recovery that any member has begun, or the zero time.
func (r *recovery) latestDeadline() time.Time {
	latest := r.memory.read().Deadline
	for _, member := range r.quarantines.List() {
		// A member whose clock is far ahead must not stop the others for long.
		believable := time.Until(member.Reclaimed) < 2*recoveryTime
		if believable && member.Reclaimed.After(latest) {
			latest = member.Reclaimed
		}
	}
	return latest
}

// awaitedMembers returns the members that new imports are waiting for, and the deadline of that wait.
func (r *recovery) awaitedMembers() (ends time.Time, awaited []string) {
	ends = r.latestDeadline()
	if time.Now().After(ends) {
		return ends, nil
	}
	members := slices.Concat(r.memory.read().Members, r.membersOnHub(), []string{r.env.ClusterID})
	return ends, slices.DeleteFunc(members, func(id string) bool { return r.hasReclaimed(id, ends) })
}

func (r *recovery) hasReclaimed(member string, deadline time.Time) bool {
	stored := r.quarantineOf(member)
	return !deadline.IsZero() && !stored.Reclaimed.Before(deadline)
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
		ends := r.latestDeadline()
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
	r.checkForLoss()
	if r.claimsChanged.Swap(false) {
		r.memory.update(func(m *remembered) {
			latest := newestAmong(r.member.claims.Ledger.All())
			if m.Newest.survivesIn(r.member.claims.Ledger.On(m.Newest.Addr)) {
				m.Newest = latest
			}
		})
	}
	members := r.membersOnHub()
	r.memory.update(func(m *remembered) {
		for _, id := range m.Members {
			missing := !slices.Contains(members, id)
			r.missing.Note(model.Key{Name: id}, missing)
			if missing && (r.missing.StillWaiting(model.Key{Name: id}) || time.Now().Before(m.Deadline)) {
				members = append(members, id)
			}
		}
		m.Members = slices.Sorted(slices.Values(members))
	})
}

// reportReclaimed tells the other members once the hub has all of this member's addresses again.
// It lists the claims from the hub itself, since the cache may still show those from before the loss.
func (r *recovery) reportReclaimed(ctx context.Context, deadline time.Time) {
	ctx, cancel := context.WithTimeout(ctx, probeEvery)
	defer cancel()
	claims, err := ledger.ListClaims(ctx, r.hub, r.hub.Namespace)
	held := map[netip.Addr]bool{}
	for _, claim := range claims {
		held[claim.Addr] = claim.State == ledger.Held
	}
	lacksClaim := func(imp *assignee.Assignee) bool {
		return slices.ContainsFunc(imp.Addrs, func(addr netip.Addr) bool { return r.env.Pool.Contains(addr) && !held[addr] })
	}
	ours := r.quarantineOf(r.env.ClusterID)
	isStale := func(record *hub.Record) bool {
		return !record.Holds[r.env.ClusterID].Empty() && r.env.Imports.Cached(record.Service) == nil
	}
	reclaimed := !slices.ContainsFunc(r.env.Imports.List(), lacksClaim) && !slices.ContainsFunc(r.member.records.cache.List(), isStale)
	if err == nil && reclaimed && ours.Version != "" && !ours.Damaged {
		ours.Reclaimed = deadline
		// The caller tries again until the cache shows the write.
		_ = ours.Store(ctx, r.hub)
	}
	run.Sleep(ctx, time.Second)
}

// probe compares two small reads with the caches, to notice the restore of a hub behind a gateway that has kept the watches open.
func (r *recovery) probe(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, probeEvery)
	defer cancel()
	if r.newestClaimIsLost(ctx) || r.quarantinesLag(ctx) {
		r.hub.Relist()
	}
}

func (r *recovery) newestClaimIsLost(ctx context.Context) bool {
	expected := r.memory.read().Newest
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
