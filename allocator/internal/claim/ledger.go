package claim

import (
	"context"
	"net/netip"

	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

var byService = kube.Index[ledger.Claim]{Name: "service", Values: func(claim *ledger.Claim) []string {
	if claim.Foreign {
		return nil
	}
	return []string{claim.Owner.String()}
}}

// Ledger is a watch cache of the claims. A write returns once the cache shows it, and so shows every write made before it.
type Ledger struct {
	cache *kube.Cache[ledger.Claim]
	api   API
}

// Key returns the key of the claim on an address.
func Key(addr netip.Addr) model.Key { return model.Key{Name: addr.String()} }

// OwnedBy returns a service's claims.
func (l *Ledger) OwnedBy(service model.Key) []*ledger.Claim {
	return l.cache.ByIndex(byService, service.String())
}

// Services lists the services that have claims.
func (l *Ledger) Services() []model.Key { return l.cache.IndexedKeys(byService) }

// All returns every claim.
func (l *Ledger) All() []*ledger.Claim { return l.cache.List() }

// FreeFor reports whether an address has no claim, or only the service's own.
func (l *Ledger) FreeFor(service model.Key, addr netip.Addr) bool {
	claim := l.On(addr)
	return claim == nil || (!claim.Foreign && claim.Owner == service)
}

// On returns the claim on an address, or nil.
func (l *Ledger) On(addr netip.Addr) *ledger.Claim { return l.cache.Get(Key(addr)) }

// create takes the lock on an address. If another writer was quicker, the cache shows that claim by the time the error returns.
func (l *Ledger) create(ctx context.Context, claim ledger.Claim) (*ledger.Claim, error) {
	created, err := l.api.Create(ctx, claim)
	if apierrors.IsAlreadyExists(err) {
		// The wait may time out, since the other claim can have been deleted again.
		_ = l.cache.Await(ctx, Key(claim.Addr), func(now *ledger.Claim) bool { return now != nil })
	}
	if err != nil {
		return nil, err
	}
	return created, l.cache.Await(ctx, Key(claim.Addr), func(now *ledger.Claim) bool { return now != nil && now.UID == created.UID })
}

func (l *Ledger) update(ctx context.Context, claim ledger.Claim) error {
	if err := l.api.Update(ctx, claim); err != nil {
		return err
	}
	return l.awaitChange(ctx, claim)
}

func (l *Ledger) delete(ctx context.Context, claim ledger.Claim) error {
	if err := l.api.Delete(ctx, claim); err != nil {
		return err
	}
	return l.awaitChange(ctx, claim)
}

func (l *Ledger) awaitChange(ctx context.Context, read ledger.Claim) error {
	return l.cache.Await(ctx, Key(read.Addr), func(now *ledger.Claim) bool { return now == nil || now.Version != read.Version })
}
