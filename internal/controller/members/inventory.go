package members

import (
	"context"
	"slices"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
)

// ConfirmedInventory is a member's inventory, with the hub objects that matched it. It says exactly what the member
// exported at its stamp, whatever has happened to the hub since. A nil one says nothing.
type ConfirmedInventory struct {
	lease  *hub.MemberLease
	stamps map[string]hub.Stamp // by object name
}

// InventoryOf returns the member's latest confirmed inventory, or nil.
func (c *HubCache) InventoryOf(member string) *ConfirmedInventory {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.confirmed[member]
}

// Withdraws reports whether the member has said, later than the stamp, that it does not export the service.
func (i *ConfirmedInventory) Withdraws(service model.Key, since hub.Stamp) bool {
	if !i.covers(service) {
		return false
	}
	names := hub.ExportNames(i.lease.ID, service)
	return i.lacks(names[0], since) && i.lacks(names[1], since)
}

// Removes reports whether the member has said, later than it wrote the object, that it has no such object.
func (i *ConfirmedInventory) Removes(object *hub.Object) bool {
	return i.covers(object.Service) && i.lacks(object.Name(), object.Stamp)
}

func (i *ConfirmedInventory) lacks(name string, since hub.Stamp) bool {
	_, listed := i.stamps[name]
	return !listed && i.lease.Inventory.Stamp > since
}

// TrueAsOf returns the latest time at which the member is known to have stood by the object.
func (i *ConfirmedInventory) TrueAsOf(object *hub.Object) hub.Stamp {
	if i.covers(object.Service) && i.stamps[object.Name()] == object.Stamp {
		return max(object.Stamp, i.lease.Inventory.Stamp)
	}
	return object.Stamp
}

// predates reports whether the Lease has a later inventory. After a departure any new Lease does, whatever its stamp,
// since a cluster that joins anew under the ID has a clock of its own.
func (i *ConfirmedInventory) predates(lease *hub.MemberLease) bool {
	return i.lease.Inventory.Stamp < lease.Inventory.Stamp || (i.lease.Departed && i.lease.UID != lease.UID)
}

func (i *ConfirmedInventory) covers(service model.Key) bool {
	return i != nil && !slices.Contains(i.lease.Inventory.Unsettled, service)
}

// confirmInventories compares each new inventory with the objects, until they match or a later one comes.
func (c *HubCache) confirmInventories(ctx context.Context) {
	for run.Sleep(ctx, confirmEvery) {
		c.mu.Lock()
		changed := c.changed
		c.changed = map[string]bool{}
		c.mu.Unlock()
		for member := range changed {
			if c.Objects.Err() != nil {
				c.markChanged(member)
			} else if c.confirm(member) {
				c.listener.InventoryConfirmed()
			}
		}
	}
}

func (c *HubCache) confirm(member string) bool {
	lease := c.LeaseOf(member)
	if lease == nil || lease.Inventory == nil {
		return false
	}
	earlier := c.InventoryOf(member)
	if earlier != nil && !earlier.predates(lease) {
		return false
	}
	objects := c.OfMember(member)
	if !lease.Inventory.Describes(objects) {
		return false
	}
	confirmed := &ConfirmedInventory{lease: lease, stamps: make(map[string]hub.Stamp, len(objects))}
	for _, object := range objects {
		if lease.Inventory.Covers(object) {
			confirmed.stamps[object.Name()] = object.Stamp
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.confirmed[member] = confirmed
	return true
}
