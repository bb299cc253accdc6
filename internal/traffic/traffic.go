// Package traffic decides which clusters get a service's traffic, and why. DNS answers, derived Services, the controller and the
// commands all go by its result. It is pure, so they all reach the same decision from the same import and slices.
package traffic

import (
	"cmp"
	"iter"
	"slices"

	"github.com/clusterset/clusterset/internal/model"
)

// Decision says which of a service's slices get its traffic in one importing cluster.
//
// It is made separately for each port and address family, in four steps:
//
//  1. Reach: of the clusters whose exports the Importer does not ignore, take those that have the port and a ready endpoint.
//  2. Health: keep those in the best class that any of them is in. A weight of 0 counts as a drain.
//  3. Order: keep the first tier, and add the next ones while there are too few ready endpoints.
//     Within a tier, the clusters whose endpoints may be stale come after the others.
//  4. Weight: if any of those has a weight above 0, keep those that have.
//
// A cluster is left out only in favour of another, so no port and no family loses its last endpoint.
// Manual failover is the exception: it first leaves out all but one tier, and takes the four steps within that.
type Decision struct {
	service  model.Service
	importer string
	tiers    []model.Tier
	// primaryTier is the index of the only tier that may get traffic if failover is manual.
	primaryTier int
	// serviceIPs is true if the clusters' own Service IPs stand in for a clusterset IP.
	serviceIPs bool
	// cuts is nil if all slices rank the same, so that all get traffic.
	cuts map[route]cut

	// pinned is the cluster whose own address the decision is for, or "". See For.
	pinned string
	// pinnedRoutes has the routes on which the pinned cluster gets traffic.
	pinnedRoutes map[route]bool
}

// route is one port in one address family. Without a port it is the whole family, which is what an A or AAAA answer leads to.
type route struct {
	family         model.Family
	port, protocol string
}

func routeTo(family model.Family, port model.Port) route {
	return route{family, port.Name, port.Protocol}
}

// routesOf yields the routes that a slice is on.
func routesOf(slice *model.Slice) iter.Seq[route] {
	return func(yield func(route) bool) {
		if !yield(route{family: slice.Family}) {
			return
		}
		for _, port := range slice.Ports {
			if !yield(routeTo(slice.Family, port)) {
				return
			}
		}
	}
}

// healthClass ranks a cluster by whether its pods answer, and by whether it is drained. Lower is better.
type healthClass int

const (
	classAnswering healthClass = iota
	classDrained
	classUnreachable
	classSilent
	classDrainedAndDown
)

// classOf does not count stale endpoints against a cluster whose pods answer, since only the pods' health may override a user's order.
func classOf(state model.MemberState) healthClass {
	switch {
	case state.Is(model.MemberDrained) && state.IsDown():
		return classDrainedAndDown
	case state.Is(model.MemberSilent):
		return classSilent
	case state.Is(model.MemberUnreachable):
		return classUnreachable
	case state.Is(model.MemberDrained):
		return classDrained
	}
	return classAnswering
}

// rank has a field for each step. Lower is better, and an earlier step outweighs a later one.
type rank struct {
	portsLost   int
	health      healthClass
	tier, stale int
	weightless  bool
}

func (r rank) compareOrder(other rank) int {
	return cmp.Or(cmp.Compare(r.tier, other.tier), cmp.Compare(r.stale, other.stale))
}

func (r rank) compareHealth(other rank) int {
	return cmp.Or(cmp.Compare(r.portsLost, other.portsLost), cmp.Compare(r.health, other.health))
}

// cut is the worst rank that still gets a route's traffic.
type cut = rank

// candidate is a slice with a ready endpoint.
type candidate struct {
	rank
	// ready counts the slice's ready endpoints, but no further than min-ready.
	ready int
	// behindFrontend is the slice's cluster if ready counts all the pods behind that cluster's load balancer or node ports.
	behindFrontend string
}

// Decide makes the decision for the clients in the cluster importer, which is "" if its ID is not known.
func Decide(service model.Service, importer string) Decision {
	imp := service.Import
	d := Decision{service: service, importer: importer, tiers: imp.Traffic.Tiers(), serviceIPs: service.AnswersWithServiceIPs()}
	if d.serviceIPs && len(d.tiers) == 0 {
		d.tiers = []model.Tier{{Key: model.ClusterProperty}}
	}
	if imp.Traffic.Manual {
		d.primaryTier = d.firstTierNotDrained()
	}
	if len(d.tiers)+len(imp.Members)+len(imp.LostFamily)+len(imp.Weights) == 0 && !slices.ContainsFunc(service.Slices, d.lostItsPorts) {
		return d
	}
	minReady := 1
	if len(d.tiers) > 0 {
		minReady = max(1, int(imp.Traffic.MinReady))
	}
	candidates := map[route][]candidate{}
	for _, slice := range service.Slices {
		own := candidate{rank: d.rankOf(slice), ready: d.countReady(slice, minReady)}
		if own.ready == 0 || (d.serviceIPs && !slice.ServiceIPs) || d.manualReason(slice) != Chosen {
			continue
		}
		if pods := imp.Frontends[slice.Cluster].Pods; pods > 0 {
			own.ready, own.behindFrontend = pods, slice.Cluster
		}
		for r := range routesOf(slice) {
			// All of a cluster's frontends lead to the same pods, which count once.
			if own.behindFrontend == "" || !slices.Contains(candidates[r], own) {
				candidates[r] = append(candidates[r], own)
			}
		}
	}
	d.cuts = make(map[route]cut, len(candidates))
	for r, onRoute := range candidates {
		d.cuts[r] = cutAmong(onRoute, minReady)
	}
	return d
}

// cutAmong applies the steps Health, Order and Weight to one route's candidates, and returns the worst rank that is kept.
func cutAmong(candidates []candidate, minReady int) cut {
	best := slices.MinFunc(candidates, func(a, b candidate) int { return a.compareHealth(b.rank) })
	healthy := slices.DeleteFunc(candidates, func(c candidate) bool { return c.compareHealth(best.rank) > 0 })
	slices.SortFunc(healthy, func(a, b candidate) int { return a.compareOrder(b.rank) })
	worst := cut{portsLost: best.portsLost, health: best.health, weightless: true}
	ready := 0
	for _, c := range healthy {
		if ready >= minReady && c.compareOrder(worst) > 0 {
			break
		}
		ready += c.ready
		worst.tier, worst.stale = c.tier, c.stale
		worst.weightless = worst.weightless && c.weightless
	}
	return worst
}

func (d Decision) rankOf(slice *model.Slice) rank {
	state := d.service.Import.StateOf(slice)
	r := rank{health: classOf(state), tier: d.tierOf(slice.Cluster), weightless: d.service.Import.Weights.Of(slice.Cluster) == 0}
	if d.lostItsPorts(slice) {
		r.portsLost = 1
	}
	if r.weightless {
		r.health = classOf(state | model.MemberDrained)
	}
	if state.Is(model.MemberDisconnected) {
		r.stale = 1
	}
	return r
}

// tierOf returns the index of the first tier that a cluster is in. All other clusters come after the last.
func (d Decision) tierOf(cluster string) int {
	for i, tier := range d.tiers {
		if d.isIn(tier, cluster) {
			return i
		}
	}
	return len(d.tiers)
}

func (d Decision) isIn(tier model.Tier, cluster string) bool {
	properties := d.service.Import.Properties
	wanted := cmp.Or(tier.Value, properties.Of(d.importer, tier.Key))
	return wanted != "" && properties.Of(cluster, tier.Key) == wanted
}

func (d Decision) lostItsPorts(slice *model.Slice) bool {
	return slice.PortsLost && len(d.service.Import.Ports) > 0
}

func (d Decision) hasReady(slice *model.Slice) bool { return d.countReady(slice, 1) > 0 }

// countReady counts a slice's ready endpoints, and stops at the limit.
func (d Decision) countReady(slice *model.Slice, limit int) (count int) {
	for i := 0; i < len(slice.Endpoints) && count < limit; i++ {
		if !slice.Endpoints[i].Secondary && d.service.Ready(slice, slice.Endpoints[i]) {
			count++
		}
	}
	return count
}

// judge says whether a slice gets a route's traffic, and why.
// A slice that ranks well enough is chosen even if nothing in it is ready, because its pods may still be serving while they terminate.
func (d Decision) judge(slice *model.Slice, r route) Reason {
	reason := d.manualReason(slice)
	if worst, contested := d.cuts[r]; contested && reason == Chosen {
		reason = d.compare(slice, worst)
	}
	switch {
	case reason != Chosen && d.service.Import.Traffic.NodeOnly && slice.In(d.importer):
		return OwnNodes
	case reason == Chosen && d.pinnedRoutes[r] && slice.Cluster != d.pinned:
		return NotPreferred
	}
	return reason
}

func (d Decision) compare(slice *model.Slice, worst cut) Reason {
	own, state := d.rankOf(slice), d.service.Import.StateOf(slice)
	switch {
	case own.compareHealth(worst) < 0:
		return Chosen
	case own.portsLost > worst.portsLost:
		return NoPort
	case own.health > worst.health && state.Is(model.MemberDrained):
		return Drained
	case classOf(state) > worst.health:
		return Unhealthy
	case own.health > worst.health:
		return ZeroWeight
	case own.tier > worst.tier:
		return NotPreferred
	case own.compareOrder(worst) > 0:
		return Unhealthy
	case own.weightless && !worst.weightless:
		return ZeroWeight
	}
	return Chosen
}

// LeftOut reports whether the slice gives way to other clusters' on every one of its ports.
func (d Decision) LeftOut(slice *model.Slice) bool {
	givesWay := func(r route) bool {
		reason := d.judge(slice, r)
		return !reason.Serves() && reason != NoPort
	}
	if len(slice.Ports) == 0 {
		return givesWay(route{family: slice.Family})
	}
	return !slices.ContainsFunc(slice.Ports, func(port model.Port) bool { return !givesWay(routeTo(slice.Family, port)) })
}

// MayLinger reports whether a slice that is left out may go on serving for a while, as a terminating pod does.
// That takes a cluster that answers. It is never so with manual failover, as proxies fall back to terminating endpoints.
func (d Decision) MayLinger(slice *model.Slice) bool {
	return !d.service.Import.StateOf(slice).IsDown() && !d.service.Import.Traffic.Manual
}

// InAnswers reports whether the slice's addresses are among those that DNS gives for the service's own name.
func (d Decision) InAnswers(slice *model.Slice) bool {
	fromSlices := d.service.Import.Headless || (d.serviceIPs && slice.ServiceIPs)
	return fromSlices && d.judge(slice, route{family: slice.Family}).Serves()
}

// Ports returns the ports for which the slice gets traffic. The result must not be changed.
func (d Decision) Ports(slice *model.Slice) []model.Port {
	if len(d.cuts) == 0 && !d.service.Import.Traffic.Manual {
		return slice.Ports
	}
	return slices.DeleteFunc(slices.Clone(slice.Ports), func(port model.Port) bool {
		return !d.judge(slice, routeTo(slice.Family, port)).Serves()
	})
}
