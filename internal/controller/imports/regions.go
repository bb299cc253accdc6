package imports

import (
	"cmp"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/controller/hubcache"
	"github.com/clusterset/clusterset/internal/hub/imported"

	corev1 "k8s.io/api/core/v1"
)

// A zone's name is unique only within its region: many clouds call their only zone "default". So where traffic is meant to stay in
// the client's zone, the zones of another region are imported as REGION/ZONE, which is no node's zone and no valid hint.

// regionOf returns the region that a cluster's properties name, or "".
func regionOf(properties map[string]string) string {
	return cmp.Or(properties["region"], properties[corev1.LabelTopologyRegion])
}

// otherRegion returns a member's region if it is known to differ from this cluster's, and else "".
// While either is not known, it returns what the member's imported slices have.
func otherRegion(onHub *hubcache.Cache, member string, current []*imported.Slice) string {
	own, isOwnKnown := onHub.OwnProperties()
	theirs, areTheirsKnown := onHub.PropertiesOf(member)
	switch {
	case !isOwnKnown || !areTheirsKnown:
		n := slices.IndexFunc(current, func(slice *imported.Slice) bool { return slice.Member == member && slice.Region != "" })
		if n >= 0 {
			return current[n].Region
		}
	case regionOf(own) != "" && !strings.EqualFold(regionOf(own), regionOf(theirs)):
		return regionOf(theirs)
	}
	return ""
}

// planRegions gives each plan the region that its zones are qualified with.
func planRegions(onHub *hubcache.Cache, plans []slicePlan, current []*imported.Slice) {
	regions := map[string]string{}
	for n, plan := range plans {
		member := plan.member()
		if _, isKnown := regions[member]; !isKnown {
			regions[member] = otherRegion(onHub, member, current)
		}
		plans[n].region = regions[member]
	}
}
