package allocator

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/source"
)

// importAPI is the API server's side of imports.
type importAPI interface {
	// get returns nil for an import that does not exist.
	get(ctx context.Context, key model.Key) (*model.Import, error)
	setIPs(ctx context.Context, key model.Key, version string, ips []string, annotations map[string]*string) error
}

type importClient struct{ *kube.Client }

func (c importClient) get(ctx context.Context, key model.Key) (*model.Import, error) {
	object, err := c.Imports.Get(ctx, key)
	if kube.Gone(err) {
		return nil, nil // absence is an answer
	} else if err != nil {
		return nil, err
	}
	return source.ConvertImport(object), nil
}

func (c importClient) setIPs(ctx context.Context, key model.Key, version string, ips []string, annotations map[string]*string) error {
	return c.Imports.SetIPs(ctx, key, version, ips, annotations)
}

// imports is the cluster's imports as tenants. It has all of them, whatever the filters say.
type imports struct {
	*mirror[tenant, netip.Addr]
	allocator *Allocator
	api       importAPI
}

func newImports(a *Allocator, api importAPI) *imports {
	i := &imports{allocator: a, api: api}
	i.mirror = newMirror(func(t *tenant) []netip.Addr { return t.addrs }, func(old, next *tenant) {
		if old != nil && (next == nil || next.imp.UID != old.imp.UID) {
			a.reporter.forget(old.key)
		}
		for _, t := range present(old, next) {
			a.enqueue(t.key)
			if old == nil || next == nil || !slices.Equal(old.addrs, next.addrs) {
				for _, addr := range t.addrs {
					a.enqueue(i.usersOf(addr)...)
				}
			}
		}
	})
	return i
}

// follow copies the store's changes until ctx ends. Saved state is never a ground for a write.
func (i *imports) follow(ctx context.Context) {
	subscription := i.allocator.store.Subscribe(i.allocator.Filter, model.Live)
	defer subscription.Close()
	for changes, ok := subscription.Next(ctx); ok; changes, ok = subscription.Next(ctx) {
		batch := make(map[model.Key]*tenant, len(changes.Services))
		for key, service := range changes.Services {
			next := tenantOf(service, i.allocator.OptIn)
			if batch[key] = next; next == nil {
				continue
			}
			next.since = changes.Since
			if old := i.get(key); old.waiting() && old.imp.UID == next.imp.UID {
				next.since = old.since
			}
		}
		i.apply(batch)
		i.report(nil)
	}
}

func (i *imports) cached(key model.Key) *tenant { return i.get(key) }

// live confirms the cached tenant with the API server. Acting only on that keeps the filters and slices in step with the import.
func (i *imports) live(ctx context.Context, key model.Key) (*tenant, error) {
	imp, err := i.api.get(ctx, key)
	if err != nil {
		return nil, err
	}
	var confirmed *tenant
	err = i.await(ctx, key, func(t *tenant) bool {
		confirmed = t
		return (t == nil) == (imp == nil) && (t == nil || t.version == imp.Version || newer(t.version, imp.Version))
	})
	return confirmed, err
}

func (i *imports) usersOf(addr netip.Addr) []model.Key {
	var keys []model.Key
	for _, t := range i.with(addr) {
		keys = append(keys, t.key)
	}
	return keys
}

func (i *imports) publish(ctx context.Context, t *tenant, addrs []netip.Addr, restored bool) error {
	return i.write(ctx, t, addrs, nil, restored)
}

// write is publish with annotations to set, or, where nil, to remove.
func (i *imports) write(ctx context.Context, t *tenant, addrs []netip.Addr, annotations map[string]*string, restored bool) error {
	ips := append(model.AddrStrings(addrs), t.imp.Junk...) // what we cannot read stays if there is room
	if err := i.api.setIPs(ctx, t.key, t.version, ips[:min(len(ips), maxIPs)], annotations); err != nil {
		return err
	}
	gained := slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return !slices.Contains(t.addrs, addr) })
	if restored {
		outcomes.WithLabelValues(outcomeRestored).Inc()
		i.allocator.wipes.note(t.key, t.imp.UID)
	} else if gained {
		outcomes.WithLabelValues(outcomeAssigned).Inc()
		assignSeconds.Observe(time.Since(t.since).Seconds())
	}
	return i.await(ctx, t.key, func(now *tenant) bool { return now == nil || now.version != t.version })
}

// checkWipes returns a problem while the tenant's next restore must wait.
func (a *Allocator) checkWipes(t *tenant) error {
	if t.imp == nil || a.wipes.pause(t.key, t.imp.UID) == 0 {
		return nil
	}
	return problemf(reasonWiped, "another controller keeps erasing the address, so it is restored less and less often: make that controller keep spec.ips and our annotations")
}
