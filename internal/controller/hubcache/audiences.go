package hubcache

import (
	"cmp"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
)

// A hub that is restored from a backup can bring back an export with a wider export-to. A cluster that the later one left out
// has no import in which to remember that. So the archive keeps the later export until its member has published a new inventory.

// noteReplaced keeps a restricted export that the hub has lost or has replaced with an earlier version. The caller holds the mutex.
func (a *archive) noteReplaced(old, next *Record) {
	if old == nil || old.ID.IsSlice || !old.ID.Restricted || (next != nil && next.Stamp >= old.Stamp) {
		return
	}
	lost := recordsIn(a.lostAudiences, old.Member())
	earlier := lost.records[old.ID]
	if (earlier == nil && lost.packedSize < a.packedLimit()/4) || (earlier != nil && earlier.Stamp < old.Stamp) {
		lost.remove(old.ID)
		lost.add(&Record{Packed: old.Packed})
	}
}

// forgetAudiences drops the kept exports that are older than a confirmed inventory, since the hub is then current again.
func (a *archive) forgetAudiences(inventory *ConfirmedInventory) {
	a.mu.Lock()
	defer a.mu.Unlock()
	lost := cmp.Or(a.lostAudiences[inventory.lease.ID], &memberRecords{})
	for id, record := range lost.records {
		if inventory.lease.Departed || (inventory.covers(record.Service) && inventory.lease.Inventory.Stamp > record.Stamp) {
			lost.remove(id)
		}
	}
}

// LaterAudience returns the export-to of a version of a member's export that is later than the stamp, if the hub has lost that version.
// Otherwise it returns nil.
func (c *Cache) LaterAudience(member string, service model.Key, after hub.Stamp) model.Audience {
	c.archive.mu.Lock()
	var later *Record
	if lost := c.archive.lostAudiences[member]; lost != nil && len(lost.records) > 0 {
		later = lost.records[hub.NewExport(member, service, &hub.Export{}).Restrict().ObjectID()]
	}
	c.archive.mu.Unlock()
	if later == nil || later.Stamp <= after {
		return nil
	}
	return cmp.Or(c.archive.packer.Unpack(&later.Packed).Export, &hub.Export{}).To
}
