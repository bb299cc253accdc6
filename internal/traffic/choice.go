package traffic

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/model"
)

// Clusters lists, in order of ID, the clusters that get traffic and have a ready endpoint for it.
func (d Decision) Clusters() (clusters []string) {
	imported := d.importedRoutes()
	for _, slice := range d.service.Slices {
		if !slices.Contains(clusters, slice.Cluster) && d.reasonFor(slice, imported).Serves() {
			clusters = append(clusters, slice.Cluster)
		}
	}
	slices.Sort(clusters)
	return clusters
}

// WhyMoved says in a few words why Clusters differs from what it was. exporters lists the clusters that export the service now.
func (d Decision) WhyMoved(previous, exporters []string) string {
	verdicts, present := map[string]Verdict{}, d.Clusters()
	for _, verdict := range d.Verdicts() {
		verdicts[verdict.Cluster] = verdict
	}
	var causes []string
	for _, cluster := range previous {
		switch {
		case slices.Contains(present, cluster):
		case !slices.Contains(exporters, cluster):
			causes = append(causes, cluster+" no longer exports the service to this cluster")
		default:
			causes = append(causes, whyLost(cluster, verdicts[cluster], present))
		}
	}
	if len(causes) > 0 {
		return strings.Join(causes, "; ")
	}
	added := slices.DeleteFunc(present, func(cluster string) bool { return slices.Contains(previous, cluster) })
	isLaterTier := func(cluster string) bool { return verdicts[cluster].Tier > verdicts[previous[0]].Tier }
	if len(previous) > 0 && d.service.Import.Traffic.MinReady > 1 && slices.ContainsFunc(added, isLaterTier) {
		return "the preferred clusters have fewer ready endpoints than min-ready"
	}
	cause := JoinClusters(added) + " can take traffic"
	if drained := d.drainedClusters(); d.service.Import.Traffic.Manual && len(drained) > 0 {
		cause += ", and is the primary by the drain of " + JoinClusters(drained)
	}
	return cause
}

func (d Decision) drainedClusters() []string {
	states := d.service.Import.Members
	return slices.DeleteFunc(slices.Sorted(maps.Keys(states)), func(cluster string) bool { return !states[cluster].Is(model.MemberDrained) })
}

// whyLost says why a cluster that still exports the service has lost its traffic. The verdict is zero if the cluster has no slice.
func whyLost(cluster string, verdict Verdict, present []string) string {
	switch verdict.Reason {
	case Drained, Unhealthy:
		return fmt.Sprintf("%s is %s", cluster, verdict.State)
	case NotPreferred, Standby:
		return fmt.Sprintf("the order puts %s before %s", JoinClusters(present), cluster)
	case ZeroWeight:
		return cluster + " has the weight 0"
	case NoneReady, "":
		if len(verdict.Failing) > 0 {
			return "the endpoints in " + cluster + " fail their check"
		}
		return cluster + " has no ready endpoint"
	}
	return verdict.String()
}

// JoinClusters names some clusters in a sentence.
func JoinClusters(clusters []string) string {
	if len(clusters) == 0 {
		return "no cluster"
	}
	return strings.Join(clusters, " and ")
}
