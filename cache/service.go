package cache

import (
	"iter"
	"slices"
	"sync/atomic"

	"github.com/clusterset/clusterset/internal/model"
)

// State says whether a service has records, and if not, why.
type State uint8

// The states.
const (
	Serving    State = iota
	Unassigned       // a ClusterSetIP import that waits for its address
	NoneReady        // its answers come from endpoints, and none is ready
	Unusable         // it cannot have a name
)

// Service holds the names at and below <service>.<namespace>.svc.
type Service struct {
	model.Key
	Headless bool
	State    State
	Traffic  model.Traffic
	Dropped  []model.Drop // its own and its slices'

	root      Node
	hosts     [][]Node   // the endpoints' names, by shard and then in order
	children  []Node     // the other names, in order
	listeners []listener // with the clusters interleaved
	inTurn    bool       // its addresses are clusters' own Service IPs, and each reply has the next one
	weighted  *weighted  // nil unless its answers go by weights
	owner     *owner
	scratch   *scratch

	ready, unready int
}

// scratch is the only thing in a snapshot that a query changes.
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

// Memo returns a place for readers to keep what they work out from the service's own addresses of a family. It goes when those change.
func (s *Service) Memo(family model.Family) *atomic.Value { return &s.scratch.addresses[family] }

// SRVMemo is such a place for what they work out from its SRV records.
func (s *Service) SRVMemo() *atomic.Value { return &s.scratch.srvs }

// equal reports whether two services, either of which may be nil, give the same answers.
func (s *Service) equal(other *Service) bool {
	if s == nil || other == nil {
		return s == other
	}
	return *s.owner == *other.owner && s.Headless == other.Headless && s.State == other.State && s.Traffic == other.Traffic &&
		s.inTurn == other.inTurn && s.ready == other.ready && s.unready == other.unready &&
		slices.Equal(s.Dropped, other.Dropped) && slices.EqualFunc(s.hosts, other.hosts, equalNodes) &&
		equalNodes(s.children, other.children) && s.root.equal(other.root) &&
		slices.EqualFunc(s.listeners, other.listeners, listener.equal) && s.weighted.equal(other.weighted)
}
