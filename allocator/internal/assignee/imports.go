package assignee

import (
	"context"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/model/routing"
	"github.com/clusterset/clusterset/internal/source"
)

// ImportAPI is the API server's side of imports.
type ImportAPI interface {
	// Get returns nil for an import that does not exist.
	Get(ctx context.Context, key model.Key) (*model.Import, error)
	// SetIPs writes spec.ips and some annotations, provided that the import is still at version.
	SetIPs(ctx context.Context, key model.Key, version string, ips []string, annotations map[string]*string) error
}

// ImportClient is the ImportAPI of a real cluster.
type ImportClient struct{ Cluster *kube.Client }

// Get implements ImportAPI.
func (c ImportClient) Get(ctx context.Context, key model.Key) (*model.Import, error) {
	object, err := c.Cluster.Imports.Get(ctx, key)
	if kube.Gone(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return source.ConvertImport(object), nil
}

// SetIPs implements ImportAPI.
func (c ImportClient) SetIPs(ctx context.Context, key model.Key, version string, ips []string, annotations map[string]*string) error {
	return c.Cluster.SetImportIPs(ctx, key, version, ips, annotations)
}

var byAddress = kube.Index[Assignee]{Name: "address", Values: func(a *Assignee) []string { return model.AddrStrings(a.Addrs) }}

// Imports is a Store of the cluster's imports. It has all of them, whatever the filters say.
type Imports struct {
	*kube.Cache[Assignee]
	// Mode is set for a pool, whose addresses Publish then notes on the import.
	Mode model.Mode

	api      ImportAPI
	restores *reconcile.Damper
}

// NewImports returns an empty store. onChange is called after each change.
func NewImports(api ImportAPI, onChange func(old, next *Assignee)) *Imports {
	return &Imports{Cache: kube.NewCache(onChange, byAddress), api: api, restores: reconcile.NewDamper()}
}

// Follow copies a source's changes until ctx ends. It takes only live data: no write may be based on saved state.
func (i *Imports) Follow(ctx context.Context, from *source.Store, filter source.Filter, optIn bool) {
	subscription := from.Subscribe(filter, model.Live)
	defer subscription.Close()
	for {
		changes, open := subscription.Next(ctx)
		if !open {
			return
		}
		batch := make(map[model.Key]*Assignee, len(changes.Services))
		for key, service := range changes.Services {
			next := Of(service, optIn)
			batch[key] = next
			if next == nil {
				continue
			}
			next.Since = changes.Since
			old := i.Get(key)
			if old.Waiting() && old.Import.UID == next.Import.UID {
				next.Since = old.Since
			}
		}
		i.Apply(batch)
		i.Report(nil)
	}
}

// Cached implements Store.
func (i *Imports) Cached(key model.Key) *Assignee { return i.Get(key) }

// Live implements Store. It waits for the cache to catch up, which keeps the filters and slices in step with the import.
func (i *Imports) Live(ctx context.Context, key model.Key) (*Assignee, error) {
	imp, err := i.api.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	var confirmed *Assignee
	err = i.Await(ctx, key, func(cached *Assignee) bool {
		confirmed = cached
		if cached == nil || imp == nil {
			return cached == nil && imp == nil
		}
		return cached.Version == imp.Version || kube.Newer(cached.Version, imp.Version)
	})
	return confirmed, err
}

// UsersOf implements Store.
func (i *Imports) UsersOf(addr netip.Addr) []model.Key {
	return i.KeysByIndex(byAddress, addr.String())
}

// Publish implements Store.
func (i *Imports) Publish(ctx context.Context, a *Assignee, addrs []netip.Addr, restored bool) error {
	if i.Mode == "" {
		return i.Write(ctx, a, addrs, nil, restored)
	}
	ours := slices.DeleteFunc(slices.Clone(addrs), func(addr netip.Addr) bool {
		// A restored address is not noted as ours for that alone, since it may have come with the import.
		isNew := !restored && !slices.Contains(a.Addrs, addr)
		return !isNew && !a.Noted(addr)
	})
	return i.Write(ctx, a, addrs, Note(model.Assigned{Mode: i.Mode, Addrs: ours}), restored)
}

// Note returns the annotations that put a pool's note on an import in place of any other. Without addresses they only remove.
func Note(assigned model.Assigned) map[string]*string {
	annotations := map[string]*string{marks.DerivedService: nil, marks.DerivedAddrs: nil}
	if len(assigned.Addrs) > 0 {
		annotations[marks.DerivedAddrs] = new(assigned.String())
	}
	return annotations
}

// DerivedNote returns the annotations that say which of an import's addresses are its Service's.
func DerivedNote(service string, addrs []netip.Addr) map[string]*string {
	return map[string]*string{marks.DerivedService: &service, marks.DerivedAddrs: new(model.JoinAddrs(addrs))}
}

// Hiding returns the annotations to remove before an import's derived Services go, so that nothing on the import leads to them.
func Hiding(imp *model.Import) map[string]*string {
	annotations := map[string]*string{}
	if imp.Derived.ShownAs != "" {
		annotations[marks.GatewayService] = nil
	}
	if len(imp.Weighted) > 0 {
		annotations[marks.WeightedAddrs] = nil
	}
	if routing.Parse(imp.Routing).Service != "" {
		annotations[marks.Routing] = nil
	}
	return annotations
}

// HideServices removes the annotations that Hiding lists, if there are any. The assignee may be nil.
func (i *Imports) HideServices(ctx context.Context, a *Assignee) error {
	if a == nil || len(Hiding(a.Import)) == 0 {
		return nil
	}
	return i.Write(ctx, a, a.Addrs, Hiding(a.Import), false)
}

// Write patches an import's addresses and annotations, of which a nil one is removed. It returns once the cache shows the patch.
// restored says that the addresses had been erased, which is counted apart and slows down if it keeps happening.
func (i *Imports) Write(ctx context.Context, a *Assignee, addrs []netip.Addr, annotations map[string]*string, restored bool) error {
	// Entries that are not usable addresses stay if there is room.
	ips := append(model.AddrStrings(addrs), a.Import.Junk...)
	ips = ips[:min(len(ips), MaxIPs)]
	if err := i.api.SetIPs(ctx, a.Key, a.Version, ips, annotations); err != nil {
		return err
	}
	gained := slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return !slices.Contains(a.Addrs, addr) })
	if restored {
		outcome.Restored.Count()
		i.restores.Note(a.Key, a.Import.UID)
	} else if gained {
		outcome.Assigned.Count()
		outcome.ObserveAssignment(a.Since)
	}
	return i.Await(ctx, a.Key, func(now *Assignee) bool { return now == nil || now.Version != a.Version })
}

// CheckRestore implements Store.
func (i *Imports) CheckRestore(a *Assignee) error {
	pause := i.restores.Pause(a.Key, a.Import.UID)
	if pause == 0 {
		return nil
	}
	return &reconcile.Problem{
		Reason: outcome.ReasonWiped,
		Message: "another controller keeps erasing the address, so it is restored less and less often: " +
			"make that controller keep spec.ips and our annotations",
		RetryAfter: pause,
	}
}
