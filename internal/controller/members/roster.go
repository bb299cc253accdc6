package members

import (
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
)

// Roster is the members and their states, as one member sees them.
//
// Silence is measured on a clock that runs only between two of this member's own renewals, as its watch brings them back.
// Each proves that the hub takes writes and that the watch has come that far. So the clock stands still while the hub
// is down or read-only, and while this member is partitioned or paused. No other machine's clock is compared with it.
type Roster struct {
	self    string
	timeout time.Duration
	changed func(member string)

	mu         sync.Mutex
	clock      time.Duration
	lastRun    time.Time // when the clock last advanced
	entries    map[string]*entry
	drainsHere map[hub.Subject]hub.Drain
}

type entry struct {
	hub.Standing
	heard  time.Duration // on the roster's clock
	renews bool          // it has been seen to, on this hub
	moved  bool          // its Lease says so

	handedOver bool // handedOver is true once another replica has told of it.
	backdated  bool // backdated is true while heard comes from the age of its Lease, and not from a renewal that was seen.
}

// hasLapsed spares a member that uses another hub. One that answers probes, and has had no Lease here, may well do so.
func (e *entry) hasLapsed(now, timeout time.Duration) bool {
	yetToMove := e.Renewed.IsZero() && e.Reach == model.Reachable
	return now-e.heard >= timeout && !e.Elsewhere && !yetToMove
}

// NewRoster returns a roster that knows no other member. changed hears of each whose state has changed.
func NewRoster(self string, timeout time.Duration, changed func(member string)) *Roster {
	return &Roster{self: self, timeout: timeout, changed: changed, entries: map[string]*entry{self: {}}}
}

// State returns a member's state. One that is new to the roster is live, and its time starts now.
func (r *Roster) State(member string) model.MemberState {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.entryOf(member).State()
}

// Standings returns every member's standing. Only a silent one's has the time of its last renewal, so that they do not change at rest.
func (r *Roster) Standings() map[string]hub.Standing {
	r.mu.Lock()
	defer r.mu.Unlock()
	standings := map[string]hub.Standing{}
	for member, e := range r.entries {
		standing := e.Standing
		if !standing.Silent {
			standing.Renewed = time.Time{}
		}
		standings[member] = standing
	}
	return standings
}

// Overdue reports whether one more renewal of this member's would show another to be silent.
func (r *Roster) Overdue() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for member, e := range r.entries {
		if member != r.self && !e.Silent && e.hasLapsed(r.now(), r.timeout) {
			return true
		}
	}
	return false
}

// now returns the clock, plus the time since it last advanced. A gap of over two renewal intervals is an outage, and is not added.
func (r *Roster) now() time.Duration {
	gap := time.Since(r.lastRun)
	if gap > 2*renewalInterval(r.timeout) {
		return r.clock
	}
	return r.clock + gap
}

func (r *Roster) entryOf(member string) *entry {
	if r.entries[member] == nil {
		r.entries[member] = &entry{Standing: hub.Standing{DrainedHere: r.drainsHere[hub.Subject(member)].Drained}, heard: r.now()}
	}
	return r.entries[member]
}

// update makes a change, and then tells of the members whose states it has changed.
func (r *Roster) update(change func()) {
	r.mu.Lock()
	before := map[string]model.MemberState{}
	for member, e := range r.entries {
		before[member] = e.State()
	}
	change()
	var changed []string
	for member, e := range r.entries {
		if e.State() != before[member] {
			changed = append(changed, member)
		}
	}
	r.mu.Unlock()
	for _, member := range changed {
		r.changed(member)
	}
}

// observeLease takes a Lease from the watch. cacheCurrent says whether the other watches are current too.
func (r *Roster) observeLease(lease *hub.MemberLease, cacheCurrent bool) {
	r.update(func() {
		if lease.Departed {
			delete(r.entries, lease.ID)
			return
		}
		e := r.entryOf(lease.ID)
		if lease.Renewed.Equal(e.Renewed) {
			return
		}
		// A time that goes back revives no member: it may come from a restored hub. If its clock was set back, its next renewal will.
		e.Silent = e.Silent && lease.Renewed.Before(e.Renewed)
		// One sighting is not enough, as a hub that was made from the other's backup has every Lease.
		e.renews = !e.Renewed.IsZero() && !lease.Moved
		e.moved = lease.Moved && lease.ID != r.self
		e.Elsewhere = e.moved || (e.Elsewhere && !e.renews)
		e.Renewed = lease.Renewed
		e.heard, e.backdated = r.now(), false
		if lease.ID == r.self && cacheCurrent {
			r.advance()
		}
	})
}

// backdate starts a member's silence at the age of its Lease, unless this cluster has watched the member before.
// What the cluster has seen itself is better: a Lease is also old if only the hub has been down.
func (r *Roster) backdate(member string, age time.Duration) {
	r.update(func() {
		if e := r.entryOf(member); !e.handedOver {
			e.heard, e.backdated = r.now()-age, true
			e.Silent = e.hasLapsed(r.now(), r.timeout)
		}
	})
}

func (r *Roster) advance() {
	r.clock = r.now()
	r.lastRun = time.Now()
	for member, e := range r.entries {
		if member != r.self && e.hasLapsed(r.clock, r.timeout) {
			e.Silent = true
		}
	}
}

func (r *Roster) observeDrain(mark *hub.DrainMark) {
	r.update(func() {
		e := r.entryOf(mark.Subject.Member())
		e.Drain = e.Drain.Latest(mark.Drain)
	})
}

func (r *Roster) observeReach(member string, reach model.Reach) {
	r.update(func() { r.entryOf(member).Reach = reach })
}

func (r *Roster) observeDrainsHere(drains map[hub.Subject]hub.Drain) {
	r.update(func() {
		r.drainsHere = drains
		for member, e := range r.entries {
			e.DrainedHere = drains[hub.Subject(member)].Drained
		}
	})
}

// adopt takes what another replica has seen on the hub. It keeps its own timers, and any renewal or drain that it knows to be later.
func (r *Roster) adopt(standings map[string]hub.Standing) {
	r.update(func() {
		for member, standing := range standings {
			e := r.entryOf(member)
			if e.backdated {
				e.heard, e.backdated = r.now(), false
			}
			e.handedOver = true
			e.Drain = e.Drain.Latest(standing.Drain)
			e.Elsewhere = e.moved || (standing.Elsewhere && !e.renews)
			// A silent member's time is no news, even if it is later: the leader's may be from a restored hub.
			renewedSince := !e.Silent && e.Renewed.After(standing.Renewed)
			e.Silent = standing.Silent && !renewedSince
			if e.Silent {
				e.Renewed = standing.Renewed
			}
		}
	})
}

// await takes a member that is not silent to be on another hub, until it renews on this one.
func (r *Roster) await(member string) {
	r.update(func() {
		e := r.entryOf(member)
		e.renews = false
		e.Elsewhere = !e.Silent
	})
}

// forget drops a member's standing. This member's own starts afresh.
func (r *Roster) forget(member string) {
	r.update(func() {
		delete(r.entries, member)
		r.entryOf(r.self)
	})
}
