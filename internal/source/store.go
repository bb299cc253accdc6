// Package source turns an API server's objects, manifest files and saved state into the model, and tells subscribers what changed.
//
// An unusable part of an object is dropped and recorded, and the rest is kept. Saved state never replaces live data, and a broken
// file keeps its last good content. Each subscriber gets whole services, as they were at one moment.
package source

import (
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"sync"

	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/source/clients"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Store holds all that one source says, unfiltered.
type Store struct {
	Clients *clients.Table
	Health  *kube.Health

	log logs.Logger
	// mu guards the fields below it, and the pending changes of every subscription.
	mu         sync.Mutex
	imports    table[model.Import]
	slices     table[model.Slice]
	namespaces table[namespace]
	clusterID  table[string]
	slicesOf   sliceSets
	// importsIn has the names of the imports in each namespace.
	importsIn     map[string]sets.Set[string]
	claims        map[model.Key][]netip.Addr
	subscriptions map[*Subscription]struct{}

	// clusterState is nil unless our controller's has been read.
	clusterState *clusterstate.State
	// ourImport is closed, by noteOurImport, once the store has had an import of our controller's.
	ourImport     chan struct{}
	noteOurImport func()

	gateways table[gateway]

	ownSlices   table[model.Slice]
	ownSlicesOf sliceSets
	// globalnet is closed once hasGlobalnet is set.
	globalnet                chan struct{}
	hasGlobalnet, watchesOwn bool
}

type namespace struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
}

// NewStore returns an empty, unsynced store.
func NewStore(log logs.Logger) *Store {
	s := &Store{
		Clients:       clients.NewTable(),
		Health:        kube.NewHealth(log, kube.Effects{Unsynced: "queries get SERVFAIL", Stale: "answers may be stale"}),
		log:           log,
		slicesOf:      sliceSets{},
		ownSlicesOf:   sliceSets{},
		globalnet:     make(chan struct{}),
		ourImport:     make(chan struct{}),
		importsIn:     map[string]sets.Set[string]{},
		claims:        map[model.Key][]netip.Addr{},
		subscriptions: map[*Subscription]struct{}{},
	}
	s.noteOurImport = sync.OnceFunc(func() { close(s.ourImport) })
	s.imports = newTable(s, func(a, b *model.Import) bool { return reflect.DeepEqual(a, b) }, s.importChanged)
	s.slices = newTable(s, (*model.Slice).Equal, s.sliceChanged)
	s.namespaces = newTable(s, func(a, b *namespace) bool { return maps.Equal(a.Labels, b.Labels) }, s.namespaceChanged)
	s.clusterID = newTable(s, func(a, b *string) bool { return *a == *b }, s.clusterIDChanged)
	s.ownSlices = newTable(s, (*model.Slice).Equal, s.ownSliceChanged)
	s.gateways = newTable(s, (*gateway).equal, func(model.Key, *gateway, *gateway) { s.touchAll() })
	return s
}

// Claim records what the ledger holds for some imports. An empty list removes an import's claims.
func (s *Store) Claim(claims map[model.Key][]netip.Addr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, addrs := range claims {
		if slices.Equal(s.claims[key], addrs) {
			continue
		}
		s.claims[key] = addrs
		if len(addrs) == 0 {
			delete(s.claims, key)
		}
		s.touch(key)
	}
}

// ReplaceClaims is Claim for the whole ledger: an import that it does not mention has none.
func (s *Store) ReplaceClaims(claims map[model.Key][]netip.Addr) {
	all := map[model.Key][]netip.Addr{}
	s.mu.Lock()
	for key := range s.claims {
		all[key] = nil
	}
	s.mu.Unlock()
	maps.Copy(all, claims)
	s.Claim(all)
}

func (s *Store) service(key model.Key) model.Service {
	service := model.Service{Import: s.imports.items[key], Slices: s.slicesOf[key].list(), Claims: s.claims[key]}
	if s.hasGlobalnet && service.Import != nil && service.Import.Headless {
		service.Own = s.ownSlicesOf[key].list()
	}
	return s.withClusterState(service).Superseding()
}

func (s *Store) importChanged(key model.Key, _, next *model.Import) {
	if next != nil && next.Ours {
		s.noteOurImport()
	}
	names := s.importsIn[key.Namespace]
	switch {
	case names == nil:
		s.importsIn[key.Namespace] = sets.New(key.Name)
	case next != nil:
		names.Insert(key.Name)
	case names.Delete(key.Name).Len() == 0:
		delete(s.importsIn, key.Namespace)
	}
	s.touch(key)
}

// sliceChanged marks the slice's service as changed, or both services if the slice has moved from one to another.
func (s *Store) sliceChanged(_ model.Key, old, next *model.Slice) {
	if next != nil && next.Globalnet {
		s.noteGlobalnet()
	}
	for _, key := range s.slicesOf.change(old, next) {
		s.touch(key)
	}
}

func (s *Store) namespaceChanged(changed model.Key, _, _ *namespace) {
	if s.namespaces.phase == model.Unsynced {
		// The first list ends with a change of phase, which marks every import anyway.
		return
	}
	for name := range s.importsIn[changed.Name] {
		s.touch(model.Key{Namespace: changed.Name, Name: name})
	}
}

func (s *Store) touch(key model.Key) {
	for subscription := range s.subscriptions {
		subscription.mark(key)
	}
}

func (s *Store) touchAll() {
	for key := range s.imports.items {
		s.touch(key)
	}
}

// table is one kind of object in a store. It is a kube.Store.
type table[M any] struct {
	store   *Store
	items   kube.Items[M]
	phase   model.Phase
	equal   func(a, b *M) bool
	changed func(key model.Key, old, next *M)
}

func newTable[M any](store *Store, equal func(a, b *M) bool, changed func(key model.Key, old, next *M)) table[M] {
	return table[M]{store: store, items: map[model.Key]*M{}, equal: equal, changed: changed}
}

func (t *table[M]) Put(key model.Key, item *M) {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	t.put(key, item)
}

func (t *table[M]) Replace(all map[model.Key]*M) {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	t.replace(all, model.Live)
}

// replace sets the whole content, unless the table already has data of a more trusted phase.
func (t *table[M]) replace(all map[model.Key]*M, phase model.Phase) {
	if phase < t.phase {
		return
	}
	for key := range t.items {
		if all[key] == nil {
			t.put(key, nil)
		}
	}
	t.putAll(all)
	t.advance(phase)
}

func (t *table[M]) putAll(items map[model.Key]*M) {
	for key, item := range items {
		t.put(key, item)
	}
}

func (t *table[M]) advance(phase model.Phase) {
	if t.phase == phase {
		return
	}
	t.phase = phase
	t.store.touchAll()
	for subscription := range t.store.subscriptions {
		subscription.changed.Raise()
	}
}

func (t *table[M]) put(key model.Key, item *M) {
	old := t.items[key]
	if old == item || (old != nil && item != nil && t.equal(old, item)) {
		return
	}
	t.items.Put(key, item)
	t.changed(key, old, item)
}
