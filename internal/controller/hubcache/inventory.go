package hubcache

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
)

// confirmPause gathers a burst of changes into one comparison.
const confirmPause = 50 * time.Millisecond

// ConfirmedInventory is a member's inventory, with the hub objects that matched it. It says exactly what the member
// exported at its stamp, whatever has happened to the hub since. A nil ConfirmedInventory withdraws nothing.
type ConfirmedInventory struct {
	lease   *hub.MemberLease
	summary *summary
}

// InventoryOf returns the member's latest confirmed inventory, or nil.
func (c *Cache) InventoryOf(member string) *ConfirmedInventory {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.confirmed[member]
}

// Withdraws reports whether the member has said, later than the stamp, that it does not export the service.
func (i *ConfirmedInventory) Withdraws(service model.Key, since hub.Stamp) bool {
	if !i.covers(service) {
		return false
	}
	export := hub.NewExport(i.lease.ID, service, &hub.Export{})
	return i.lacks(export.ObjectID(), since) && i.lacks(export.Restrict().ObjectID(), since)
}

// Removes reports whether the member has said, later than it wrote the object, that it has no such object.
func (i *ConfirmedInventory) Removes(object *Record) bool {
	return i.covers(object.Service) && i.lacks(object.ID, object.Stamp)
}

func (i *ConfirmedInventory) lacks(id hub.ObjectID, since hub.Stamp) bool {
	_, listed := i.stampOf(id)
	return !listed && i.lease.Inventory.Stamp > since
}

func (i *ConfirmedInventory) stampOf(id hub.ObjectID) (_ hub.Stamp, listed bool) {
	n, found := slices.BinarySearchFunc(i.summary.stamps, id, func(entry stampedID, id hub.ObjectID) int { return entry.id.Compare(id) })
	if !found || (id.Restricted && !i.lease.Inventory.HasRestricted()) {
		return 0, false
	}
	return i.summary.stamps[n].stamp, true
}

// TrueAsOf returns the latest time at which the object is known to have been the member's current version.
func (i *ConfirmedInventory) TrueAsOf(object *Record) hub.Stamp {
	if !i.covers(object.Service) {
		return object.Stamp
	}
	stamp, _ := i.stampOf(object.ID)
	if stamp != object.Stamp {
		return object.Stamp
	}
	return max(stamp, i.lease.Inventory.Stamp)
}

// predates reports whether a Lease has a later inventory than this one. After a departure, any new Lease counts as later,
// since a cluster that joins under the same ID has a clock of its own.
func (i *ConfirmedInventory) predates(lease *hub.MemberLease) bool {
	return i.lease.Inventory.Stamp < lease.Inventory.Stamp || (i.lease.Departed && i.lease.UID != lease.UID)
}

func (i *ConfirmedInventory) covers(service model.Key) bool {
	return i != nil && !slices.Contains(i.lease.Inventory.Unsettled, service)
}

// confirmInventories compares each new inventory with the objects, until they match or a later one comes.
func (c *Cache) confirmInventories(ctx context.Context) {
	for c.confirmDue.Await(ctx) && run.Sleep(ctx, confirmPause) {
		c.mu.Lock()
		changed := c.toConfirm
		c.toConfirm = map[string]bool{}
		c.mu.Unlock()
		for member := range changed {
			if c.OwnObjects.Err() != nil {
				c.queueConfirmation(member)
			} else if c.confirm(member) {
				c.InventoryConfirmed.Notify()
			}
		}
	}
}

func (c *Cache) confirm(member string) bool {
	lease := c.LeaseOf(member)
	if member == c.ClusterID || lease == nil || lease.Inventory == nil {
		return false
	}
	earlier := c.InventoryOf(member)
	if earlier != nil && !earlier.predates(lease) {
		return false
	}
	summary := c.archive.summaryOf(member)
	if summary == nil || !lease.Inventory.Matches(summary.seen) {
		return false
	}
	confirmed := &ConfirmedInventory{lease, summary}
	c.mu.Lock()
	c.confirmed[member] = confirmed
	c.mu.Unlock()
	c.archive.forgetAudiences(confirmed)
	return true
}

// summary describes all of a member's objects at one moment, for comparing with its inventory. It is never changed.
type summary struct {
	seen *hub.Inventory
	// stamps is in order of ID.
	stamps []stampedID
}

type stampedID struct {
	id    hub.ObjectID
	stamp hub.Stamp
}

// summaryOf returns nil if some of the member's objects were discarded, since their absence would look like a withdrawal.
func (a *archive) summaryOf(member string) *summary {
	a.mu.Lock()
	defer a.mu.Unlock()
	held := cmp.Or(a.current.members[member], &memberRecords{})
	if held.discarded > 0 {
		return nil
	}
	if held.summary == nil {
		held.summary = held.summarise()
	}
	return held.summary
}

func (s *memberRecords) summarise() *summary {
	headers := func(yield func(*hub.Object) bool) {
		var header hub.Object
		for _, record := range s.records {
			if header = record.Header(); !yield(&header) {
				return
			}
		}
	}
	stamps := make([]stampedID, 0, len(s.records))
	for id, record := range s.records {
		stamps = append(stamps, stampedID{id, record.Stamp})
	}
	slices.SortFunc(stamps, func(a, b stampedID) int { return a.id.Compare(b.id) })
	return &summary{seen: hub.InventoryOf(headers, 0), stamps: stamps}
}
