package cache

import (
	"net/netip"
	"slices"
	"sort"
	"strings"

	"github.com/clusterset/clusterset/internal/model"
)

// Node is one name and its records. With no records, it exists for the sake of its descendants.
type Node struct {
	Name    string // the labels before the service's own; "" for the service itself
	Cluster string // for an endpoint's name, or a cluster's
	Addrs   [len(model.Families)][]Address
	Targets []Target
}

// Address is the data of an A or AAAA record, and where its endpoint is.
type Address struct {
	netip.Addr
	Place model.Place
	Local bool // in this cluster

	rank rank // of its node as the address's PTR
}

func (n *Node) addAddress(address Address) {
	family := model.FamilyOf(address.Addr)
	n.Addrs[family] = append(n.Addrs[family], address)
}

func (n *Node) hasAddress() bool { return len(n.Addrs[model.IPv4])+len(n.Addrs[model.IPv6]) > 0 }

func (n *Node) addAddressesOf(other *Node) {
	for family, addrs := range other.Addrs {
		n.Addrs[family] = append(n.Addrs[family], addrs...)
	}
}

func (n *Node) dropRepeatedAddresses() {
	for family, addrs := range n.Addrs {
		n.Addrs[family] = exact(distinctAddresses(addrs, func(a Address) Address { return a }))
	}
}

func (n Node) equal(other Node) bool {
	return n.Name == other.Name && n.Cluster == other.Cluster && slices.Equal(n.Targets, other.Targets) &&
		slices.EqualFunc(n.Addrs[:], other.Addrs[:], slices.Equal)
}

// equalNodes first compares pointers, since two versions of a service share most of their shards.
func equalNodes(a, b []Node) bool {
	return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0] || slices.EqualFunc(a, b, Node.equal))
}

// search returns the one of the ordered nodes that has the name, or nil.
// slices.BinarySearchFunc would copy each node that it looks at.
func search(nodes []Node, name string) *Node {
	i, found := sort.Find(len(nodes), func(i int) int { return strings.Compare(name, nodes[i].Name) })
	if !found {
		return nil
	}
	return &nodes[i]
}

// nodeSet collects nodes. The zero nodeSet is empty.
type nodeSet struct {
	nodes []Node
	index map[string]int
}

// get returns the named node, which it adds if need be. The pointer is good until the next call.
func (s *nodeSet) get(name string) *Node {
	if s.index == nil {
		s.index = map[string]int{}
	}
	i, known := s.index[name]
	if !known {
		i = len(s.nodes)
		s.index[name] = i
		s.nodes = append(s.nodes, Node{Name: name})
	}
	return &s.nodes[i]
}

// find is get, but returns nil in place of adding one.
func (s *nodeSet) find(name string) *Node {
	i, known := s.index[name]
	if !known {
		return nil
	}
	return &s.nodes[i]
}

// child returns one of the service's names that is no endpoint's, adding it and its ancestors if need be.
func (b *builder) child(name string) *Node {
	_, parent, dotted := strings.Cut(name, ".")
	if dotted {
		b.child(parent)
	}
	return b.children.get(name)
}

// sorted ends the collecting.
func (s *nodeSet) sorted() []Node {
	slices.SortFunc(s.nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
	return exact(s.nodes)
}

// distinctAddresses keeps each address once. Where clusters' pod ranges overlap, the local endpoint is the one a client would reach.
func distinctAddresses[T any](items []T, addressOf func(T) Address) []T {
	if len(items) < 2 {
		return items
	}
	position := map[netip.Addr]int{}
	kept := items[:0]
	for _, item := range items {
		address := addressOf(item)
		i, seen := position[address.Addr]
		if !seen {
			position[address.Addr] = len(kept)
			kept = append(kept, item)
		} else if address.replaces(addressOf(kept[i])) {
			kept[i] = item
		}
	}
	return kept
}

func (a Address) replaces(same Address) bool {
	return (a.Local && !same.Local) || (a.rank != unranked && same.rank == unranked)
}
