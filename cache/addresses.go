package cache

import (
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/model"
)

// addressShard holds the endpoints whose addresses hash to one shard, and the records that they give.
type addressShard struct {
	inputs[endpoint]
	// root has the shard's addresses for the service's own name.
	root [len(model.Families)][]sourced[Address]
	// clusters has the shard's addresses for each <cluster>.<service> name.
	clusters       []Node
	ready, unready int
}

func (s *addressShard) refresh() {
	if !s.stale {
		return
	}
	all := s.settle(endpoint.compare)
	s.count(all)
	for family := range s.root {
		s.root[family] = slices.Delete(s.root[family], 0, len(s.root[family]))
	}
	var clusters nodeSet
	for _, e := range all {
		if !e.ready(e.Endpoint) {
			continue
		}
		if e.inRoot {
			family := model.FamilyOf(e.Addr)
			s.root[family] = append(s.root[family], sourced[Address]{e.address(), e.shardedPart})
		}
		if e.clusterName {
			clusters.get(e.slice.Cluster).addAddress(e.address())
		}
	}
	for family, addrs := range s.root {
		s.root[family] = distinctAddresses(addrs, func(a sourced[Address]) Address { return a.item })
	}
	s.clusters = clusters.sorted()
	for i := range s.clusters {
		s.clusters[i].dropRepeatedAddresses()
	}
}

// count counts the ready and unready endpoints.
// An endpoint that is moving between slices is in both for a moment, so it counts once, and as ready if either slice says so.
func (s *addressShard) count(all []endpoint) {
	type identity struct {
		cluster string
		addr    netip.Addr
	}
	ready := map[identity]bool{}
	s.ready = 0
	for _, e := range all {
		id := identity{e.slice.Cluster, e.Addr}
		was := ready[id]
		is := was || e.ready(e.Endpoint)
		ready[id] = is
		if is && !was {
			s.ready++
		}
	}
	s.unready = len(ready) - s.ready
}

// addAddresses joins the shards' addresses, so that a reply can take any run of them.
func (b *builder) addAddresses(from *shards) {
	s := b.service
	for i := range from.addresses {
		shard := &from.addresses[i]
		s.ready += shard.ready
		s.unready += shard.unready
		for _, fromShard := range shard.clusters {
			cluster := b.child(fromShard.Name)
			cluster.Cluster = fromShard.Name
			cluster.addAddressesOf(&fromShard)
		}
	}
	for family := range s.root.Addrs {
		byShard := func(yield func([]sourced[Address]) bool) {
			for i := range from.addresses {
				if !yield(from.addresses[i].root[family]) {
					return
				}
			}
		}
		s.root.Addrs[family] = interleave(byShard, from.clusters)
	}
}
