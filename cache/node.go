package cache

import (
	"net/netip"
	"slices"
	"sort"
	"strings"

	"github.com/clusterset/clusterset/internal/model"
)

// Node is one name and its records. A node without records exists only because names below it do.
type Node struct {
	// Name has the labels to the left of the service's name, and is "" for the service itself.
	Name string
	// Cluster is the source cluster, if the name is an endpoint's or a cluster's.
	Cluster string
	Addrs   [len(model.Families)][]Address
	Targets []Target
}

// Address is the data of an A or AAAA record, and where its endpoint is.
type Address struct {
	netip.Addr
	Place model.Place
	// Local is true if the endpoint is in this cluster.
	Local bool

	// rank says how good a candidate the node's name is for this address's PTR record.
	rank rank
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

// search returns the node with the given name from a sorted list, or nil.
// It avoids slices.BinarySearchFunc, which would copy each node that it looks at.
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

// find returns the named node, or nil.
func (s *nodeSet) find(name string) *Node {
	i, known := s.index[name]
	if !known {
		return nil
	}
	return &s.nodes[i]
}

// child returns the node for a port's or a cluster's name, and adds it and its ancestors if they are missing.
func (b *builder) child(name string) *Node {
	_, parent, dotted := strings.Cut(name, ".")
	if dotted {
		b.child(parent)
	}
	return b.children.get(name)
}

// sorted returns the nodes in order of name. The set must not be used afterwards.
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
