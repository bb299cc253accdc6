package claim

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
)

// publish records the assignee's version in the picked claims, and then writes their addresses into the assignee.
func (r *Reconciler) publish(ctx context.Context, to *assignee.Assignee, picks []ledger.Claim, assigned func(netip.Addr) bool) error {
	var created []ledger.Claim
	var added []netip.Addr
	restored := false
	for _, pick := range picks {
		added = append(added, pick.Addr)
		restored = restored || pick.State == ledger.Held
		claim, err := r.recordPrecondition(ctx, to, pick)
		if claim != nil {
			created = append(created, *claim)
		}
		if err != nil {
			r.takeBack(ctx, created)
			return err
		}
	}
	err := r.assignees.Publish(ctx, to, to.Arrange(added, assigned), restored)
	if kube.LostRace(err) {
		r.takeBack(ctx, created)
	}
	return err
}

// recordPrecondition writes the assignee's version into a claim. If it had to create the claim it returns it, even with an error.
func (r *Reconciler) recordPrecondition(ctx context.Context, to *assignee.Assignee, pick ledger.Claim) (created *ledger.Claim, err error) {
	// A claim at its first attempt is written even if it has that version, or else its creator could still delete it in takeBack.
	if pick.State != ledger.Quarantined && pick.Precondition.Version == to.Version && pick.Precondition.Attempt > 1 {
		return nil, nil
	}
	pick.Precondition = ledger.Precondition{Attempt: pick.Precondition.Attempt + 1, Version: to.Version}
	if pick.State != ledger.Held {
		pick.State = ledger.Pending
		pick.Preset = false
	}
	if pick.Version != "" {
		return nil, r.Ledger.update(ctx, pick)
	}
	created, err = r.Ledger.create(ctx, pick)
	if err != nil {
		return created, err
	}
	best := r.best(to, r.Ledger.OwnedBy(to.Key), model.FamilyOf(pick.Addr))
	if best == nil || best.UID != created.UID {
		return created, kube.ErrOutdated
	}
	return created, nil
}

// takeBack deletes new claims whose addresses were never published. If another leader has taken one over, its deletion fails.
func (r *Reconciler) takeBack(ctx context.Context, created []ledger.Claim) {
	for _, claim := range created {
		// If this fails, the next sync uses the claim or quarantines it.
		_ = r.Ledger.delete(ctx, claim)
	}
}

// best returns the assignee's claim that is likeliest to have been its address, or nil.
func (r *Reconciler) best(to *assignee.Assignee, claims []*ledger.Claim, family model.Family) *ledger.Claim {
	claims = slices.DeleteFunc(slices.Clone(claims), func(claim *ledger.Claim) bool {
		notOnOffer := claim.State == ledger.Quarantined && to.Policy != assignee.Assign
		return model.FamilyOf(claim.Addr) != family || !r.usable(claim) || notOnOffer
	})
	if len(claims) == 0 {
		return nil
	}
	return slices.MinFunc(claims, func(a, b *ledger.Claim) int {
		olderFirst := -1
		if kube.Newer(a.Version, b.Version) {
			olderFirst = 1
		}
		return cmp.Or(
			cmp.Compare(precedence(a), precedence(b)),
			b.Released.Compare(a.Released),
			cmp.Compare(b.Precondition.Attempt, a.Precondition.Attempt),
			olderFirst,
		)
	})
}

// precedence ranks a claim by how likely its address is to have been published. Lower is likelier.
func precedence(claim *ledger.Claim) int {
	switch {
	case claim.State == ledger.Held:
		return 0
	case claim.State == ledger.Pending && claim.Precondition.Attempt > 1:
		// A second attempt shows that some leader has chosen this claim over any rival.
		return 1
	case claim.State == ledger.Quarantined:
		return 2
	}
	return 3
}

// usable reports whether the claim's address may be published in its assignee.
func (r *Reconciler) usable(claim *ledger.Claim) bool {
	if claim.State == ledger.Held {
		return true
	}
	usedElsewhere := slices.ContainsFunc(r.assignees.UsersOf(claim.Addr), func(user model.Key) bool { return user != claim.Owner })
	return !usedElsewhere && (claim.State == ledger.Pending || r.env.Pool.Contains(claim.Addr))
}
