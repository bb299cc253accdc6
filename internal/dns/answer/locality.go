package answer

import (
	"net/netip"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/model"
)

// Locator finds the node and zone of a client. The node is "" if the address is no known pod's or node's.
type Locator interface {
	Locate(addr netip.Addr) (node, zone string)
}

// distance ranks an endpoint for a client. Only the nearest rank that has endpoints is answered.
type distance uint8

const (
	sameNode distance = iota
	sameZone
	sameCluster
	anywhere
	forbidden
)

// client is where a query came from, and what the service asks for.
type client struct {
	node, zone string
	traffic    model.Traffic
}

func (c client) distanceTo(address cache.Address) distance {
	// Node names repeat across clusters. A zone's name means the same in all, as the controller qualifies those of another region.
	onNode := address.Local && address.Place.Node() == c.node
	switch {
	case onNode && (c.traffic.NodeOnly || c.traffic.PrefersNode()):
		return sameNode
	case c.traffic.NodeOnly:
		return forbidden
	case c.zone != "" && address.Place.Zone() == c.zone:
		return sameZone
	case address.Local:
		return sameCluster
	}
	return anywhere
}

func (c client) distanceToHost(host *cache.Node) distance {
	best := forbidden
	for _, addrs := range host.Addrs {
		for _, address := range addrs {
			best = min(best, c.distanceTo(address))
		}
	}
	return best
}

// DependsOnClient reports whether `locality` may narrow the name's answers.
func (n *Name) DependsOnClient() bool {
	service := n.Service
	return service != nil && service.Headless && (service.Traffic.NodeOnly || service.Traffic.PrefersZone())
}

func (r *reply) mayNarrow() bool { return r.Clients != nil && r.name.DependsOnClient() }

// locate finds the query's client. It reports false if the answer should not be narrowed, or the client is unknown.
func (r *reply) locate() (client, bool) {
	if !r.mayNarrow() {
		return client{}, false
	}
	node, zone := r.Clients.Locate(r.query.Client)
	return client{node, zone, r.name.Service.Traffic}, node != ""
}

// nearest returns those of a headless service's addresses that the client should use.
func (r *reply) nearest(addrs []cache.Address) []cache.Address {
	client, known := r.locate()
	if !known || len(addrs) == 0 {
		return addrs
	}
	best, count := forbidden, 0
	for _, address := range addrs {
		d := client.distanceTo(address)
		if d < best {
			best, count = d, 1
		} else if d == best {
			count++
		}
	}
	if best == forbidden {
		r.explain(NoLocalEndpoints)
		return nil
	}
	if count == len(addrs) {
		return addrs
	}
	near := make([]cache.Address, 0, count)
	for _, address := range addrs {
		if client.distanceTo(address) == best {
			near = append(near, address)
		}
	}
	return near
}

// nearestHosts returns a test for the SRV targets that the client should use, or nil if it should use all.
func (r *reply) nearestHosts() func(*cache.Node) bool {
	client, known := r.locate()
	// A query that names a cluster wants that cluster's endpoints, however far away they are.
	if !known || r.name.Node.Cluster != "" {
		return nil
	}
	best, hasHosts := forbidden, false
	for host := range r.name.Service.HostsOf(r.name.Node) {
		best = min(best, client.distanceToHost(host))
		hasHosts = true
	}
	if hasHosts && best == forbidden {
		r.explain(NoLocalEndpoints)
	}
	return func(host *cache.Node) bool { return best != forbidden && client.distanceToHost(host) == best }
}
