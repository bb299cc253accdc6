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
	unranked          rank = iota // not a candidate
	rankClaimed                   // a clusterset IP that the ledger gives to this import
	rankClusterSetIP              // any other
	rankLocalEndpoint             // has no PTR here: the name belongs to cluster.local, even if another cluster uses the address too
	rankHostname
	rankDashed
)

// owner is what the pointers of all the versions of a service have in common.
type owner struct {
	model.Key
	created int64
}

// pointer is a candidate for an address's PTR. In the tree of all candidates, an address's first is its PTR.
type pointer struct {
	addr  netip.Addr
	host  string
	owner *owner // nil in a search key
	rank  rank
}

// before uses nothing that depends on the order of arrival, so that every replica picks the same name.
func (p pointer) before(other pointer) bool {
	if p.addr != other.addr {
		return p.addr.Less(other.addr)
	}
	if p.owner == nil || other.owner == nil {
		return other.owner != nil
	}
	return cmp.Or(
		cmp.Compare(p.rank, other.rank),
		cmp.Compare(p.owner.created, other.owner.created),
		p.owner.Compare(other.owner.Key),
		cmp.Compare(p.host, other.host),
	) < 0
}

// pointersNotIn returns the service's candidates, less those of each endpoint that another version has unchanged. Either may be nil.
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
	related := other != nil && *other.owner == *s.owner && len(other.hosts) == len(s.hosts)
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
				pointers = append(pointers, pointer{address.Addr, node.Name, s.owner, address.rank})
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
			return yield(Pointer{p.addr, p.owner.Key, s.Service(p.owner.Key).Node(p.host)})
		})
	}
}
