package export

import (
	"slices"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
)

// clock gives stamps that are later than any that the member is known to have used.
type clock struct {
	mu     sync.Mutex
	latest hub.Stamp
}

func (c *clock) next() hub.Stamp {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.latest = max(c.latest+1, hub.Stamp(time.Now().UnixMicro()))
	return c.latest
}

func (c *clock) observe(stamp hub.Stamp) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.latest = max(c.latest, stamp)
}

// Inventory describes the member's objects on the hub. It returns nil while too many services have yet to be published as they are.
// Its stamp is taken before the objects are read, so an object that it misses has a later stamp.
func (e *Exporter) Inventory(previous *hub.Inventory) *hub.Inventory {
	if previous != nil {
		e.clock.observe(previous.Stamp)
	}
	stamp := e.clock.next()
	objects := e.local.Hub.OwnObjects.List()
	inventory := hub.InventoryOf(slices.Values(objects), stamp)
	described := make(map[string]*hub.Object, len(objects))
	for _, object := range objects {
		described[object.Name()] = object
	}
	isMissing := func(object *hub.Object) bool { return !object.HasSameContent(described[object.Name()]) }
	for _, key := range e.local.Exports.Keys() {
		offer, _ := e.local.Offer(key)
		if offer != nil && (isMissing(offer.Export) || slices.ContainsFunc(offer.Slices, isMissing)) {
			inventory.Unsettled = append(inventory.Unsettled, key)
		}
	}
	if len(inventory.Unsettled) > hub.MaxUnsettled {
		return nil
	}
	slices.SortFunc(inventory.Unsettled, model.Key.Compare)
	return inventory
}
