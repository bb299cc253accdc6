package cache

import (
	"fmt"
	"slices"

	"github.com/clusterset/clusterset/internal/model"
)

// part is an EndpointSlice, with everything else that decides which records its endpoints give. Equal parts give equal records.
type part struct {
	slice *model.Slice
	// count is how many of the slice's endpoints are within the service's limit.
	count int

	local bool
	// allReady is true if unready endpoints count as ready.
	allReady bool
	// inRoot is true if the addresses are answered for the service's own name.
	inRoot bool
	// clusterName is true if the addresses are answered for <cluster>.<service>.
	clusterName bool
	// hosts is true if each endpoint has a name of its own.
	hosts bool
	// podNames is true if each endpoint is also answered under its pod's name.
	podNames bool
	// ports is the set of ports in the SRV records that point at the endpoints' names.
	ports portSet
}

// parts returns the service's slices as parts, and records what was unusable in them.
func (b *builder) parts() []part {
	s := b.service
	usable := s.State != Unusable
	parts := make([]part, len(b.source.Slices))
	var sets lastSet
	left := model.MaxEndpoints
	for i, slice := range b.source.Slices {
		for _, drop := range slice.Dropped {
			b.drop(drop.Reason, fmt.Sprintf("part of EndpointSlice %s: %s", model.Quote(slice.Name), drop.Detail), drop.Count)
		}
		p := part{
			slice:    slice,
			count:    min(len(slice.Endpoints), max(left, 0)),
			local:    slice.In(b.options.ClusterID),
			allReady: b.source.Ready(slice, model.Endpoint{}),
			inRoot:   usable && b.decision.InAnswers(slice),
			// The traffic decision does not apply here, since a client that asks for a cluster by name wants that cluster.
			clusterName: usable && b.namesCluster(slice.Cluster) && len(b.frontends[slice.Cluster].Addrs) == 0,
		}
		if usable && s.Headless {
			// Endpoints keep their names even when their cluster gets no traffic, as their peers may need them.
			p.hosts = true
			p.podNames = slice.ServiceIPs || b.options.ClusterNames
			p.ports = sets.of(b.decision.Ports(slice))
			if p.clusterName {
				p.ports ^= clusterSetOf(slice.Cluster, slice.Ports)
			}
		}
		parts[i] = p
		left -= len(slice.Endpoints)
	}
	if left < 0 {
		b.drop(model.DropLimit, fmt.Sprintf("an endpoint past the limit of %d per service", model.MaxEndpoints), -left)
	}
	return parts
}

// lastSet remembers the hash of the previous slice's ports. Nearly every slice has the same ports, and need not be hashed again.
type lastSet struct {
	ports []model.Port
	set   portSet
}

func (last *lastSet) of(ports []model.Port) portSet {
	if last.set == 0 || !slices.Equal(ports, last.ports) {
		*last = lastSet{ports, setOf(ports)}
	}
	return last.set
}

func (p *part) endpoints() []model.Endpoint { return p.slice.Endpoints[:p.count] }

func (p *part) ready(e *model.Endpoint) bool { return e.Ready || p.allReady }

// cluster returns the labels that follow an endpoint's own in its name, or "".
func (p *part) cluster() string {
	if model.IsClusterID(p.slice.Cluster) {
		return p.slice.Cluster
	}
	return ""
}

func hostName(label, cluster string) string {
	if cluster == "" {
		return label
	}
	return label + "." + cluster
}
