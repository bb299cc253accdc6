package cache

import (
	"iter"
	"slices"
	"sync/atomic"

	"github.com/clusterset/clusterset/internal/model"
)

// State says whether a service has records, and if not, why.
type State uint8

// These are the states of a service.
const (
	Serving State = iota
	// Unassigned is a ClusterSetIP import that is waiting for its address.
	Unassigned
	// NoneReady is a service that is answered from its endpoints, of which none is ready.
	NoneReady
	// Unusable is an import that cannot be served at all.
	Unusable
)

// Service holds the names at and below <service>.<namespace>.svc.
type Service struct {
	model.Key
	Headless bool
	State    State
	// NoBackend is true if the service is known to have no endpoint that its traffic could reach.
	NoBackend bool
	Traffic   model.Traffic
	// Dropped lists the unusable parts of the import and of its slices.
	Dropped []model.Drop

	root Node
	// hosts has the endpoints' names by shard, sorted within each shard.
	hosts [][]Node
	// children has the names of ports and clusters, sorted.
	children []Node
	// listeners has the targets of SRV records, with the clusters interleaved.
	listeners []listener
	// inTurn is true if the addresses are the clusters' own Service IPs. Each reply then has only one, and they take turns.
	inTurn bool
	// weighted is nil unless the service's answers are chosen by weight.
	weighted *weighted
	id       *serviceID
	scratch  *scratch

	ready, unready int
	// lookups is shared by all versions of the service, so that its count lasts as long as the import does.
	lookups *atomic.Uint64
}

// scratch is what queries change in one version of a service.
type scratch struct {
	turns     [len(model.Families)]atomic.Uint32
	draws     atomic.Uint32
	addresses [len(model.Families)]atomic.Value
	srvs      atomic.Value
}

// Exists reports whether the service has a name in DNS. A nil service has none.
func (s *Service) Exists() bool {
	return s != nil && s.State != Unusable && (!s.Headless || s.State == Serving)
}

// LacksEndpoints reports whether the service's own name has no address because no endpoint may be given out. With manual failover
// that happens while a standby's pods still have their names.
func (s *Service) LacksEndpoints() bool {
	return s.State == NoneReady || (s.State == Serving && s.Headless && !s.root.hasAddress())
}

// Node returns the name made of the given lower-case labels and the service's own, or nil if there is none.
func (s *Service) Node(name string) *Node {
	if !s.Exists() {
		return nil
	}
	if name == "" {
		return &s.root
	}
	node := s.host(name)
	if node == nil {
		node = search(s.children, name)
	}
	return node
}

// Nodes yields every name of the service.
func (s *Service) Nodes() iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		if !s.Exists() || !yield(&s.root) {
			return
		}
		for _, nodes := range append([][]Node{s.children}, s.hosts...) {
			for i := range nodes {
				if !yield(&nodes[i]) {
					return
				}
			}
		}
	}
}

// Addresses returns the addresses for one reply about node.
func (s *Service) Addresses(node *Node, family model.Family) []Address {
	addrs := node.Addrs[family]
	if !s.inTurn || node != &s.root || len(addrs) < 2 {
		return addrs
	}
	turn := int64(s.scratch.turns[family].Add(1)) % int64(len(addrs))
	return addrs[turn : turn+1]
}

// AddressCount returns how many addresses Addresses would, without taking a turn.
func (s *Service) AddressCount(node *Node, family model.Family) int {
	if s.inTurn && node == &s.root {
		return min(1, len(node.Addrs[family]))
	}
	return len(node.Addrs[family])
}

// Lookups returns the counter of the queries for the service's names. The cache only keeps it, and the caller counts.
func (s *Service) Lookups() *atomic.Uint64 { return s.lookups }

// Memo returns a place where readers can cache records made from the service's own addresses of one family.
// Each new version of the service starts with an empty one.
func (s *Service) Memo(family model.Family) *atomic.Value { return &s.scratch.addresses[family] }

// SRVMemo is like Memo, for the service's SRV records.
func (s *Service) SRVMemo() *atomic.Value { return &s.scratch.srvs }

// equal reports whether two services, either of which may be nil, give the same answers.
func (s *Service) equal(other *Service) bool {
	if s == nil || other == nil {
		return s == other
	}
	return *s.id == *other.id && s.Headless == other.Headless && s.State == other.State && s.Traffic == other.Traffic &&
		s.NoBackend == other.NoBackend && s.inTurn == other.inTurn && s.ready == other.ready && s.unready == other.unready &&
		slices.Equal(s.Dropped, other.Dropped) && slices.EqualFunc(s.hosts, other.hosts, equalNodes) &&
		equalNodes(s.children, other.children) && s.root.equal(other.root) &&
		slices.EqualFunc(s.listeners, other.listeners, listener.equal) && s.weighted.equal(other.weighted)
}
