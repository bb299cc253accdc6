package cache

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/model"
)

// The cost of a change to a large service should depend on the size of the change. So the endpoints are hashed into small shards,
// once by address and once by name. Each shard makes its records from its own endpoints alone, and a change rebuilds only the
// shards that it touches. A small service has one shard of each kind, which is not kept.
const (
	// largeService is the number of endpoints above which a service is sharded.
	largeService = 1000
	perShard     = 4
	// maxDrift is the factor by which a service may grow or shrink before it is sharded anew.
	maxDrift = 3
)

// shards is what the writer keeps of a large service between changes. Snapshots point at the records in it, and at nothing else.
type shards struct {
	addresses []addressShard
	hosts     []hostShard
	// parts is in the order of the slices' names.
	parts []*shardedPart
	// clusters is how many source clusters the parts come from.
	clusters int
	// byCluster has separate shards for each cluster of a weighted service.
	byCluster map[string]*shards
}

// shardedPart is a part whose endpoints have been put in the shards.
type shardedPart struct {
	part
	// gone is true once the slice has changed or been deleted. Each shard drops the part's endpoints at its next refresh.
	gone bool
	// hostCount is how many DNS names the part's endpoints have.
	hostCount int
	// clusterIndex numbers the source cluster, from 0.
	clusterIndex int
	// onlyItsPorts lists just this part's port set. Every host that is in no other part points at it, to save an allocation.
	onlyItsPorts *portSets
}

type endpoint struct {
	*model.Endpoint
	*shardedPart
}

func (e endpoint) address() Address { return Address{Addr: e.Addr, Place: e.Place, Local: e.local} }

func (e endpoint) isGone() bool { return e.gone }

// compare orders endpoints by slice, so that the records do not depend on the order in which the slices arrived.
func (e endpoint) compare(other endpoint) int { return strings.Compare(e.slice.Name, other.slice.Name) }

// sizedFor returns s if its number of shards suits the parts, and otherwise a new, empty set of shards. s may be nil.
func (s *shards) sizedFor(parts []part) *shards {
	endpoints := 0
	for _, p := range parts {
		endpoints += p.count
	}
	count := 1
	if endpoints > largeService {
		count = endpoints / perShard
	}
	if s != nil && count <= len(s.hosts)*maxDrift && len(s.hosts) <= count*maxDrift {
		return s
	}
	return newShards(count)
}

func newShards(count int) *shards {
	return &shards{addresses: make([]addressShard, count), hosts: make([]hostShard, count)}
}

func (s *shards) large() bool { return len(s.hosts) > 1 }

// update brings the shards into line with the parts. A host's name must be shorter than room.
func (s *shards) update(parts []part, room int) {
	previous := s.parts
	dropFirst := func() {
		previous[0].gone = true
		s.distribute(previous[0])
		previous = previous[1:]
	}
	s.parts = make([]*shardedPart, len(parts))
	for i, p := range parts {
		for len(previous) > 0 && previous[0].part != p && previous[0].slice.Name <= p.slice.Name {
			dropFirst()
		}
		if len(previous) > 0 && previous[0].part == p {
			s.parts[i], previous = previous[0], previous[1:]
			continue
		}
		s.parts[i] = &shardedPart{part: p, onlyItsPorts: &portSets{p.ports}}
		s.distribute(s.parts[i])
	}
	for len(previous) > 0 {
		dropFirst()
	}
	s.numberClusters()
	for i := range s.hosts {
		s.addresses[i].refresh()
		s.hosts[i].refresh(room)
	}
}

func (s *shards) numberClusters() {
	indexes := map[string]int{}
	for _, p := range s.parts {
		index, known := indexes[p.slice.Cluster]
		if !known {
			index = len(indexes)
			indexes[p.slice.Cluster] = index
		}
		p.clusterIndex = index
	}
	s.clusters = len(indexes)
}

// distribute adds the part's endpoints to their shards or, if it is gone, marks those shards as stale.
func (s *shards) distribute(p *shardedPart) {
	endpoints := p.endpoints()
	cluster := p.cluster()
	for i := range endpoints {
		e := endpoint{&endpoints[i], p}
		s.addresses[shardOf(e.Addr, len(s.addresses))].note(e)
		if !p.hosts {
			continue
		}
		s.noteHost(host{endpoint: e, name: hostName(e.Host(), cluster)})
		if e.PodName && p.podNames {
			s.noteHost(host{endpoint: e, name: hostName(e.Hostname, cluster), alias: true})
		}
	}
}

func (s *shards) noteHost(h host) { s.hosts[shardOf(h.name, len(s.hosts))].note(h) }

func shardOf[K comparable](key K, count int) int {
	if count == 1 {
		return 0
	}
	return int(maphash.Comparable(seed, key) % uint64(count)) //nolint:gosec // The remainder is less than count.
}

// inputs holds the endpoints of one shard. stale is true if they have changed since the shard's records were made.
type inputs[E interface{ isGone() bool }] struct {
	all   []E
	stale bool
}

func (in *inputs[E]) note(e E) {
	in.stale = true
	if !e.isGone() {
		in.all = append(in.all, e)
	}
}

// settle drops the endpoints that are gone, and returns the rest in order.
func (in *inputs[E]) settle(compare func(a, b E) int) []E {
	in.stale = false
	in.all = slices.DeleteFunc(in.all, E.isGone)
	slices.SortStableFunc(in.all, compare)
	return in.all
}
