package health

import (
	"slices"

	"github.com/clusterset/clusterset/internal/controller/importcache"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/kube"

	"k8s.io/utils/ptr"
)

// Describe returns the part of the cluster state that says how the members are.
func (m *Members) Describe() clusterstate.State {
	return clusterstate.State{
		Stamp:             m.Stamp(),
		ClusterID:         m.self,
		Hub:               m.hub.Client.Place(),
		Account:           ptr.Deref(m.account.Load(), ""),
		Members:           m.All(),
		Probing:           m.Prober.IsOn(),
		Probes:            m.Prober.Records(),
		ServiceDrains:     m.ServiceDrains(),
		ServiceDrainsHere: m.serviceDrains.fromHere(),
	}
}

// Adopt takes over what another replica has found out while it led.
func (m *Members) Adopt(state clusterstate.State) {
	m.account.Store(&state.Account)
	m.advanceStamp(func(own hub.Stamp) hub.Stamp { return max(own, state.Stamp) })
	m.table.adopt(asSeenFrom(m.hub.Client, state))
	m.serviceDrains.forget(func(scope hub.DrainScope, _ hub.Drain) bool {
		_, kept := state.ServiceDrains[scope]
		return !kept && m.hub.MarkOf(scope) == nil
	})
	for scope, drain := range state.ServiceDrains {
		m.serviceDrains.observe(scope, drain)
	}
	for member, probe := range state.Probes {
		if member != m.self {
			m.Prober.Adopt(member, probe)
		}
	}
	// The leader may have seen a member depart while this replica could not, or the other way round.
	for member := range m.All() {
		_, known := state.Members[member]
		if m.hub.HasDeparted(member) || (!known && !m.hub.Knows(member) && member != m.self) {
			m.forget(member)
		}
	}
}

// forgetFormerMembers keeps the cluster state from growing for ever. A member is forgotten once no import needs it, in three
// cases. It has departed. Or it is silent and not drained, and a hub that answers has nothing of it. Or the hub refuses this cluster's
// credential, as it does after `leave`; this cluster's own drain then goes too, once no other member remains.
func (m *Members) forgetFormerMembers() {
	healthByID := m.All()
	for member, memberHealth := range healthByID {
		lost := m.hub.Err() == nil && memberHealth.Silent && !memberHealth.Drain.Drained && !m.hub.Knows(member)
		gone := lost || m.hub.ShutOut() || m.hub.HasDeparted(member)
		// A manual order needs the drain of a primary that has no export, for as long as that is a member.
		needs := func(imp *kube.ServiceImport) bool {
			return !m.hub.HasDeparted(member) || slices.Contains(importcache.MembersOf(imp), member)
		}
		if member != m.self && gone && !slices.ContainsFunc(m.imports.Showing(member), needs) {
			m.forget(member)
		}
	}
	isAlone := m.hub.ShutOut() && len(healthByID) == 1
	m.serviceDrains.forget(func(scope hub.DrainScope, drain hub.Drain) bool {
		_, isMember := healthByID[scope.Member()]
		ended := !drain.Drained || !isMember
		return isAlone || (ended && m.hub.Err() == nil && m.hub.MarkOf(scope) == nil)
	})
	if isAlone && healthByID[m.self].Drain.Stamp != 0 {
		m.table.forget(m.self)
	}
}

func (m *Members) forget(member string) {
	m.Prober.Forget(member)
	m.table.forget(member)
	m.serviceDrains.forget(func(scope hub.DrainScope, _ hub.Drain) bool { return scope.Member() == member })
}
