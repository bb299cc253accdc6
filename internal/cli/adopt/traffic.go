package adopt

import (
	"fmt"
	"slices"

	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
)

// Newer releases of Lighthouse copy a Service's traffic fields to its import, and its DNS takes no notice of them.
// Our controller sets them from the exports, and they then decide where traffic goes.

const alignServices = "make the Services the same in every cluster"

// whyTrafficMoves compares an import's traffic fields with those that the merged exports would give it.
func (a *Adoption) whyTrafficMoves(service model.Service, merged exported.Service) string {
	had := service.Import.Traffic
	isNodeOnly := merged.InternalTrafficPolicy == string(corev1.ServiceInternalTrafficPolicyLocal)
	isOwn := func(slice *model.Slice) bool { return slice.In(a.survey.Exports.Seen.ClusterID) }
	isEnforced := a.survey.Settings.Mode() == model.ModeService
	if merged.Headless {
		isEnforced = a.survey.Settings.Locality
	}
	switch {
	case had.NodeOnly && !isNodeOnly:
		return "the oldest export has another internalTrafficPolicy than the import: " + alignServices
	case had.Distribution != "" && had.Distribution != merged.TrafficDistribution:
		return "the oldest export has another trafficDistribution than the import: " + alignServices
	case isNodeOnly && isEnforced && !slices.ContainsFunc(slices.Concat(service.Slices, service.Outgoing), isOwn):
		return "its internalTrafficPolicy is Local and this cluster does not export it, so its traffic would reach nothing: " +
			"set the policy Cluster on the exported Services"
	}
	return ""
}

// whyFamilyLost looks for one of an import's IP families that the cluster's pods can use, and that would no longer be answered.
func (a *Adoption) whyFamilyLost(imp *model.Import, merged exported.Service) string {
	usable := slices.DeleteFunc(slices.Clone(imp.Families), func(family model.Family) bool { return !family.AcceptedBy(a.families) })
	if len(usable) == 0 && len(imp.Families) > 0 {
		const format = "it has only %s, which our controller does not import here: add that to the chart's controller.ipFamilies"
		return fmt.Sprintf(format, imp.Families[0])
	}
	pool := a.survey.Settings.Pool
	for _, family := range usable {
		switch {
		case !family.AcceptedBy(merged.Families):
			return fmt.Sprintf("it has %s, and no export on the hub does: %s", family, alignServices)
		case !imp.Headless && len(imp.Addrs) == 0 && len(pool) > 0 && len(pool.Of(family)) == 0:
			return fmt.Sprintf("it has %s, and the pool has no such range: add one to allocate.cidrs", family)
		}
	}
	return ""
}
