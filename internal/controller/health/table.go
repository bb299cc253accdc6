package health

import (
	"cmp"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
)

// table has the facts behind each member's state.
//
// It measures silence on a clock that runs only between two of this member's own renewals, as the watch brings them back.
// Each renewal proves that the hub takes writes and that the watch is current. So the clock stands still while the hub
// is down or read-only, and while this member is partitioned or paused.
type table struct {
	self    string
	timeout time.Duration
	changed func(member string)

	mu         sync.Mutex
	clock      time.Duration
	advancedAt time.Time
	entries    map[string]*entry
	drainsHere map[hub.DrainScope]hub.Drain
}

type entry struct {
	hub.Health
	// heardAt is the time on the table's clock at which the member's latest renewal was seen.
	heardAt time.Duration
	// isRenewing is true once the member has been seen to renew its Lease on this hub.
	isRenewing bool
	// hasMoved is true while the member's Lease says that it has left for another hub.
	hasMoved bool

	// handedOver is true once the member has appeared in a state that another replica saved.
	handedOver bool
	// backdated is true while heardAt comes from the age of the Lease, and not from a renewal that was seen.
	backdated bool
}

// hasLapsed reports whether a member has been silent for too long. It is false for one that uses another hub.
// A member that answers probes and has never had a Lease here is taken to use another hub.
func (e *entry) hasLapsed(now, timeout time.Duration) bool {
	yetToMove := e.Renewed.IsZero() && e.Reach == model.Reachable
	return now-e.heardAt >= timeout && !e.Elsewhere && !yetToMove
}

// newTable returns a table that knows no other member. It calls changed for each member whose state changes.
func newTable(self string, timeout time.Duration, changed func(member string)) *table {
	return &table{self: self, timeout: timeout, changed: changed, entries: map[string]*entry{self: {}}}
}

// state returns a member's state. Asking about an unknown member adds it to the table, and starts its timeout.
func (t *table) state(member string) model.MemberState {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.entryOf(member).State()
}

// find returns a member's facts, and does not add an unknown member.
func (t *table) find(member string) (_ hub.Health, isKnown bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return cmp.Or(t.entries[member], &entry{}).Health, t.entries[member] != nil
}

// all returns every member's facts. Only a silent member's have the time of its last renewal, so that nothing changes at rest.
func (t *table) all() map[string]hub.Health {
	t.mu.Lock()
	defer t.mu.Unlock()
	healthByID := map[string]hub.Health{}
	for member, e := range t.entries {
		memberHealth := e.Health
		if !memberHealth.Silent {
			memberHealth.Renewed = time.Time{}
		}
		healthByID[member] = memberHealth
	}
	return healthByID
}

func (t *table) someoneIsOverdue() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for member, e := range t.entries {
		if member != t.self && !e.Silent && e.hasLapsed(t.now(), t.timeout) {
			return true
		}
	}
	return false
}

// now returns the clock, plus the time since it last advanced. A gap of over two renewal intervals is an outage, and is not added.
func (t *table) now() time.Duration {
	gap := time.Since(t.advancedAt)
	if gap > 2*hub.RenewalInterval(t.timeout) {
		return t.clock
	}
	return t.clock + gap
}

func (t *table) entryOf(member string) *entry {
	if t.entries[member] == nil {
		t.entries[member] = &entry{Health: hub.Health{DrainedHere: t.drainsHere[hub.DrainScope(member)].Drained}, heardAt: t.now()}
	}
	return t.entries[member]
}

// outcome is all of a member's facts that its imports depend on.
type outcome struct {
	state        model.MemberState
	drainedOnHub bool
}

func (e *entry) outcome() outcome { return outcome{e.State(), e.Drain.Drained} }

// update makes a change under the mutex, and then calls changed for each member whose outcome differs.
func (t *table) update(change func()) {
	t.mu.Lock()
	before := map[string]outcome{}
	for member, e := range t.entries {
		before[member] = e.outcome()
	}
	change()
	var changed []string
	for member, e := range t.entries {
		if e.outcome() != before[member] {
			changed = append(changed, member)
		}
	}
	t.mu.Unlock()
	for _, member := range changed {
		t.changed(member)
	}
}

// observeLease takes a Lease from the watch. cacheCurrent says whether the other watches are current too.
func (t *table) observeLease(lease *hub.MemberLease, cacheCurrent bool) {
	t.update(func() {
		if lease.Departed {
			delete(t.entries, lease.ID)
			return
		}
		e := t.entryOf(lease.ID)
		if lease.Renewed.Equal(e.Renewed) {
			return
		}
		// An earlier renewTime revives no member, as it may come from a restored hub. If a clock was set back, the next renewal revives it.
		e.Silent = e.Silent && lease.Renewed.Before(e.Renewed)
		// Seeing a Lease once proves nothing, since a new hub that was restored from the old hub's backup has every Lease.
		e.isRenewing = !e.Renewed.IsZero() && !lease.Moved
		e.hasMoved = lease.Moved && lease.ID != t.self
		e.Elsewhere = e.hasMoved || (e.Elsewhere && !e.isRenewing)
		e.Renewed = lease.Renewed
		e.heardAt, e.backdated = t.now(), false
		if lease.ID == t.self && cacheCurrent {
			t.advance()
		}
	})
}

// backdate starts a member's silence at the age of its Lease, unless this cluster has watched the member before.
// What the cluster has seen itself is better: a Lease is also old if only the hub has been down.
func (t *table) backdate(member string, age time.Duration) {
	t.update(func() {
		if e := t.entryOf(member); !e.handedOver {
			e.heardAt, e.backdated = t.now()-age, true
			e.Silent = e.hasLapsed(t.now(), t.timeout)
		}
	})
}

func (t *table) advance() {
	t.clock = t.now()
	t.advancedAt = time.Now()
	for member, e := range t.entries {
		if member != t.self && e.hasLapsed(t.clock, t.timeout) {
			e.Silent = true
		}
	}
}

func (t *table) observeDrain(mark *hub.DrainMark) {
	t.update(func() {
		e := t.entryOf(mark.Scope.Member())
		e.Drain = e.Drain.Latest(mark.Drain)
	})
}

func (t *table) observeReach(member string, reach model.Reachability) {
	t.update(func() { t.entryOf(member).Reach = reach })
}

func (t *table) observeDrainsHere(drains map[hub.DrainScope]hub.Drain) {
	t.update(func() {
		t.drainsHere = drains
		for member, e := range t.entries {
			e.DrainedHere = drains[hub.DrainScope(member)].Drained
		}
	})
}

// adopt takes what another replica has seen on the hub. The table keeps its own timers, and any later renewal or drain that it has seen.
func (t *table) adopt(healthByID map[string]hub.Health) {
	t.update(func() {
		for member, memberHealth := range healthByID {
			e := t.entryOf(member)
			if e.backdated {
				e.heardAt, e.backdated = t.now(), false
			}
			e.handedOver = true
			e.Drain = e.Drain.Latest(memberHealth.Drain)
			e.Elsewhere = e.hasMoved || (memberHealth.Elsewhere && !e.isRenewing)
			// A renewTime that is later than the saved one revives the member only if this replica does not itself find the member silent. The
			// saved time may come from a restored hub, so a later time need not be a new renewal.
			renewedSince := !e.Silent && e.Renewed.After(memberHealth.Renewed)
			e.Silent = memberHealth.Silent && !renewedSince
			if e.Silent {
				e.Renewed = memberHealth.Renewed
			}
		}
	})
}

// markElsewhere assumes that a member which is not silent uses another hub. That ends when its Lease on this hub is seen to be renewed.
func (t *table) markElsewhere(member string) {
	t.update(func() {
		e := t.entryOf(member)
		e.isRenewing = false
		e.Elsewhere = !e.Silent
	})
}

// forget drops a member's entry. This member's own entry is reset instead.
func (t *table) forget(member string) {
	t.update(func() {
		delete(t.entries, member)
		t.entryOf(t.self)
	})
}
