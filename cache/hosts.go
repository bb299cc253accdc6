package cache

import (
	"iter"
	"slices"
	"strings"
)

// host is one name of an endpoint.
type host struct {
	endpoint
	name string
	// alias is true for an additional name. SRV and PTR records use the endpoint's main name.
	alias bool
	// inDNS is true if the name is answered, in which case its part's hostCount includes it.
	inDNS bool
}

func (h host) compare(other host) int {
	if h.name != other.name {
		return strings.Compare(h.name, other.name)
	}
	if h.Addr != other.Addr {
		return h.Addr.Compare(other.Addr)
	}
	return h.endpoint.compare(other.endpoint)
}

func (h *host) setInDNS(inDNS bool) {
	if h.inDNS {
		h.hostCount--
	}
	if inDNS {
		h.hostCount++
	}
	h.inDNS = inDNS
}

func (h host) rank() rank {
	switch {
	case h.alias:
		return unranked
	case h.local:
		return rankLocalEndpoint
	case h.Hostname == "" || h.PodName:
		return rankDashed
	}
	return rankHostname
}

// hostShard holds the endpoint names of a headless service that hash to one shard.
type hostShard struct {
	inputs[host]
	nodes     []Node
	listeners []sourced[listener]
	tooLong   []string
}

func (s *hostShard) refresh(room int) {
	if !s.stale {
		return
	}
	all := s.settle(host.compare)
	names := s.choose(all, room)
	// The slice never grows beyond this capacity, so the listeners can point into it.
	s.nodes = make([]Node, 0, names)
	s.listeners = slices.Delete(s.listeners, 0, len(s.listeners))
	for hosts := range runs(all, sameName) {
		s.addName(hosts)
	}
}

// choose marks the hosts that are in DNS, and returns how many names they have.
// An endpoint that is moving between slices is in both for a moment, and ready if either says so.
func (s *hostShard) choose(all []host, room int) (names int) {
	s.tooLong = nil
	last := ""
	for copies := range runs(all, func(a, b *host) bool { return sameName(a, b) && a.Addr == b.Addr }) {
		name := copies[0].name
		ready := slices.ContainsFunc(copies, func(h host) bool { return h.ready(h.Endpoint) })
		fits := len(name) < room
		for i := range copies {
			copies[i].setInDNS(ready && fits)
		}
		switch {
		case ready && !fits:
			s.tooLong = append(s.tooLong, name)
		case ready && name != last:
			last = name
			names++
		}
	}
	return names
}

// addName adds the node for one name, given all the hosts that have that name.
func (s *hostShard) addName(hosts []host) {
	node := Node{Name: hosts[0].name, Cluster: hosts[0].cluster()}
	// first is the first part that gives the name SRV records.
	var first *shardedPart
	var otherSets portSets
	for _, h := range hosts {
		if !h.inDNS {
			continue
		}
		address := h.address()
		address.rank = h.rank()
		node.addAddress(address)
		switch {
		case h.alias:
		case first == nil:
			first = h.shardedPart
		case h.ports != first.ports:
			otherSets = append(otherSets, h.ports)
		}
	}
	if !node.hasAddress() {
		return
	}
	node.dropRepeatedAddresses()
	s.nodes = append(s.nodes, node)
	if first == nil {
		return
	}
	l := listener{&s.nodes[len(s.nodes)-1], first.onlyItsPorts}
	if len(otherSets) > 0 {
		otherSets = append(otherSets, first.ports)
		slices.Sort(otherSets)
		l.sets = new(slices.Compact(otherSets))
	}
	s.listeners = append(s.listeners, sourced[listener]{l, first})
}

func sameName(a, b *host) bool { return a.name == b.name }

// runs yields each run of neighbours that belong together.
func runs(all []host, together func(a, b *host) bool) iter.Seq[[]host] {
	return func(yield func([]host) bool) {
		for start, end := 0, 1; start < len(all); end++ {
			if end < len(all) && together(&all[start], &all[end]) {
				continue
			}
			if !yield(all[start:end]) {
				return
			}
			start = end
		}
	}
}

// addHosts gives the service the shards' endpoint names without copying them. It also adds the names of their clusters and ports.
func (b *builder) addHosts(from *shards) {
	s := b.service
	if s.ready == 0 {
		s.State = NoneReady
	}
	s.hosts = make([][]Node, len(from.hosts))
	for i := range from.hosts {
		s.hosts[i] = from.hosts[i].nodes
		for _, name := range from.hosts[i].tooLong {
			b.noteTooLong(name)
		}
	}
	byShard := func(yield func([]sourced[listener]) bool) {
		for i := range from.hosts {
			if !yield(from.hosts[i].listeners) {
				return
			}
		}
	}
	s.listeners = interleave(byShard, from.clusters)
	var last *shardedPart
	for _, p := range from.parts {
		addsNothing := last != nil && p.ports == last.ports && p.clusterIndex == last.clusterIndex
		if p.hostCount == 0 || addsNothing {
			continue
		}
		last = p
		b.addPorts(p.ports, b.decision.Ports(p.slice))
		if p.cluster() != "" {
			b.child(p.cluster())
		}
		if p.clusterName {
			b.addClusterPorts(p.cluster(), p.ports, p.slice.Ports)
		}
	}
}

// host returns the node of an endpoint's name, or nil.
func (s *Service) host(name string) *Node {
	if len(s.hosts) == 0 {
		return nil
	}
	return search(s.hosts[shardOf(name, len(s.hosts))], name)
}
