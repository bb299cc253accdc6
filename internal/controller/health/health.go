// Package health decides the state of each member as this cluster sees it. A silent member has stopped renewing its Lease on the hub. A
// disconnected one has stopped too, but still answers probes. An unreachable one has stopped answering probes. An operator has taken the
// traffic away from a drained one, and any other is live. The package also knows which members match a service's preference tiers.
//
// It is the only owner of that decision. It combines the members' Leases and the drain marks on the hub, the probes, and the drains that
// hold only here. An outage of the hub changes no member's state, and a hub that is emptied or restored neither starts nor ends a drain.
// No clock is ever compared with another member's. It writes nothing: controller/state publishes what it has decided.
package health

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/internal/controller/hubcache"
	"github.com/clusterset/clusterset/internal/controller/importcache"
	"github.com/clusterset/clusterset/internal/controller/probes"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
)

const (
	// tidyEvery is how often the leader looks for a rebuilt hub, for members that it can forget, and for other pods to probe.
	tidyEvery = 2 * time.Second
	// hubClockTimeout bounds the request for the hub's time, which holds up the first imports.
	hubClockTimeout = 4 * time.Second
)

// Members is the health of all the members that this cluster knows, itself included.
type Members struct {
	// Timeout is how long another member may go without renewing its Lease before it counts as silent.
	Timeout time.Duration
	Prober  *probes.Prober

	// StateChanged is told the ID of each member whose state has changed.
	StateChanged run.Handlers[string]
	// ServiceDrainChanged is told of a service when some member's export of it is drained or undrained.
	ServiceDrainChanged run.Handlers[model.Key]

	self          string
	hub           *hubcache.Cache
	imports       *importcache.Cache
	table         *table
	serviceDrains *serviceDrains
	// account is the UID that this member's account on the hub had when a leader last watched the hub.
	account atomic.Pointer[string]
	stampMu sync.Mutex
	stamp   hub.Stamp
	// slicesChanged is true if the imported slices have changed since the prober last chose its pods from them.
	slicesChanged atomic.Bool
}

// New returns the health of a clusterset in which only this member is known so far.
func New(hubCache *hubcache.Cache, imports *importcache.Cache, timeout time.Duration, probing probes.Options) *Members {
	m := &Members{Timeout: timeout, self: hubCache.ClusterID, hub: hubCache, imports: imports}
	m.StateChanged.Add(func(string) { m.advanceStamp(nextStamp) })
	m.ServiceDrainChanged.Add(func(model.Key) { m.advanceStamp(nextStamp) })
	m.table = newTable(m.self, timeout, m.StateChanged.Notify)
	m.serviceDrains = newServiceDrains(m.ServiceDrainChanged.Notify)
	probing.MemberTimeout = timeout
	m.Prober = probes.NewProber(probing, m.table.observeReach)
	hubCache.LeaseStored.Add(m.observeLease)
	hubCache.DrainStored.Add(m.observeDrain)
	hubCache.LeasesListed.Add(m.backdate)
	imports.SliceChanged.Add(func(importcache.SliceChange) { m.slicesChanged.Store(true) })
	return m
}

// Run probes and tidies up for as long as this replica leads, until ctx ends. working also requires that the cluster's caches are current.
func (m *Members) Run(ctx context.Context, leading, working func() bool) {
	run.Together(ctx, func(ctx context.Context) { m.Prober.Run(ctx, leading) }, func(ctx context.Context) {
		for run.Sleep(ctx, tidyEvery) {
			if working() {
				m.noticeRebuiltHub()
				m.forgetFormerMembers()
			}
			if working() && m.slicesChanged.Swap(false) {
				m.Prober.Sample(m.imports.Slices.List())
			}
		}
	})
}

// Stamp returns a number that grows after each change of a state. The states that are read after it are at least that recent.
func (m *Members) Stamp() hub.Stamp {
	m.stampMu.Lock()
	defer m.stampMu.Unlock()
	return m.stamp
}

func (m *Members) advanceStamp(next func(hub.Stamp) hub.Stamp) {
	m.stampMu.Lock()
	defer m.stampMu.Unlock()
	m.stamp = next(m.stamp)
}

// nextStamp goes by the clock, so that stamps go on growing even if the cluster state has been lost.
func nextStamp(last hub.Stamp) hub.Stamp { return max(last+1, hub.Stamp(time.Now().UnixMicro())) }

// StateOf returns a member's state. A member that has departed counts as silent. Asking about an unknown member starts its timeout.
func (m *Members) StateOf(member string) model.MemberState {
	if member != m.self && m.hub.HasDeparted(member) {
		return model.MemberSilent
	}
	return m.table.state(member)
}

// StateFor returns a member's state for one service, which may have been drained by itself.
func (m *Members) StateFor(member string, service model.Key) model.MemberState {
	state := m.StateOf(member)
	if m.serviceDrains.isDrained(member, service) {
		return state | model.MemberDrained
	}
	return state
}

// Knows reports whether a member has a state yet.
func (m *Members) Knows(member string) bool {
	_, isKnown := m.table.find(member)
	return isKnown
}

// StatesFor returns the present states of the members that an import shows.
// The import's own annotation is the last thing that a failover writes, so it may be seconds behind.
func (m *Members) StatesFor(imp *kube.ServiceImport) model.Members {
	states := model.ParseMembers(imp.Annotations[marks.Members])
	for _, member := range slices.AppendSeq(importcache.StatesShownBy(imp), maps.Keys(states)) {
		if m.Knows(member) {
			states = states.With(member, m.StateFor(member, kube.KeyOf(imp)))
		}
	}
	return states
}

// IsDrainedOnHub reports whether a member's export of a service is drained for every member, and not only for this one.
func (m *Members) IsDrainedOnHub(member string, service model.Key) bool {
	memberHealth, _ := m.table.find(member)
	return memberHealth.Drain.Drained || m.serviceDrains.isDrainedOnHub(member, service)
}

// All returns the facts behind every member's state.
func (m *Members) All() map[string]hub.Health { return m.table.all() }

// ServiceDrains returns the latest drain or undrain of each single service that has come from the hub.
func (m *Members) ServiceDrains() map[hub.DrainScope]hub.Drain { return m.serviceDrains.fromHub() }

// Orders lists the latest drains and undrains, whether they came from the hub or were given here.
func (m *Members) Orders() []clusterstate.Order {
	state := clusterstate.State{Members: m.All(), ServiceDrains: m.ServiceDrains()}
	return clusterstate.Orders(state.HubOrders(), m.serviceDrains.allHere())
}

// DrainHere returns the latest drain or undrain that holds only in this cluster.
func (m *Members) DrainHere(scope hub.DrainScope) hub.Drain { return m.serviceDrains.allHere()[scope] }

// SomeoneIsOverdue reports whether this member's next renewal will show another member to be silent.
func (m *Members) SomeoneIsOverdue() bool { return m.table.someoneIsOverdue() }

// SetDrainsHere replaces the drains that hold only in this cluster.
func (m *Members) SetDrainsHere(drains map[hub.DrainScope]hub.Drain) {
	m.table.observeDrainsHere(drains)
	m.serviceDrains.observeHere(drains)
}

func (m *Members) observeLease(lease *hub.MemberLease) {
	switch {
	case lease.ID == m.self:
	case lease.Departed:
		m.Prober.Forget(lease.ID)
	default:
		m.Prober.Publish(lease.ID, lease.Probes)
	}
	m.table.observeLease(lease, m.hub.Err() == nil)
	// A member that returns after an uninstall is still bound by the drain marks that outlasted it.
	if !lease.Departed {
		for _, mark := range m.hub.MarksOf(lease.ID) {
			m.observeDrain(mark)
		}
	}
}

func (m *Members) observeDrain(mark *hub.DrainMark) {
	if _, isService := mark.Scope.Service(); isService {
		m.serviceDrains.observe(mark.Scope, mark.Drain)
	} else {
		m.table.observeDrain(mark)
	}
}

// backdate starts each member's silence at the age of its Lease by the hub's clock, or now if the hub does not tell the time.
// It runs before anything is imported, so that a new importer sends no traffic to a member that died long ago.
func (m *Members) backdate(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, hubClockTimeout)
	defer cancel()
	now, err := m.hub.Client.Now(ctx)
	if err != nil {
		return
	}
	leases := m.hub.Leases.List()
	for _, lease := range leases {
		isElsewhere := slices.ContainsFunc(leases, func(other *hub.MemberLease) bool { return slices.Contains(other.Elsewhere, lease.ID) })
		if lease.ID != m.self && !lease.Departed && !lease.Renewal.At.IsZero() && !isElsewhere {
			m.table.backdate(lease.ID, max(0, now.Sub(lease.Renewal.At)))
		}
	}
}
