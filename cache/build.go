package cache

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/intern"
	"github.com/clusterset/clusterset/internal/traffic"
)

// maxName is the length of the longest DNS name in text form, with its final dot.
const maxName = 254

// builder makes one version of one service.
type builder struct {
	options  Options
	source   model.Service
	decision traffic.Decision
	service  *Service
	// room is how many bytes DNS leaves for the labels to the left of the service's name, dots included.
	room int
	// children collects the names that do not belong to an endpoint, such as those of ports and clusters.
	children nodeSet
	// frontends is set only with the cluster_names option.
	frontends model.Frontends
	sets      map[portSet]bool
	tooLong   []model.Drop
}

// build returns the service, and the shards that it was put together from.
// Given the shards of the service's previous version, it rebuilds only those that have changed.
func build(source model.Service, options Options, previous *shards) (*Service, *shards) {
	b := newBuilder(source, options)
	parts := b.parts()
	shards := previous.sizedFor(parts)
	service := b.buildFrom(parts, shards)
	b.addWeights(shards)
	return service, shards
}

func newBuilder(source model.Service, options Options) *builder {
	imp := source.Import
	b := &builder{
		options: options,
		source:  source,
		room:    maxName - options.ZoneBytes - len(imp.Name+"."+imp.Namespace+".svc."),
		sets:    map[portSet]bool{},
		service: &Service{
			Key:      imp.Key,
			Headless: imp.Headless,
			Traffic:  imp.Traffic,
			Dropped:  slices.Clone(imp.Dropped),
			id:       &serviceID{imp.Key, imp.Created},
			scratch:  &scratch{},
			lookups:  &atomic.Uint64{},
		},
	}
	switch {
	case imp.Unusable:
		b.service.State = Unusable
	case b.room < 0:
		b.service.State = Unusable
		b.drop(model.DropName, "its name is too long for DNS", 1)
	default:
		b.decision = traffic.Decide(source, options.ClusterID)
		// Some controllers route a clusterset IP themselves, and import no slices for it.
		hasKnownEndpoints := imp.Headless || imp.Ours || imp.Routing != "" || len(source.Slices) > 0
		b.service.NoBackend = hasKnownEndpoints && !b.decision.ReachesSomeEndpoint()
		b.service.inTurn = source.AnswersWithServiceIPs()
		if options.ClusterNames {
			b.frontends = source.Frontends()
		}
	}
	return b
}

func (b *builder) buildFrom(parts []part, shards *shards) *Service {
	shards.update(parts, b.room)
	b.addAddresses(shards)
	switch {
	case b.service.State == Unusable:
	case b.service.Headless:
		b.addHosts(shards)
	default:
		b.addClusterSetIP()
		b.addClusterNames(parts)
	}
	// A default preference from the Corefile is not reported here, as the Corefile's own warning covers it.
	if b.options.ClusterID == "" && b.service.Traffic.NeedsClusterID() && !b.service.Traffic.PreferDefault {
		b.drop(model.DropField, "its preference for local endpoints, as the Corefile has no cluster_id to know them by", 1)
	}
	return b.finish()
}

func (b *builder) addClusterSetIP() {
	s := b.service
	for _, addr := range b.source.Addrs() {
		rank := rankClusterSetIP
		if slices.Contains(b.source.Claims, addr) {
			rank = rankClaimed
		}
		s.root.addAddress(Address{Addr: addr, rank: rank})
	}
	switch {
	case s.root.hasAddress():
		ports := b.answeredPorts()
		set := setOf(ports)
		b.addPorts(set, ports)
		s.listeners = []listener{{&s.root, &portSets{set}}}
	case s.inTurn:
		s.State = NoneReady
	default:
		s.State = Unassigned
	}
}

// answeredPorts returns the ports for a ClusterSetIP service's SRV records. If its addresses are the clusters' own Service
// IPs, only the ports that all of those have are returned, since a client may be given any of them.
func (b *builder) answeredPorts() []model.Port {
	ports := b.source.Import.Ports
	if !b.service.inTurn {
		return ports
	}
	ports = slices.Clone(ports)
	for _, slice := range b.source.Slices {
		if !b.decision.InAnswers(slice) || !slices.ContainsFunc(slice.Endpoints, func(e model.Endpoint) bool { return e.Ready }) {
			continue
		}
		ports = slices.DeleteFunc(ports, func(port model.Port) bool {
			return !slices.ContainsFunc(slice.Ports, func(own model.Port) bool { return own.Number == port.Number && own.Protocol == port.Protocol })
		})
	}
	return ports
}

func (b *builder) drop(reason model.DropReason, detail string, count int) {
	b.service.Dropped = append(b.service.Dropped, model.Drop{Reason: reason, Detail: detail, Count: count})
}

// fits reports whether DNS can carry a name below the service's, and notes one that it cannot.
func (b *builder) fits(name string) bool {
	if len(name) >= b.room {
		b.noteTooLong(name)
	}
	return len(name) < b.room
}

func (b *builder) noteTooLong(name string) {
	if len(b.tooLong) > 0 {
		b.tooLong[0].Count++
		return
	}
	b.tooLong = model.AddDrop(nil, model.DropName, fmt.Sprintf("the name below it that starts %s is too long for DNS", model.Quote(name)))
}

func (b *builder) finish() *Service {
	s := b.service
	s.Dropped = append(s.Dropped, b.tooLong...)
	s.root.Targets = distinctPorts(s.root.Targets)
	s.children = slices.DeleteFunc(b.children.sorted(), func(node Node) bool { return s.host(node.Name) != nil })
	for i := range s.children {
		s.children[i].Targets = distinctPorts(s.children[i].Targets)
	}
	b.internChildren()
	return s
}

var childLists intern.Lists[Node]

// internChildren saves memory by reusing an equal list of port and cluster names, which most services have in common with many others.
func (b *builder) internChildren() {
	s := b.service
	ports := s.root.Targets
	// With cluster_names the children carry this service's addresses, so no other service has an equal list.
	if len(ports) == 0 || len(ports) > intern.MaxLength || b.options.ClusterNames {
		return
	}
	hash := uint64(ports[0].set) + uint64(len(s.children))
	s.children = childLists.Intern(s.children, hash, Node.equal)
}

// exact drops the spare capacity that appending leaves, which would stay for the life of the snapshot.
func exact[T any](items []T) []T {
	if len(items) == cap(items) {
		return items
	}
	return slices.Clone(items)
}
