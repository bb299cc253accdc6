// Package cache turns the model into an immutable snapshot of the zone.
// A reader takes one atomic load; a change copies only the path to the services it touches.
package cache

import (
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/utils/third_party/forked/golang/btree"
)

// degree keeps the trees shallow, and the nodes that a change copies small.
const degree = 16

// Options are the settings that shape a snapshot.
type Options struct {
	ClusterID string // this cluster, or ""
	Reverse   bool   // index addresses for PTR queries
	ZoneBytes int    // length of the longest zone with its final dot, which names must leave room for
}

// Cache publishes snapshots. Any goroutine may Load; only one may Apply.
type Cache struct {
	options Options
	draft   Snapshot // shares unchanged tree nodes with the published snapshots
	current atomic.Pointer[Snapshot]
}

// New returns a cache whose snapshot is empty and unsynced.
func New(options Options) *Cache {
	c := &Cache{options: options, draft: Snapshot{
		services: btree.New(degree, func(a, b keyedService) bool { return a.key.Compare(b.key) < 0 }),
		pointers: btree.New(degree, pointer.before),
	}}
	c.publish()
	return c
}

// Load returns the current snapshot.
func (c *Cache) Load() *Snapshot { return c.current.Load() }

// Apply rebuilds the changed services and publishes the result as one snapshot.
// A service that is hidden or has no import is removed. The serial moves only if an answer may have.
func (c *Cache) Apply(phase model.Phase, changes map[model.Key]model.Service, now time.Time) {
	changed := phase != c.draft.Phase
	for key, source := range changes {
		var next *Service
		if source.Import != nil && !source.Hidden {
			next = build(source, c.options)
		}
		previous := c.draft.Service(key)
		if previous.equal(next) {
			continue
		}
		changed = true
		c.remove(previous)
		c.insert(next)
	}
	if changed {
		c.draft.Phase = phase
		c.draft.Serial = max(c.draft.Serial, uint32(now.Unix())) //nolint:gosec // serials wrap by design
		c.publish()
	}
}

func (c *Cache) insert(service *Service) {
	if service == nil {
		return
	}
	c.draft.services.ReplaceOrInsert(keyedService{service.Key, service})
	for i := range service.pointers {
		c.draft.pointers.ReplaceOrInsert(service.pointer(i))
	}
	c.draft.Totals.add(service, 1)
}

func (c *Cache) remove(service *Service) {
	if service == nil {
		return
	}
	c.draft.services.Delete(keyedService{key: service.Key})
	for i := range service.pointers {
		c.draft.pointers.Delete(service.pointer(i))
	}
	c.draft.Totals.add(service, -1)
}

func (c *Cache) publish() {
	snapshot := c.draft
	snapshot.services, snapshot.pointers = c.draft.services.Clone(), c.draft.pointers.Clone()
	c.current.Store(&snapshot)
}
