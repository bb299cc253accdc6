package cache

import (
	"cmp"
	"hash/maphash"
	"iter"
	"slices"
	"sort"
	"strings"

	"github.com/clusterset/clusterset/internal/model"
)

// A service has an SRV record for each port of each host, and its author can make both numbers large. So the records are not stored.
// Instead each host refers to a set of ports, usually the same one, and each SRV name lists its port numbers for each set.

// SRV is the data of an SRV record.
type SRV struct {
	Host *Node
	Port uint16
}

// portSet identifies a list of ports by its hash. The hash is seeded, so nobody can craft two lists that collide.
type portSet uint64

func setOf(ports []model.Port) portSet {
	var hash maphash.Hash
	hash.SetSeed(seed)
	for _, port := range ports {
		// The application protocol appears in no record, so it must not tell two sets apart.
		port.AppProtocol = ""
		maphash.WriteComparable(&hash, port)
	}
	return portSet(hash.Sum64())
}

type portSets []portSet

// listener is a host that has SRV records. It has several sets of ports only if it is in slices that differ.
type listener struct {
	host *Node
	sets *portSets
}

func (l listener) equal(other listener) bool {
	return l == other || (l.host.Name == other.host.Name && slices.Equal(*l.sets, *other.sets))
}

// ports returns the different port numbers that an SRV name has for the listener.
func (l listener) ports(node *Node) (ports []Target) {
	if len(*l.sets) == 1 {
		return node.portsIn((*l.sets)[0])
	}
	for _, set := range *l.sets {
		for _, port := range node.portsIn(set) {
			ports = append(ports, Target{Port: port.Port})
		}
	}
	slices.SortFunc(ports, Target.compare)
	return slices.Compact(ports)
}

// Target is a port number that an SRV name has on the hosts with one set of ports. A node's targets are sorted.
type Target struct {
	set  portSet
	Port uint16
}

func (p Target) compare(other Target) int {
	return cmp.Or(cmp.Compare(p.set, other.set), cmp.Compare(p.Port, other.Port))
}

// SRVs yields each of a name's SRV records once. start, which may be any number from 0 up, rotates their order.
// If wanted is not nil, only the hosts that it accepts are included.
func (s *Service) SRVs(node *Node, start int, wanted func(host *Node) bool) iter.Seq[SRV] {
	return func(yield func(SRV) bool) {
		if len(node.Targets) == 0 {
			return
		}
		for i := range s.listeners {
			l := s.listeners[(start%len(s.listeners)+i)%len(s.listeners)]
			ports := l.ports(node)
			if len(ports) == 0 || (wanted != nil && !wanted(l.host)) {
				continue
			}
			for n := range ports {
				if !yield(SRV{l.host, ports[(start/len(s.listeners)+n)%len(ports)].Port}) {
					return
				}
			}
		}
	}
}

// HostsOf yields the hosts that a name's SRV records point at.
func (s *Service) HostsOf(node *Node) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		if len(node.Targets) == 0 {
			return
		}
		for _, l := range s.listeners {
			if len(l.ports(node)) > 0 && !yield(l.host) {
				return
			}
		}
	}
}

// Hosts returns how many hosts have SRV records.
func (s *Service) Hosts() int { return len(s.listeners) }

func (n *Node) portsIn(set portSet) []Target {
	ports := n.Targets
	// This is the usual case, in which all the slices have the same ports.
	if ports[0].set == set && ports[len(ports)-1].set == set {
		return ports
	}
	from, _ := slices.BinarySearchFunc(ports, Target{set: set}, Target.compare)
	to := sort.Search(len(ports), func(i int) bool { return ports[i].set > set })
	return ports[from:to]
}

// addPorts adds the SRV names for a set of ports, unless that set has been added already.
func (b *builder) addPorts(set portSet, ports []model.Port) {
	if b.sets[set] {
		return
	}
	b.sets[set] = true
	for _, port := range ports {
		target := Target{set, port.Number}
		b.service.root.Targets = append(b.service.root.Targets, target)
		name := portName(port)
		if port.Name != "" && b.fits(name) {
			node := b.child(name)
			node.Targets = append(node.Targets, target)
		}
	}
}

func portName(port model.Port) string { return "_" + port.Name + "._" + strings.ToLower(port.Protocol) }

func distinctPorts(ports []Target) []Target {
	slices.SortFunc(ports, Target.compare)
	return exact(slices.Compact(ports))
}
