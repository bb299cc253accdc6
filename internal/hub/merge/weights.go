package merge

import (
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/utils/ptr"
)

// weightsOf returns each cluster's weight, or nil if no export has one. Weights never conflict, since each export sets only its own.
func weightsOf(exports []Export) model.Weights {
	if !slices.ContainsFunc(exports, func(export Export) bool { return export.Weight != nil }) {
		return nil
	}
	weights := model.Weights{}
	for _, export := range exports {
		weights[export.Cluster] = ptr.Deref(export.Weight, model.DefaultWeight)
	}
	if slices.ContainsFunc(exports, func(export Export) bool { return export.Permille > 0 }) {
		applyPercentages(weights, exports)
	}
	return weights
}

// applyPercentages gives each export with a percentage that part of the traffic, and divides the rest among the others by their weights.
func applyPercentages(weights model.Weights, exports []Export) {
	rest, others := model.MaxWeight, 0
	for _, export := range exports {
		rest -= export.Permille
		if export.Permille == 0 {
			others += weights[export.Cluster]
		}
	}
	for _, export := range exports {
		switch weight := weights[export.Cluster]; {
		case export.Permille > 0 || weight == 0 || rest <= 0:
			weights[export.Cluster] = export.Permille
		default:
			weights[export.Cluster] = max(1, weight*rest/others)
		}
	}
	// Whole percentages are shown as users wrote them.
	if !slices.ContainsFunc(slices.Collect(maps.Values(weights)), func(weight int) bool { return weight%10 != 0 }) {
		for cluster := range weights {
			weights[cluster] /= 10
		}
	}
}
