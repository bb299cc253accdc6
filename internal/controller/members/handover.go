package members

import (
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/clusterstate"
)

// Save implements reconcile.Handover. The gist lacks the figures, which change all the time.
func (h *Heartbeat) Save() (state, gist string) {
	handover := clusterstate.State{
		ClusterID:     h.hubCache.self,
		Hub:           h.hubCache.Client.Place(),
		Account:       h.knownAccount(),
		Instance:      h.identity.writer(),
		Fault:         h.State().Fault,
		Rival:         h.identity.knownRival(),
		Members:       h.hubCache.Roster.Standings(),
		Probing:       h.hubCache.Prober.IsOn(),
		Probes:        h.hubCache.Prober.Records(),
		AppliedHere:   h.board.applied(),
		ServiceDrains: h.hubCache.serviceDrains.orders(),
		Excess:        h.cluster.Excess(),
	}
	state = handover.String()
	for member, record := range handover.Probes {
		handover.Probes[member] = record.WithoutFigures()
	}
	handover.Excess = nil
	return state, handover.String()
}

// Load implements reconcile.Handover.
func (h *Heartbeat) Load(saved string, resigned bool) {
	left := clusterstate.ParseState(saved)
	standings := left.Members
	if standings == nil {
		return
	}
	if left.ClusterID != h.hubCache.self { // The cluster has been given an ID of its own.
		left.Rival = nil
	}
	h.identity.adopt(left, resigned)
	h.setAccount(left.Account)
	c := h.hubCache
	c.Roster.adopt(standingsOn(left, c.Client))
	c.serviceDrains.forget(func(subject hub.Subject, _ hub.Drain) bool {
		_, kept := left.ServiceDrains[subject]
		return !kept && c.markOf(subject) == nil && left.AppliedHere != nil
	})
	for subject, drain := range left.ServiceDrains {
		c.serviceDrains.observe(subject, drain)
	}
	for member, record := range left.Probes {
		if member != c.self {
			c.Prober.Adopt(member, record)
		}
	}
	// The leader may have seen a member depart while this replica could not, or the other way round.
	for member := range c.Roster.Standings() {
		_, known := standings[member]
		if c.LeaseOf(member).Departure() != 0 || (!known && !c.knows(member) && member != c.self) {
			c.forget(member)
		}
	}
}

// forgetFormerMembers keeps the roster, and so the handover, from growing for ever. Once no import has a member's export, it drops
// that member if it has departed, if it is silent and the hub has nothing of it, or if this cluster has itself left the hub.
func (h *Heartbeat) forgetFormerMembers() {
	c := h.hubCache
	standings := c.Roster.Standings()
	for member, standing := range standings {
		lost := c.Err() == nil && standing.Silent && !standing.Drain.Drained && !c.knows(member)
		gone := lost || c.ShutOut() || c.LeaseOf(member).Departure() != 0
		if member != c.self && gone && !h.cluster.Imports(member) {
			c.forget(member)
		}
	}
	c.serviceDrains.forget(func(subject hub.Subject, drain hub.Drain) bool {
		_, isMember := standings[subject.Member()]
		ended := !drain.Drained || !isMember
		return (c.ShutOut() && len(standings) == 1) || (ended && c.Err() == nil && c.markOf(subject) == nil)
	})
	if c.ShutOut() && len(standings) == 1 && standings[c.self].Drain.Stamp != 0 {
		c.Roster.forget(c.self)
	}
}

func (c *HubCache) knows(member string) bool {
	return c.LeaseOf(member) != nil || len(c.Drains.ByIndex(marksByMember, member)) > 0 || c.archive.has(member)
}

func (c *HubCache) forget(member string) {
	c.Prober.Forget(member)
	c.Roster.forget(member)
	c.serviceDrains.forget(func(subject hub.Subject, _ hub.Drain) bool { return subject.Member() == member })
}
