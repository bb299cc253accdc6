package source

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/apimachinery/pkg/labels"
)

// Filter holds one block's settings for reading a store. They select the imports that it answers and allocates for, and
// can change how their traffic is steered. The zero Filter admits every import unchanged.
type Filter struct {
	Namespaces      []string
	NamespaceLabels labels.Selector
	Labels          labels.Selector

	// Prefer gives the default tiers, for an import that has none.
	Prefer string
	// Tunnels makes a cluster count as unreachable while Submariner's tunnel to it is down.
	Tunnels bool
}

// String returns a text that is equal for filters that are written the same, for use as a key.
func (f Filter) String() string {
	return fmt.Sprint(f.Namespaces, f.NamespaceLabels, ";", f.Labels, ";", f.Prefer, ";", f.Tunnels)
}

// AdmitsAll reports whether the filter admits every import.
func (f Filter) AdmitsAll() bool {
	return len(f.Namespaces) == 0 && f.NamespaceLabels == nil && f.Labels == nil
}

func (f Filter) admits(imp *model.Import, in *namespace) bool {
	return (len(f.Namespaces) == 0 || slices.Contains(f.Namespaces, imp.Namespace)) &&
		(f.NamespaceLabels == nil || (in != nil && f.NamespaceLabels.Matches(labels.Set(in.Labels)))) &&
		(f.Labels == nil || f.Labels.Matches(labels.Set(imp.Labels)))
}

// withDefaultOrder applies Prefer to a service that has no order of its own.
// It skips a weighted service, since the first tier would take all of its traffic.
func (f Filter) withDefaultOrder(service model.Service) model.Service {
	policy := service.Import.Traffic
	if f.Prefer == "" || policy.Prefer != "" || policy.PreferNone || policy.Manual || len(service.Import.Weights) > 0 {
		return service
	}
	policy.Prefer = f.Prefer
	policy.PreferDefault = true
	return service.WithTraffic(policy)
}

// Subscription collects the services that changed until its one reader takes them.
type Subscription struct {
	store         *Store
	filter        Filter
	least         model.Phase
	changed       run.Signal
	withClusterID bool

	told  model.Phase
	dirty map[model.Key]struct{}
	since time.Time
}

// Changes is a batch of services as they are now. One without an Import is gone.
type Changes struct {
	Phase    model.Phase
	Services map[model.Key]model.Service
	// ClusterID is the value of the ClusterProperty, or "".
	ClusterID string
	// Since is when the oldest change in the batch arrived.
	Since time.Time
}

// Subscribe returns a subscription whose first batch has every service. No batch comes until the store's phase is at least least.
func (s *Store) Subscribe(filter Filter, least model.Phase) *Subscription {
	s.mu.Lock()
	defer s.mu.Unlock()
	subscription := &Subscription{store: s, filter: filter, least: least, changed: run.NewSignal()}
	for key := range s.imports.items {
		subscription.mark(key)
	}
	s.subscriptions[subscription] = struct{}{}
	return subscription
}

// Close ends the subscription.
func (s *Subscription) Close() {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	delete(s.store.subscriptions, s)
}

// Next waits for a batch. It reports false when ctx ends.
func (s *Subscription) Next(ctx context.Context) (Changes, bool) {
	for ctx.Err() == nil {
		changes, ok := s.Poll()
		if ok {
			return changes, true
		}
		s.changed.Await(ctx)
	}
	return Changes{}, false
}

// Poll returns a batch if there is one.
func (s *Subscription) Poll() (Changes, bool) {
	store := s.store
	store.mu.Lock()
	defer store.mu.Unlock()
	phase := min(store.imports.phase, store.slices.phase)
	if s.filter.NamespaceLabels != nil {
		phase = min(phase, store.namespaces.phase)
	}
	if s.withClusterID {
		phase = min(phase, store.clusterID.phase)
	}
	if phase == model.Live && s.told != model.Live && store.awaitsOwnSlices() {
		return Changes{}, false
	}
	if phase < s.least || (phase == s.told && len(s.dirty) == 0) {
		return Changes{}, false
	}
	changes := Changes{Phase: phase, Services: make(map[model.Key]model.Service, len(s.dirty)), Since: s.since}
	changes.ClusterID = *cmp.Or(store.clusterID.items[idKey], new(string))
	for key := range s.dirty {
		changes.Services[key] = s.view(key)
	}
	s.told, s.dirty = phase, nil
	return changes, true
}

// view returns a service with the subscription's filter applied.
func (s *Subscription) view(key model.Key) model.Service {
	service := s.store.service(key)
	if service.Import == nil {
		return service
	}
	service.Hidden = !s.filter.admits(service.Import, s.store.namespaces.items[model.Key{Name: key.Namespace}])
	if s.filter.Tunnels {
		service = s.store.withTunnels(service)
	}
	return s.filter.withDefaultOrder(service)
}

func (s *Subscription) mark(key model.Key) {
	if s.dirty == nil {
		s.dirty, s.since = map[model.Key]struct{}{}, time.Now()
		s.changed.Raise()
	}
	s.dirty[key] = struct{}{}
}
