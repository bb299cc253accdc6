package cache

import (
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/clusterset/clusterset/internal/model"
)

// goldenStep is 2^32 divided by the golden ratio. Its multiples spread evenly over the range, and so does every nth of them.
// So the weights are honoured even over a few lookups, and for a client whose queries come in a pattern, such as A and AAAA in pairs.
const goldenStep = 0x9e3779b9

// Question is the kind of record that a query wants: an address of a model.Family, or AskSRV.
type Question uint8

// AskSRV asks for SRV records. Its value follows those of the families.
const AskSRV = Question(len(model.Families))

// weighted holds a copy of a service for each cluster that gets its traffic.
// Each copy has only that cluster's records, and a query is answered from one of them.
type weighted struct {
	byCluster []clusterService
	choices   map[asked][]choice
	// addrs has the per-cluster addresses of a ClusterSetIP service, for PTR records.
	addrs Node
}

type clusterService struct {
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
	// upTo is the sum of the weights of this choice and of all earlier ones.
	upTo uint64
}

// IsWeighted reports whether an answer may have only one cluster's records.
func (s *Service) IsWeighted() bool { return s.weighted != nil }

// Choose picks a cluster by weight, and returns its service and node to answer one query from.
// It returns s and node if the name has no weights.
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

// AllAddresses returns every address of a family that a reply about node can have, whichever cluster is chosen.
func (s *Service) AllAddresses(node *Node, family model.Family) (addrs []Address) {
	if s.weighted != nil && !s.Headless {
		for _, c := range s.weighted.choices[asked{node.Name, Question(family)}] {
			for _, address := range c.node.Addrs[family] {
				// Clusters without an address of their own all use the service's, so it may come up more than once.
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
	sameCluster := func(a, b clusterService) bool { return a.weight == b.weight && a.equal(b.Service) }
	return w.addrs.equal(other.addrs) && slices.EqualFunc(w.byCluster, other.byCluster, sameCluster)
}

// addWeights builds the per-cluster copies of a weighted service, and keeps their shards in from.
// The unweighted service must be built first.
func (b *builder) addWeights(from *shards) {
	previous := from.byCluster
	from.byCluster = nil
	if b.service.State != Serving || !b.decision.CanWeigh() {
		return
	}
	var byFamily [len(model.Families)]model.Weights
	for _, family := range model.Families {
		byFamily[family] = b.decision.Weights(family)
	}
	w := &weighted{choices: map[asked][]choice{}}
	from.byCluster = map[string]*shards{}
	for _, cluster := range b.clusters() {
		weight := b.source.Import.Weights.Of(cluster)
		if weight == 0 {
			continue
		}
		own := b.builderFor(cluster, byFamily)
		parts := own.parts()
		from.byCluster[cluster] = previous[cluster].sizedFor(parts)
		w.add(clusterService{own.buildFrom(parts, from.byCluster[cluster]), weight})
	}
	if !b.service.Headless {
		for _, cluster := range slices.Sorted(maps.Keys(b.source.Import.Weighted)) {
			for _, addr := range b.source.Import.Weighted[cluster] {
				w.addrs.addAddress(Address{Addr: addr, rank: rankClusterSetIP})
			}
		}
	}
	b.service.weighted = w
	b.service.scratch.draws.Store(rand.Uint32()) //nolint:gosec // A random start only keeps replicas out of step.
}

func (b *builder) clusters() (clusters []string) {
	for _, slice := range b.source.Slices {
		clusters = append(clusters, slice.Cluster)
	}
	slices.Sort(clusters)
	return slices.Compact(clusters)
}

// builderFor returns a builder for one cluster's copy of the service. It uses the traffic decision that was made for the whole service.
func (b *builder) builderFor(cluster string, byFamily [len(model.Families)]model.Weights) *builder {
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

// add makes a cluster's copy a choice for each question that it has records for. Endpoints' own names are never weighted.
func (w *weighted) add(v clusterService) {
	w.byCluster = append(w.byCluster, v)
	offer := func(node *Node, question Question) {
		key := asked{node.Name, question}
		upTo := uint64(v.weight) //nolint:gosec // Parsing has checked its range.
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
