package imports

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

// A zone's name is unique only within its region: many clouds call their only zone "default". So where traffic is meant to stay in
// the client's zone, the zones of another region are imported as REGION/ZONE, which is no node's zone and no valid hint.

// regionOf returns the region that a cluster's properties name, or "".
func regionOf(properties map[string]string) string {
	return cmp.Or(properties["region"], properties[corev1.LabelTopologyRegion])
}

// otherRegion returns a member's region if it is known to differ from this cluster's, and else "".
// While either is not known, it returns what the member's imported slices have.
func (i *Importer) otherRegion(member string, imported []*importedSlice) string {
	own, isOwnKnown := i.hubCache.OwnProperties()
	theirs, areTheirsKnown := i.hubCache.PropertiesOf(member)
	switch {
	case !isOwnKnown || !areTheirsKnown:
		n := slices.IndexFunc(imported, func(slice *importedSlice) bool { return slice.member == member && slice.region != "" })
		if n >= 0 {
			return imported[n].region
		}
	case regionOf(own) != "" && !strings.EqualFold(regionOf(own), regionOf(theirs)):
		return regionOf(theirs)
	}
	return ""
}

// planRegions gives each plan the region that its zones are qualified with.
func (i *Importer) planRegions(plans []slicePlan, imported []*importedSlice) {
	regions := map[string]string{}
	for n, plan := range plans {
		member := plan.member()
		if _, isKnown := regions[member]; !isKnown {
			regions[member] = i.otherRegion(member, imported)
		}
		plans[n].region = regions[member]
	}
}

// requalifyZones replaces the region before each zone's name. Either region may be "" for none.
func requalifyZones(slice *discoveryv1.EndpointSlice, from, to string) {
	for n, endpoint := range slice.Endpoints {
		if endpoint.Zone == nil || from == to {
			continue
		}
		zone := *endpoint.Zone
		if from != "" {
			zone = strings.TrimPrefix(zone, from+"/")
		}
		if to != "" {
			zone = to + "/" + zone
		}
		slice.Endpoints[n].Zone = &zone
	}
}
