package allocator

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/ledger"
	"github.com/clusterset/clusterset/internal/model"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// keeper keeps a pool's claims and their tenants in step. Three rules make that safe with no leader at all:
//
//  1. An address is published only by a write that is conditional on the tenant's version, and only after
//     that version has been written into the address's claim as its fence.
//  2. A claim is given up only on a live read of the tenant made after reading the claim, never while the tenant
//     is at the fence's version, and by a write that is conditional on the claim's version.
//  3. Who creates a claim waits until its watch shows it, and yields to any better claim of the same tenant.
//
// By 1 and 2, a claim outlives every write that could publish its address. By 3, racing leaders choose the same address.
type keeper struct {
	*Allocator
	tenants tenants
	claims  *claims
	supply  *supply
}

func newKeeper(a *Allocator, tenants tenants, api claimAPI, claimChanged func(owner model.Key)) *keeper {
	k := &keeper{Allocator: a, tenants: tenants, supply: newSupply(a.Pool)}
	k.claims = newClaims(api, func(old, next *ledger.Claim) {
		poolMeter{a.Pool}.claim(old, -1)
		poolMeter{a.Pool}.claim(next, 1)
		for _, claim := range present(old, next) {
			a.enqueue(tenants.usersOf(claim.Addr)...)
			if !claim.Foreign {
				a.enqueue(claim.Owner)
				claimChanged(claim.Owner)
			}
		}
	})
	return k
}

// maxSteps is more than the longest way from any state to rest.
const maxSteps = 12

func (k *keeper) reconcile(ctx context.Context, key model.Key) error {
	for range maxSteps {
		claims := k.claims.with(key)
		next, problems := k.plan(key, k.tenants.cached(key), claims)
		if next.write != nil && next.needsLiveRead {
			live, err := k.tenants.live(ctx, key)
			if err != nil {
				return err
			}
			next, problems = k.plan(key, live, claims)
		}
		if next.write == nil {
			return problems
		}
		if err := next.write(ctx); err != nil {
			return err
		}
	}
	return errOutdated
}

// step is the next thing to do for a service.
type step struct {
	write         func(context.Context) error // nil at rest
	needsLiveRead bool
}

// plan only reads. t is nil for a tenant that does not exist.
func (k *keeper) plan(key model.Key, t *tenant, claims []*ledger.Claim) (step, error) {
	t = t.or(key)
	if next := k.planAdoption(t); next.write != nil {
		return next, nil
	}
	var had []model.Family
	for _, claim := range claims {
		if claim.State != ledger.Resting && k.usable(claim) {
			had = append(had, model.FamilyOf(claim.Addr))
		}
	}
	missing := t.missing(had, k.Pool.DefaultFamily())
	next, problems := k.planPublication(t, claims, missing)
	if next.write == nil {
		next = k.planRelease(t, claims, missing)
	}
	return next, errors.Join(problems, sharing(t, k.tenants.usersOf))
}

// planAdoption makes the ledger say that the tenant holds each address that it uses.
func (k *keeper) planAdoption(t *tenant) step {
	for _, addr := range t.inUse {
		switch claim := k.claims.at(addr); {
		case claim == nil && k.Pool.Contains(addr):
			return step{needsLiveRead: true, write: func(ctx context.Context) error {
				_, err := k.claims.create(ctx, ledger.Claim{Addr: addr, Owner: t.key, State: ledger.Held, Preset: true})
				return count(outcomeAdopted, err)
			}}
		case claim == nil || claim.Foreign || claim.State == ledger.Held:
		case claim.Owner == t.key:
			held := *claim
			held.State = ledger.Held
			return step{needsLiveRead: claim.State == ledger.Resting, write: func(ctx context.Context) error { return k.claims.update(ctx, held) }}
		case claim.State == ledger.Resting && !slices.Contains(k.tenants.usersOf(addr), claim.Owner) && k.Pool.Contains(addr):
			// An owner cannot be changed, so the claim is replaced. Nobody assigns an address that a tenant uses meanwhile.
			return step{needsLiveRead: true, write: func(ctx context.Context) error { return k.claims.remove(ctx, *claim) }}
		}
	}
	return step{}
}

// planPublication gives the tenant its missing addresses, and takes back those that it no longer has a place for.
func (k *keeper) planPublication(t *tenant, claims []*ledger.Claim, missing []model.Family) (_ step, problems error) {
	assigned := func(addr netip.Addr) bool {
		return slices.ContainsFunc(claims, func(claim *ledger.Claim) bool { return claim.Addr == addr && !claim.Preset })
	}
	kept := t.arrange(nil, assigned)
	var picks []ledger.Claim // one without a version is yet to be created
	for _, family := range missing[:min(len(missing), maxIPs-min(len(kept), maxIPs))] {
		if claim := k.best(t, claims, family); claim != nil {
			if claim.State == ledger.Held {
				if err := k.checkWipes(t); err != nil {
					return step{}, err
				}
			}
			picks = append(picks, *claim)
		} else if addr, err := k.supply.find(t.key, family, k.taken); err == nil {
			picks = append(picks, ledger.Claim{Addr: addr, Owner: t.key})
		} else {
			problems = errors.Join(problems, err)
		}
	}
	if len(picks) == 0 && slices.Equal(kept, t.addrs) {
		return step{}, problems
	}
	// A tenant without claims has no fence that a stale version could overwrite.
	return step{needsLiveRead: len(claims) > 0, write: func(ctx context.Context) error { return k.publish(ctx, t, picks, assigned) }}, problems
}

func (k *keeper) publish(ctx context.Context, t *tenant, picks []ledger.Claim, assigned func(netip.Addr) bool) (err error) {
	var created []ledger.Claim
	var added []netip.Addr
	restored, sent := false, false
	defer func() {
		// These addresses were never published, unless another leader has taken one over, which makes its removal fail.
		if err != nil && (!sent || kube.Outdated(err)) {
			for _, claim := range created {
				_ = k.claims.remove(ctx, claim) // if this fails, the next pass uses the claim or lets it rest
			}
		}
	}()
	for _, pick := range picks {
		added, restored = append(added, pick.Addr), restored || pick.State == ledger.Held
		// A claim at its first attempt is written even so, or its creator could still take it back.
		if pick.State != ledger.Resting && pick.Fence.Version == t.version && pick.Fence.Attempt > 1 {
			continue
		}
		pick.Fence = ledger.Fence{Attempt: pick.Fence.Attempt + 1, Version: t.version}
		if pick.State != ledger.Held {
			pick.State, pick.Preset = ledger.Pending, false
		}
		if pick.Version != "" {
			if err := k.claims.update(ctx, pick); err != nil {
				return err
			}
			continue
		}
		claim, err := k.claims.create(ctx, pick)
		if claim != nil {
			created = append(created, *claim)
		}
		if err != nil {
			return err
		}
		if best := k.best(t, k.claims.with(t.key), model.FamilyOf(pick.Addr)); best == nil || best.UID != claim.UID {
			return errOutdated
		}
	}
	sent = true
	return k.tenants.publish(ctx, t, t.arrange(added, assigned), restored)
}

// planRelease rests the claims that the tenant has no use for, and deletes those that have rested.
func (k *keeper) planRelease(t *tenant, claims []*ledger.Claim, missing []model.Family) step {
	for _, claim := range claims {
		family := model.FamilyOf(claim.Addr)
		switch {
		case slices.Contains(t.inUse, claim.Addr), t.version != "" && t.version == claim.Fence.Version:
		case slices.Contains(missing, family) && claim == k.best(t, claims, family): // its restoration is only put off
		case claim.State == ledger.Resting && time.Since(claim.Released) < k.Quarantine:
			k.queue.AddAfter(t.key, k.Quarantine-time.Since(claim.Released))
		case claim.State == ledger.Resting || lostRace(claim, claims, t):
			return step{needsLiveRead: true, write: func(ctx context.Context) error { return k.claims.remove(ctx, *claim) }}
		default:
			return step{needsLiveRead: true, write: func(ctx context.Context) error {
				resting := *claim
				resting.State, resting.Released = ledger.Resting, time.Now()
				return count(outcomeReleased, k.claims.update(ctx, resting))
			}}
		}
	}
	return step{}
}

// lostRace reports whether the one write that could have published the claim's address published another instead.
func lostRace(claim *ledger.Claim, claims []*ledger.Claim, t *tenant) bool {
	return claim.State == ledger.Pending && claim.Fence.Attempt == 1 && slices.ContainsFunc(claims, func(winner *ledger.Claim) bool {
		return winner.Fence.Version == claim.Fence.Version && model.FamilyOf(winner.Addr) == model.FamilyOf(claim.Addr) && slices.Contains(t.addrs, winner.Addr)
	})
}

// best returns the tenant's claim that is likeliest to have been its address, or nil.
func (k *keeper) best(t *tenant, claims []*ledger.Claim, family model.Family) *ledger.Claim {
	claims = slices.DeleteFunc(slices.Clone(claims), func(claim *ledger.Claim) bool {
		return model.FamilyOf(claim.Addr) != family || !k.usable(claim) || (claim.State == ledger.Resting && t.entitlement != assignment)
	})
	if len(claims) == 0 {
		return nil
	}
	return slices.MinFunc(claims, func(a, b *ledger.Claim) int {
		older := -1
		if newer(a.Version, b.Version) {
			older = 1
		}
		return cmp.Or(cmp.Compare(precedence(a), precedence(b)), b.Released.Compare(a.Released), cmp.Compare(b.Fence.Attempt, a.Fence.Attempt), older)
	})
}

func precedence(claim *ledger.Claim) int {
	switch {
	case claim.State == ledger.Held:
		return 0
	case claim.State == ledger.Pending && claim.Fence.Attempt > 1: // some leader has chosen it
		return 1
	case claim.State == ledger.Resting:
		return 2
	}
	return 3
}

// usable reports whether the claim's address may be published in its owner.
func (k *keeper) usable(claim *ledger.Claim) bool {
	if claim.State == ledger.Held {
		return true
	}
	usedElsewhere := slices.ContainsFunc(k.tenants.usersOf(claim.Addr), func(user model.Key) bool { return user != claim.Owner })
	return !usedElsewhere && (claim.State == ledger.Pending || k.Pool.Contains(claim.Addr))
}

func (k *keeper) taken(addr netip.Addr) bool {
	return k.claims.at(addr) != nil || len(k.tenants.usersOf(addr)) > 0
}

// blocked says why the ledger cannot be used, if it cannot.
func (k *keeper) blocked() error {
	err := k.claims.trouble()
	if apierrors.IsNotFound(err) {
		return problemf(reasonNoLedger, "the API server has no networking.k8s.io/v1 IPAddress, which `allocate CIDR` needs: use Kubernetes 1.33 or later, or `allocate service`")
	}
	return err
}

func count(outcome string, err error) error {
	if err == nil {
		outcomes.WithLabelValues(outcome).Inc()
	}
	return err
}
