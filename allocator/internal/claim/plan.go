package claim

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/model"
)

// step is the next write for a service. The zero step says that none is needed.
type step struct {
	write func(context.Context) error
	// needsLiveRead is true if the write is safe only when the plan is made from a live read of the assignee.
	needsLiveRead bool
}

// plan chooses the next write from the caches alone. Adoption comes first, then publication, then release.
func (r *Reconciler) plan(to *assignee.Assignee, claims []*ledger.Claim) (step, error) {
	next := r.planAdoption(to)
	if next.write != nil {
		return next, nil
	}
	var had []model.Family
	for _, claim := range claims {
		if claim.State != ledger.Quarantined && r.usable(claim) {
			had = append(had, model.FamilyOf(claim.Addr))
		}
	}
	missing := to.Missing(had, r.env.Pool.DefaultFamily())
	next, problems := r.planPublication(to, claims, missing)
	if next.write == nil {
		next = r.planRelease(to, claims, missing)
	}
	return next, errors.Join(problems, to.CheckShared(r.assignees.UsersOf))
}

// planAdoption makes the ledger say that the assignee holds each address that it uses.
func (r *Reconciler) planAdoption(to *assignee.Assignee) step {
	for _, addr := range to.InUse {
		claim := r.Ledger.On(addr)
		inPool := r.env.Pool.Contains(addr)
		switch {
		case claim == nil && inPool:
			return r.adopt(to, addr)
		case claim == nil || claim.Foreign || claim.State == ledger.Held:
			continue
		case claim.Owner == to.Key:
			return r.hold(*claim)
		case claim.State == ledger.Quarantined && inPool && !slices.Contains(r.assignees.UsersOf(addr), claim.Owner):
			// An IPAddress's parentRef cannot be changed, so the claim is replaced. Nobody assigns an address that is in use meanwhile.
			return r.delete(*claim)
		}
	}
	return step{}
}

// planPublication gives the assignee its missing addresses, and takes back those that it no longer has a place for.
func (r *Reconciler) planPublication(to *assignee.Assignee, claims []*ledger.Claim, missing []model.Family) (_ step, problems error) {
	assigned := func(addr netip.Addr) bool {
		return slices.ContainsFunc(claims, func(claim *ledger.Claim) bool { return claim.Addr == addr && !claim.Preset })
	}
	kept := to.Arrange(nil, assigned)
	room := max(0, assignee.MaxIPs-len(kept))
	// A pick without a version is a claim that has yet to be created.
	var picks []ledger.Claim
	for _, family := range missing[:min(len(missing), room)] {
		claim := r.best(to, claims, family)
		if claim != nil && claim.State == ledger.Held {
			if err := r.assignees.CheckRestore(to); err != nil {
				return step{}, err
			}
		}
		if claim != nil {
			picks = append(picks, *claim)
			continue
		}
		addr, err := r.findFree(to.Key, family)
		if err != nil {
			problems = errors.Join(problems, err)
			continue
		}
		picks = append(picks, ledger.Claim{Addr: addr, Owner: to.Key})
	}
	if len(picks) == 0 && slices.Equal(kept, to.Addrs) {
		return step{}, problems
	}
	return step{
		// Without claims there is no recorded precondition that a stale version could overwrite.
		needsLiveRead: len(claims) > 0,
		write:         func(ctx context.Context) error { return r.publish(ctx, to, picks, assigned) },
	}, problems
}

// planRelease quarantines the claims that the assignee has no use for, and deletes those whose quarantine is over.
func (r *Reconciler) planRelease(to *assignee.Assignee, claims []*ledger.Claim, missing []model.Family) step {
	for _, claim := range claims {
		family := model.FamilyOf(claim.Addr)
		mayBePublished := to.Version != "" && to.Version == claim.Precondition.Version
		awaitsRestore := slices.Contains(missing, family) && claim == r.best(to, claims, family)
		left := r.config.Quarantine() - time.Since(claim.Released)
		switch {
		case slices.Contains(to.InUse, claim.Addr) || mayBePublished || awaitsRestore:
			continue
		case claim.State == ledger.Quarantined && left > 0:
			r.env.Schedule.AddAfter(to.Key, left)
		case claim.State == ledger.Quarantined || lostRace(claim, claims, to):
			return r.delete(*claim)
		default:
			return r.quarantine(*claim)
		}
	}
	return step{}
}

func (r *Reconciler) adopt(to *assignee.Assignee, addr netip.Addr) step {
	return step{needsLiveRead: true, write: func(ctx context.Context) error {
		_, err := r.Ledger.create(ctx, ledger.Claim{Addr: addr, Owner: to.Key, State: ledger.Held, Preset: !to.Noted(addr)})
		return outcome.Adopted.CountUnless(err)
	}}
}

func (r *Reconciler) hold(claim ledger.Claim) step {
	return step{needsLiveRead: claim.State == ledger.Quarantined, write: func(ctx context.Context) error {
		claim.State = ledger.Held
		return r.Ledger.update(ctx, claim)
	}}
}

func (r *Reconciler) quarantine(claim ledger.Claim) step {
	return step{needsLiveRead: true, write: func(ctx context.Context) error {
		claim.State = ledger.Quarantined
		claim.Released = time.Now()
		return outcome.Released.CountUnless(r.Ledger.update(ctx, claim))
	}}
}

func (r *Reconciler) delete(claim ledger.Claim) step {
	return step{needsLiveRead: true, write: func(ctx context.Context) error { return r.Ledger.delete(ctx, claim) }}
}

// lostRace reports whether the one write that could have published the claim's address published another instead.
func lostRace(claim *ledger.Claim, claims []*ledger.Claim, to *assignee.Assignee) bool {
	if claim.State != ledger.Pending || claim.Precondition.Attempt != 1 {
		return false
	}
	return slices.ContainsFunc(claims, func(winner *ledger.Claim) bool {
		sameRace := winner.Precondition.Version == claim.Precondition.Version && model.FamilyOf(winner.Addr) == model.FamilyOf(claim.Addr)
		return sameRace && slices.Contains(to.Addrs, winner.Addr)
	})
}

func (r *Reconciler) findFree(service model.Key, family model.Family) (netip.Addr, error) {
	if r.config.CheckNew != nil {
		if err := r.config.CheckNew(); err != nil {
			return netip.Addr{}, err
		}
	}
	return r.Finder.Find(service, family, r.taken)
}

func (r *Reconciler) taken(addr netip.Addr) bool {
	return r.Ledger.On(addr) != nil || len(r.assignees.UsersOf(addr)) > 0
}
