package traffic

import (
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/model"
)

// firstTierNotDrained returns the index of the tier that gets the traffic if failover is manual, or -1 if the order cannot be read.
//
// A tier is drained only if some cluster in it is, and none of its other exporters is not. So a tier whose exports are missing keeps its
// place: they may only have yet to arrive here, while the other members' clients already use them.
func (d Decision) firstTierNotDrained() int {
	if len(d.tiers) == 0 {
		return -1
	}
	states := d.service.Import.Members
	isNotDrained := func(cluster string) bool { return !states[cluster].Is(model.MemberDrained) }
	clusters := slices.DeleteFunc(slices.Collect(maps.Keys(states)), isNotDrained)
	for _, slice := range d.service.Slices {
		clusters = append(clusters, slice.Cluster)
	}
	for i, tier := range d.tiers {
		inTier := slices.DeleteFunc(slices.Clone(clusters), func(cluster string) bool { return !d.isIn(tier, cluster) })
		if len(inTier) == 0 || slices.ContainsFunc(inTier, isNotDrained) {
			return i
		}
	}
	return len(d.tiers)
}

// manualReason says why manual failover leaves a slice out, or is Chosen if it does not.
func (d Decision) manualReason(slice *model.Slice) Reason {
	switch imp := d.service.Import; {
	case !imp.Traffic.Manual:
		return Chosen
	case imp.Members[slice.Cluster].Is(model.MemberDrained):
		return Drained
	case d.tierOf(slice.Cluster) != d.primaryTier:
		return Standby
	}
	return Chosen
}

// PrimaryTier returns the tier that gets the traffic if failover is manual. It reports false if that is none of the listed tiers.
func (d Decision) PrimaryTier() (model.Tier, bool) {
	if !d.service.Import.Traffic.Manual || d.primaryTier < 0 || d.primaryTier == len(d.tiers) {
		return model.Tier{}, false
	}
	return d.tiers[d.primaryTier], true
}

// HasOnlyPrimary reports whether failover is manual, and a cluster is in the tier that gets the traffic, and no other exporter is.
func (d Decision) HasOnlyPrimary(cluster string) bool {
	tier, isListed := d.PrimaryTier()
	return isListed && d.isIn(tier, cluster) && !slices.ContainsFunc(d.service.Slices, func(slice *model.Slice) bool {
		return slice.Cluster != cluster && d.isIn(tier, slice.Cluster)
	})
}
