package traffic

import (
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/model"
)

// AffinityAgainstWeights says what becomes of ClientIP session affinity in a service that has weights.
const AffinityAgainstWeights = "its session affinity does not keep a client in one cluster, as the weights choose a cluster for each lookup"

// For returns the decision for traffic to a weighted cluster's own address. That cluster gets all of it on each route where
// it gets any traffic. Other routes are decided as usual, so a client that has cached the address still finds a backend. If
// the service no longer has weights, the address behaves like the service's own.
func (d Decision) For(cluster string) Decision {
	if !d.CanWeigh() {
		return d
	}
	routes := map[route]bool{}
	for _, slice := range d.service.Slices {
		if !slice.In(cluster) || !d.hasReady(slice) {
			continue
		}
		for r := range routesOf(slice) {
			routes[r] = routes[r] || d.judge(slice, r).Serves()
		}
	}
	d.pinned = cluster
	d.pinnedRoutes = routes
	return d
}

// CanWeigh reports whether the service has weights that DNS could go by.
// With internalTrafficPolicy Local, an answer that chose another cluster would lead nowhere.
func (d Decision) CanWeigh() bool {
	return len(d.service.Import.Weights) > 0 && !d.serviceIPs && !d.service.Import.Traffic.NodeOnly
}

// Weights returns the weights of the clusters among which DNS chooses for an address family, or nil if DNS gives the unweighted answer.
// A cluster without an address of its own still counts, and is answered with the service's address, so that the others' percentages hold.
func (d Decision) Weights(family model.Family) model.Weights {
	weights := d.wantedWeights(family)
	if !d.service.Import.Headless && d.countWithoutAddress(weights, family) == len(weights) {
		return nil
	}
	return weights
}

func (d Decision) countWithoutAddress(weights model.Weights, family model.Family) (count int) {
	for cluster := range weights {
		if len(family.Among(d.service.Import.Weighted[cluster])) == 0 {
			count++
		}
	}
	return count
}

func (d Decision) wantedWeights(family model.Family) model.Weights {
	if !d.CanWeigh() {
		return nil
	}
	imp := d.service.Import
	imported := d.importedRoutes()
	weights := model.Weights{}
	for _, slice := range d.service.Slices {
		weight := imp.Weights.Of(slice.Cluster)
		if slice.Family != family || weight == 0 || !d.hasReady(slice) || !d.isAnswered(slice, imported) {
			continue
		}
		weights[slice.Cluster] = weight
	}
	return weights
}

// IsOutweighed reports whether a cluster of a higher weight gets traffic for all of a slice's ports.
func (d Decision) IsOutweighed(slice *model.Slice) bool {
	weights := d.service.Import.Weights
	return slices.ContainsFunc(d.service.Slices, func(other *model.Slice) bool {
		if other.Family != slice.Family || weights.Of(other.Cluster) <= weights.Of(slice.Cluster) || !d.hasReady(other) {
			return false
		}
		served := d.Ports(other)
		return !slices.ContainsFunc(slice.Ports, func(port model.Port) bool {
			return !slices.ContainsFunc(served, func(theirs model.Port) bool { return theirs.Name == port.Name })
		})
	})
}

// isAnswered reports whether an answer for the service's own name can lead to the slice.
func (d Decision) isAnswered(slice *model.Slice, imported map[route]bool) bool {
	if d.service.Import.Headless || d.serviceIPs {
		return d.InAnswers(slice)
	}
	return slices.ContainsFunc(d.Ports(slice), func(port model.Port) bool { return imported[routeTo(slice.Family, port)] })
}

// LacksAddresses reports whether some weighted cluster of a ClusterSetIP service has no address of its own, and so gets the service's.
func (d Decision) LacksAddresses() bool {
	if d.service.Import.Headless || !d.CanWeigh() {
		return false
	}
	return slices.ContainsFunc(d.service.Addrs(), func(addr netip.Addr) bool {
		family := model.FamilyOf(addr)
		return d.countWithoutAddress(d.wantedWeights(family), family) > 0
	})
}

// shares returns each cluster's percentage of the lookups or, if there are no weights, of the connections.
// A cluster that serves both families gets its IPv4 figure.
func (d Decision) shares() map[string]float64 {
	imported := d.importedRoutes()
	shares := map[string]float64{}
	for _, family := range slices.Backward(model.Families[:]) {
		parts := d.Weights(family)
		if len(parts) == 0 {
			parts = model.Weights{}
			for _, slice := range d.service.Slices {
				if slice.Family == family && d.isAnswered(slice, imported) && d.reasonFor(slice, imported).Serves() {
					parts[slice.Cluster] += d.countReady(slice, model.MaxEndpoints)
				}
			}
		}
		total := 0
		for _, part := range parts {
			total += part
		}
		for cluster, part := range parts {
			shares[cluster] = 100 * float64(part) / float64(max(total, 1))
		}
	}
	return shares
}
