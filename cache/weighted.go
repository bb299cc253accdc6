package cache

import (
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/clusterset/clusterset/internal/model"
)

// goldenStep is 2^32 divided by the golden ratio. Its multiples spread evenly over the range, and so does every nth of them.
// So the shares hold over few lookups, and also for a client whose queries come in a pattern, such as A and AAAA in pairs.
const goldenStep = 0x9e3779b9

// Question is the kind of record that a query wants: an address of a model.Family, or AskSRV.
type Question uint8

// AskSRV comes after the families.
const AskSRV = Question(len(model.Families))

// weighted has a variant of a service for each cluster that gets its traffic, with only that cluster's records.
type weighted struct {
	variants []variant
	choices  map[asked][]choice
	addrs    Node // all that lead to one cluster each, for a ClusterSetIP service
}

type variant struct {
	*Service
	weight int
}

type asked struct {
	name     string
	question Question
}

type choice struct {
	service *Service
	node    *Node
	upTo    uint64 // the sum of its weight and of those before it
}

// IsWeighted reports whether an answer may have only one cluster's records.
func (s *Service) IsWeighted() bool { return s.weighted != nil }

// Choose returns the service and the node to answer one query from. Those are the given ones unless the name has weights.
func (s *Service) Choose(node *Node, question Question) (*Service, *Node) {
	if s.weighted == nil {
		return s, node
	}
	choices := s.weighted.choices[asked{node.Name, question}]
	if len(choices) == 0 {
		return s, node
	}
	point := uint64(s.scratch.draws.Add(goldenStep)) * choices[len(choices)-1].upTo >> 32
	i := 0
	for choices[i].upTo <= point {
		i++
	}
	return choices[i].service, choices[i].node
}

// AllAddresses returns those of a family that any reply about node can have.
func (s *Service) AllAddresses(node *Node, family model.Family) (addrs []Address) {
	if s.weighted != nil && !s.Headless {
		for _, c := range s.weighted.choices[asked{node.Name, Question(family)}] {
			for _, address := range c.node.Addrs[family] {
				// Clusters that have no address of their own share the service's.
				if !slices.ContainsFunc(addrs, func(known Address) bool { return known.Addr == address.Addr }) {
					addrs = append(addrs, address)
				}
			}
		}
	}
	if len(addrs) == 0 {
		return node.Addrs[family]
	}
	return addrs
}

func (w *weighted) equal(other *weighted) bool {
	if w == nil || other == nil {
		return w == other
	}
	sameVariant := func(a, b variant) bool { return a.weight == b.weight && a.equal(b.Service) }
	return w.addrs.equal(other.addrs) && slices.EqualFunc(w.variants, other.variants, sameVariant)
}

// addWeights comes once the plain service is whole. from keeps the shards of a large service's variants.
func (b *builder) addWeights(from *shards) {
	previous := from.variants
	from.variants = nil
	if b.service.State != Serving || !b.decision.CanWeigh() {
		return
	}
	var byFamily [len(model.Families)]model.Weights
	for _, family := range model.Families {
		byFamily[family] = b.decision.Weights(family)
	}
	w := &weighted{choices: map[asked][]choice{}}
	from.variants = map[string]*shards{}
	for _, cluster := range b.clusters() {
		weight := b.source.Import.Weights.Of(cluster)
		if weight == 0 {
			continue
		}
		own := b.variantFor(cluster, byFamily)
		parts := own.parts()
		from.variants[cluster] = previous[cluster].sizedFor(parts)
		w.add(variant{own.buildFrom(parts, from.variants[cluster]), weight})
	}
	if !b.service.Headless {
		for _, cluster := range slices.Sorted(maps.Keys(b.source.Import.Weighted)) {
			for _, addr := range b.source.Import.Weighted[cluster] {
				w.addrs.addAddress(Address{Addr: addr, rank: rankClusterSetIP})
			}
		}
	}
	b.service.weighted = w
	b.service.scratch.draws.Store(rand.Uint32()) //nolint:gosec // so that neither replicas nor versions are in step
}

func (b *builder) clusters() (clusters []string) {
	for _, slice := range b.source.Slices {
		clusters = append(clusters, slice.Cluster)
	}
	slices.Sort(clusters)
	return slices.Compact(clusters)
}

// variantFor returns a builder of one cluster's share. It goes by the decision on the whole service.
func (b *builder) variantFor(cluster string, byFamily [len(model.Families)]model.Weights) *builder {
	source := model.Service{Import: new(*b.source.Import)}
	source.Import.Addrs = nil
	for _, family := range model.Families {
		addrs := family.Among(b.source.Import.Weighted[cluster])
		if len(addrs) == 0 && !b.service.Headless {
			addrs = family.Among(b.source.Addrs())
		}
		if byFamily[family][cluster] > 0 {
			source.Import.Addrs = append(source.Import.Addrs, addrs...)
		}
	}
	if b.service.Headless {
		source.Slices = slices.DeleteFunc(slices.Clone(b.source.Slices), func(slice *model.Slice) bool { return slice.Cluster != cluster })
	}
	options := b.options
	options.ClusterNames = false
	own := newBuilder(source, options)
	own.decision = b.decision
	return own
}

// add offers a variant for each question that it has records for. An endpoint's own name is never among them.
func (w *weighted) add(v variant) {
	w.variants = append(w.variants, v)
	offer := func(node *Node, question Question) {
		key := asked{node.Name, question}
		upTo := uint64(v.weight) //nolint:gosec // it is within its limits
		if earlier := w.choices[key]; len(earlier) > 0 {
			upTo += earlier[len(earlier)-1].upTo
		}
		w.choices[key] = append(w.choices[key], choice{v.Service, node, upTo})
	}
	for _, family := range model.Families {
		if len(v.root.Addrs[family]) > 0 {
			offer(&v.root, Question(family))
		}
	}
	if len(v.root.Targets) > 0 {
		offer(&v.root, AskSRV)
	}
	for i := range v.children {
		if len(v.children[i].Targets) > 0 {
			offer(&v.children[i], AskSRV)
		}
	}
}
