package members

import (
	"context"
	"slices"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
)

// Word is a member's inventory, with the objects that it was found to describe. A nil Word says nothing.
// It stays true of its own moment, whatever happens to the hub afterwards.
type Word struct {
	lease  *hub.Member
	stamps map[string]hub.Stamp // by object name
}

// WordOf returns the member's latest word, or nil.
func (v *View) WordOf(member string) *Word {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.confirmed[member]
}

// Withdraws reports whether the member has said, later than the stamp, that it does not export the service.
func (w *Word) Withdraws(service model.Key, since hub.Stamp) bool {
	return w.covers(service) && w.lacks(hub.ExportName(w.lease.ID, service), since)
}

// Removes reports whether the member has said, later than it wrote the object, that it has no such object.
func (w *Word) Removes(object *hub.Object) bool {
	return w.covers(object.Service) && w.lacks(object.Name(), object.Stamp)
}

func (w *Word) lacks(name string, since hub.Stamp) bool {
	_, listed := w.stamps[name]
	return !listed && w.lease.Inventory.Stamp > since
}

// TrueAsOf returns the latest time at which the member is known to have stood by the object.
func (w *Word) TrueAsOf(object *hub.Object) hub.Stamp {
	if w.covers(object.Service) && w.stamps[object.Name()] == object.Stamp {
		return max(object.Stamp, w.lease.Inventory.Stamp)
	}
	return object.Stamp
}

// predates compares no stamps across a departure, since a cluster that joins anew under the ID has a clock of its own.
func (w *Word) predates(lease *hub.Member) bool {
	return w.lease.Inventory.Stamp < lease.Inventory.Stamp || (w.lease.Departed && w.lease.UID != lease.UID)
}

func (w *Word) covers(service model.Key) bool {
	return w != nil && !slices.Contains(w.lease.Inventory.Unsettled, service)
}

// confirmInventories compares each new inventory with the objects, until they match or a later one comes.
func (v *View) confirmInventories(ctx context.Context) {
	for run.Sleep(ctx, confirmEvery) {
		v.mu.Lock()
		changed := v.changed
		v.changed = map[string]bool{}
		v.mu.Unlock()
		for member := range changed {
			if v.Objects.Err() != nil {
				v.markChanged(member)
			} else if v.confirm(member) {
				v.handlers.Confirmed(member)
			}
		}
	}
}

func (v *View) confirm(member string) bool {
	lease := v.LeaseOf(member)
	if lease == nil || lease.Inventory == nil {
		return false
	}
	earlier := v.WordOf(member)
	if earlier != nil && !earlier.predates(lease) {
		return false
	}
	objects := v.OfMember(member)
	if !lease.Inventory.Describes(objects) {
		return false
	}
	word := &Word{lease: lease, stamps: make(map[string]hub.Stamp, len(objects))}
	for _, object := range objects {
		word.stamps[object.Name()] = object.Stamp
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.confirmed[member] = word
	return true
}
