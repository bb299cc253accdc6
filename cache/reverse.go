package cache

import (
	"cmp"
	"iter"
	"net/netip"

	"github.com/clusterset/clusterset/internal/model"
)

// rank decides between names for one address. The lowest wins.
type rank uint8

const (
	// An unranked name is never used for a PTR record.
	unranked rank = iota
	// rankClaimed is for a clusterset IP that the ledger gives to this import.
	rankClaimed
	// rankClusterSetIP is for any other clusterset IP.
	rankClusterSetIP
	// rankLocalEndpoint suppresses the PTR record.
	// A local pod's reverse name belongs to cluster.local, even if another cluster uses the same address.
	rankLocalEndpoint
	rankHostname
	rankDashed
)

// serviceID identifies a service across its versions, so that their pointers compare equal.
type serviceID struct {
	model.Key
	created int64
}

// pointer is a candidate for an address's PTR record. All candidates are in one tree, where the first for an address wins.
type pointer struct {
	addr netip.Addr
	host string
	// id is nil in a key that is only used to search the tree.
	id   *serviceID
	rank rank
}

// before orders candidates by address, and then best first.
// It uses nothing that depends on the order of arrival, so every replica picks the same name.
func (p pointer) before(other pointer) bool {
	if p.addr != other.addr {
		return p.addr.Less(other.addr)
	}
	if p.id == nil || other.id == nil {
		return other.id != nil
	}
	return cmp.Or(
		cmp.Compare(p.rank, other.rank),
		cmp.Compare(p.id.created, other.id.created),
		p.id.Compare(other.id.Key),
		cmp.Compare(p.host, other.host),
	) < 0
}

// pointersNotIn returns the service's PTR candidates, except those of the endpoints that are unchanged in other. Either version may be nil.
func (s *Service) pointersNotIn(other *Service) (pointers []pointer) {
	if s == nil {
		return nil
	}
	if !s.Headless {
		if s.weighted != nil {
			pointers = s.appendPointers(nil, &s.weighted.addrs)
		}
		return s.appendPointers(pointers, &s.root)
	}
	related := other != nil && *other.id == *s.id && len(other.hosts) == len(s.hosts)
	for shard, nodes := range s.hosts {
		if related && equalNodes(nodes, other.hosts[shard]) {
			continue
		}
		for i := range nodes {
			var twin *Node
			if related {
				twin = search(other.hosts[shard], nodes[i].Name)
			}
			if twin == nil || !twin.equal(nodes[i]) {
				pointers = s.appendPointers(pointers, &nodes[i])
			}
		}
	}
	return pointers
}

func (s *Service) appendPointers(pointers []pointer, node *Node) []pointer {
	for _, addrs := range node.Addrs {
		for _, address := range addrs {
			if address.rank != unranked {
				pointers = append(pointers, pointer{address.Addr, node.Name, s.id, address.rank})
			}
		}
	}
	return pointers
}

// Pointer is the data of a PTR record.
type Pointer struct {
	Addr    netip.Addr
	Service model.Key
	Host    *Node
}

// Pointers yields the PTR of each address in prefix that has one, in order.
func (s *Snapshot) Pointers(prefix netip.Prefix) iter.Seq[Pointer] {
	return func(yield func(Pointer) bool) {
		var last netip.Addr
		s.pointers.AscendGreaterOrEqual(pointer{addr: prefix.Addr()}, func(p pointer) bool {
			if !prefix.Contains(p.addr) {
				return false
			}
			outranked := p.addr == last
			last = p.addr
			if outranked || p.rank == rankLocalEndpoint {
				return true
			}
			return yield(Pointer{p.addr, p.id.Key, s.Service(p.id.Key).Node(p.host)})
		})
	}
}
