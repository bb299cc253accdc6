package adopt

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/source"

	discoveryv1 "k8s.io/api/discovery/v1"
)

// Leftovers lists what the cluster has of Lighthouse, apart from the imports and slices that an adoption takes over.
func (a *Adoption) Leftovers(ctx context.Context) (left []string, err error) {
	for _, name := range []string{install.LighthouseAgent, install.LighthouseDNS} {
		deployments, err := a.Deployments(ctx, name)
		if err != nil {
			return nil, err
		}
		for _, deployment := range deployments {
			left = append(left, "Deployment "+kube.KeyOf(deployment).String())
		}
	}
	counts := map[string]int{}
	for key, object := range a.survey.Objects {
		if source.ConvertImport(object) == nil {
			counts["ServiceImports in the namespace "+key.Namespace]++
		}
	}
	all, err := kube.List[*discoveryv1.EndpointSlice](ctx, source.LighthouseSlices(a.Cluster))
	for _, slice := range all {
		if source.IsBrokerCopy(slice) {
			counts["EndpointSlices in the namespace "+slice.Namespace]++
		}
	}
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		left = append(left, fmt.Sprintf("%s: %d", what, counts[what]))
	}
	return left, err
}
