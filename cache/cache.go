// Package cache turns the model into an immutable snapshot of the zone.
// A reader takes one atomic load; a change copies only the path to the services it touches.
package cache

import (
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/utils/third_party/forked/golang/btree"
)

// degree keeps the reverse tree shallow, and the nodes that a change copies small.
const degree = 16

// Options are the settings that shape a snapshot.
type Options struct {
	ClusterID    string // this cluster, or ""
	ClusterNames bool   // give each source cluster's endpoints a name
	Reverse      bool   // index addresses for PTR queries
	ZoneBytes    int    // length of the longest zone with its final dot, which names must leave room for
}

// Cache publishes snapshots. Any goroutine may Load; only one may Apply.
type Cache struct {
	options Options
	draft   Snapshot // shares all that is unchanged with the published snapshots
	large   map[model.Key]*shards
	current atomic.Pointer[Snapshot]
}

// New returns a cache whose snapshot is empty and unsynced.
func New(options Options) *Cache {
	c := &Cache{options: options, large: map[model.Key]*shards{}, draft: Snapshot{pointers: btree.New(degree, pointer.before)}}
	c.publish()
	return c
}

// Load returns the current snapshot.
func (c *Cache) Load() *Snapshot { return c.current.Load() }

// SetClusterID changes that option. The next Apply must be given every service.
func (c *Cache) SetClusterID(id string) {
	if id != c.options.ClusterID {
		c.options.ClusterID = id
		clear(c.large)
	}
}

// Apply rebuilds the changed services and publishes the result as one snapshot.
// A service that is hidden or has no import is removed. The serial moves only if an answer may have.
func (c *Cache) Apply(phase model.Phase, changes map[model.Key]model.Service, now time.Time) {
	changed := phase != c.draft.Phase
	for key, source := range changes {
		next := c.rebuild(key, source)
		previous := c.draft.Service(key)
		if previous.equal(next) {
			continue
		}
		changed = true
		c.replace(key, previous, next)
	}
	if changed {
		c.draft.Phase = phase
		c.draft.Serial = max(c.draft.Serial, uint32(now.Unix())) //nolint:gosec // serials wrap by design
		c.publish()
	}
}

// rebuild returns nil for a service that is not to be answered.
func (c *Cache) rebuild(key model.Key, source model.Service) *Service {
	previous := c.large[key]
	delete(c.large, key) // so that a panic leaves none half updated
	if source.Import == nil || source.Hidden {
		return nil
	}
	service, shards := build(source.AsAnswered(c.options.ClusterID), c.options, previous)
	if shards.large() {
		c.large[key] = shards
	}
	return service
}

// replace takes nil for a service that is absent.
func (c *Cache) replace(key model.Key, previous, next *Service) {
	draft := &c.draft
	draft.services = draft.services.with(key, next)
	if previous.Exists() != next.Exists() {
		step := 1
		if previous.Exists() {
			step = -1
		}
		draft.namespaces = draft.namespaces.with(key.Namespace, draft.namespaces.get(key.Namespace)+step)
	}
	if previous != nil {
		draft.Totals.add(previous, -1)
	}
	if next != nil {
		draft.Totals.add(next, 1)
	}
	if !c.options.Reverse {
		return
	}
	for _, gone := range previous.pointersNotIn(next) {
		draft.pointers.Delete(gone)
	}
	for _, added := range next.pointersNotIn(previous) {
		draft.pointers.ReplaceOrInsert(added)
	}
}

func (c *Cache) publish() {
	snapshot := c.draft
	snapshot.pointers = c.draft.pointers.Clone()
	c.current.Store(&snapshot)
}
