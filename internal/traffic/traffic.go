// Package traffic decides which clusters get a service's traffic, and why. It is pure.
// DNS answers, derived Services, the controller and the commands all go by its result.
package traffic

import (
	"cmp"
	"slices"

	"github.com/clusterset/clusterset/internal/model"
)

// Decision says which of a service's slices get its traffic in one importing cluster.
//
// It is made apart for each port and address family, in three steps:
//
//  1. Reach: take the clusters that have the port and a ready endpoint.
//  2. Health: keep those in the best state that any of them has.
//  3. Order: keep the importer alone, if it is among them and the service prefers it.
//
// A cluster is left out only in favour of another, so no port and no family loses its last endpoint.
type Decision struct {
	service     model.Service
	importer    string
	preferLocal bool
	serviceIPs  bool           // the clusters' own Service IPs stand in for a clusterset IP
	best        map[route]rank // among the ready slices; nil if all slices rank the same
}

// route is one port in one address family. Without a port it is the whole family, which is what an A or AAAA answer leads to.
type route struct {
	family         model.Family
	port, protocol string
}

func routeTo(family model.Family, port model.Port) route {
	return route{family, port.Name, port.Protocol}
}

// healthClasses puts a drained cluster before a silent one, since it is known to be up.
var healthClasses = map[model.MemberState]int{
	model.MemberLive:         0,
	model.MemberDisconnected: 1,
	model.MemberDrained:      2,
	model.MemberSilent:       3,
	model.MemberUnreachable:  3,
}

// rank has a field for each step. Lower is better, and an earlier step outweighs a later one.
type rank struct{ reach, health, order int }

func (r rank) compare(other rank) int {
	return cmp.Or(cmp.Compare(r.reach, other.reach), cmp.Compare(r.health, other.health), cmp.Compare(r.order, other.order))
}

// Decide makes the decision for the clients in the cluster importer, which is "" if its ID is not known.
func Decide(service model.Service, importer string) Decision {
	d := Decision{service: service, importer: importer, serviceIPs: service.AnswersWithServiceIPs()}
	d.preferLocal = d.serviceIPs || service.Import.Traffic.PreferLocal
	if !d.preferLocal && len(service.Import.Members) == 0 && !slices.ContainsFunc(service.Slices, d.lostItsPorts) {
		return d
	}
	d.best = map[route]rank{}
	for _, slice := range service.Slices {
		if !d.hasReady(slice) || (d.serviceIPs && !slice.ServiceIPs) {
			continue
		}
		own := d.rankOf(slice)
		d.offer(route{family: slice.Family}, own)
		for _, port := range slice.Ports {
			d.offer(routeTo(slice.Family, port), own)
		}
	}
	return d
}

func (d Decision) offer(r route, offered rank) {
	best, known := d.best[r]
	if !known || offered.compare(best) < 0 {
		d.best[r] = offered
	}
}

func (d Decision) rankOf(slice *model.Slice) rank {
	r := rank{health: healthClasses[d.service.Import.Members.State(slice.Cluster)]}
	if d.lostItsPorts(slice) {
		r.reach = 1
	}
	if d.preferLocal && !slice.In(d.importer) {
		r.order = 1
	}
	return r
}

func (d Decision) lostItsPorts(slice *model.Slice) bool {
	return slice.PortsLost && len(d.service.Import.Ports) > 0
}

func (d Decision) hasReady(slice *model.Slice) bool {
	return slices.ContainsFunc(slice.Endpoints, func(endpoint model.Endpoint) bool { return d.service.Ready(slice, endpoint) })
}

// judge compares a slice with the best on a route. It keeps one that is as good but not ready, whose pods may still be terminating.
func (d Decision) judge(slice *model.Slice, r route) Reason {
	best, contested := d.best[r]
	if !contested {
		return Chosen
	}
	own := d.rankOf(slice)
	switch {
	case own.compare(best) <= 0:
		return Chosen
	case d.service.Import.Traffic.NodeOnly && slice.In(d.importer):
		return OwnNodes
	case own.reach > best.reach:
		return NoPort
	case own.health > best.health:
		return Unhealthy
	}
	return NotPreferred
}

// LeftOut reports whether the slice gives way to other clusters' on every one of its ports.
func (d Decision) LeftOut(slice *model.Slice) bool {
	givesWay := func(r route) bool {
		reason := d.judge(slice, r)
		return reason == Unhealthy || reason == NotPreferred
	}
	if len(slice.Ports) == 0 {
		return givesWay(route{family: slice.Family})
	}
	return !slices.ContainsFunc(slice.Ports, func(port model.Port) bool { return !givesWay(routeTo(slice.Family, port)) })
}

// InAnswers reports whether the slice's addresses are among those that DNS gives for the service's own name.
func (d Decision) InAnswers(slice *model.Slice) bool {
	fromSlices := d.service.Import.Headless || (d.serviceIPs && slice.ServiceIPs)
	return fromSlices && d.judge(slice, route{family: slice.Family}).Serves()
}

// Ports returns those of the slice's ports that it gets traffic for. The result must not be changed.
func (d Decision) Ports(slice *model.Slice) []model.Port {
	if len(d.best) == 0 {
		return slice.Ports
	}
	return slices.DeleteFunc(slices.Clone(slice.Ports), func(port model.Port) bool {
		return !d.judge(slice, routeTo(slice.Family, port)).Serves()
	})
}
