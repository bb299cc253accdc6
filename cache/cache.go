// Package cache turns the model into an immutable snapshot of the zone.
//
// A reader takes one atomic load and no lock. One goroutine applies changes, and copies only the path to the services that they touch.
// A service's records depend only on its import and slices, and never on the order in which those arrived.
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
	// ClusterID is this cluster's ID, or "" if that is not known.
	ClusterID string
	// ClusterNames gives each source cluster's endpoints the name <cluster>.<service>.
	ClusterNames bool
	// Reverse makes the snapshot index its addresses for PTR queries.
	Reverse bool
	// ZoneBytes is the length of the longest zone with its final dot, which names must leave room for.
	ZoneBytes int
}

// Cache publishes snapshots. Any goroutine may Load; only one may Apply.
type Cache struct {
	options Options
	// draft is the next snapshot. Whatever has not changed is common to it and the published ones.
	draft   Snapshot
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

// SetClusterID changes Options.ClusterID. The next call of Apply must be given every service.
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
		if previous != nil && next != nil {
			next.lookups = previous.lookups
		}
		c.replace(key, previous, next)
	}
	if changed {
		c.draft.Phase = phase
		c.draft.Serial = max(c.draft.Serial, uint32(now.Unix())) //nolint:gosec // Serials wrap by design.
		c.publish()
	}
}

// rebuild builds a service's new version. It returns nil if the service is hidden or has no import.
func (c *Cache) rebuild(key model.Key, source model.Service) *Service {
	previous := c.large[key]
	// The shards are put back only after the build, so that a panic cannot leave them half updated.
	delete(c.large, key)
	if source.Import == nil || source.Hidden {
		return nil
	}
	service, shards := build(source.AsAnswered(c.options.ClusterID), c.options, previous)
	if shards.large() {
		c.large[key] = shards
	}
	return service
}

// replace swaps one service in the draft, and updates the totals and the PTR index. previous or next is nil if the service is new or gone.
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
