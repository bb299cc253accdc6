package survey

import (
	"fmt"
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/traffic"
)

// whyWeightedNotRouted finds an address that DNS gives for a weighted cluster, and that no Service has.
func (v *Survey) whyWeightedNotRouted(imp *model.Import) Trouble {
	for _, cluster := range slices.Sorted(maps.Keys(imp.Weighted)) {
		for _, addr := range imp.Weighted[cluster] {
			if v.Derived != nil && !slices.Contains(kube.ClusterIPs(v.Derived.Weighted[marks.ServiceKey(imp.Key, cluster)]), addr) {
				return v.blameAllocator(imp.Key, fmt.Sprintf("no Service routes %s, its address for %s", addr, cluster), serviceQuotas)
			}
		}
	}
	return Trouble{}
}

// WhyUnweighted says why DNS gives the plain answer for a service with weights, or which other setting they undo.
func (v *Survey) WhyUnweighted(service model.Service) Trouble {
	const plain = "its answers ignore its weights, apart from those of 0, as "
	imp := service.Import
	switch {
	case len(imp.Weights) > 0 && imp.Traffic.NodeOnly:
		return Trouble{Why: plain + "internalTrafficPolicy is Local", Fix: "remove the weights, or that policy"}
	case len(imp.Weights) > 0 && imp.Traffic.AffinitySeconds > 0 && !v.Decide(service).LacksAddresses():
		return Trouble{Why: traffic.AffinityAgainstWeights, Fix: "remove sessionAffinity, or steer by " + marks.Prefer + " in place of weights"}
	case !v.Decide(service).LacksAddresses():
		return Trouble{}
	case len(v.proxiedAddrs(service)) == 0:
		return Trouble{Why: plain + "it has no derived Service", Fix: "remove the weights or, with a pool, add `route` to the Corefile"}
	case len(imp.Weights) > model.MaxWeighted:
		return Trouble{Why: fmt.Sprintf(plain+"more than %d clusters export it", model.MaxWeighted), Fix: "order them with " + marks.Prefer}
	}
	return v.blameAllocator(imp.Key, "some of its answers ignore its weights, as a cluster has no address of its own yet", serviceQuotas)
}
