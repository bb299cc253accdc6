// Package merge works an import out from a service's exports, as KEP-1645 says. It is a pure function, so all members agree.
package merge

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// Export is one cluster's export of a service.
type Export struct {
	Cluster string
	// Created is the ServiceExport's creation time, in Unix seconds.
	Created int64
	Service exported.Service
	Weight  *int
	// Permille is the export's part of the traffic in thousandths, if its weight was given as a percentage.
	Permille int
	// Drained is true if the export is drained on the hub. It then has no say in how the service is steered.
	Drained bool
}

// Result is the merge of a service's exports.
type Result struct {
	Service exported.Service
	// Clusters lists the exporting clusters in order of name.
	Clusters  []string
	Weights   model.Weights
	Conflicts []Conflict
}

// Conflict is a field that the exports disagree on.
type Conflict struct {
	Reason  mcs.ServiceExportConditionReason
	Message string
}

// Merge takes at least one export. The oldest wins each conflict, and of two that are as old, the one with the lower cluster ID.
// The steering annotations come from the oldest that is not drained, so that a retired primary no longer gives the order.
func Merge(exports []Export) Result {
	exports = slices.Clone(exports)
	slices.SortFunc(exports, func(a, b Export) int {
		return cmp.Or(cmp.Compare(a.Created, b.Created), cmp.Compare(a.Cluster, b.Cluster))
	})
	result := Result{Service: exports[0].Service, Clusters: make([]string, 0, len(exports))}
	union, firstClash := unionOfPorts(exports)
	result.Service.Ports = union
	result.Service.Families = unionOfFamilies(exports)
	for _, export := range exports {
		result.Clusters = append(result.Clusters, export.Cluster)
	}
	slices.Sort(result.Clusters)
	result.Weights = weightsOf(exports)
	if !slices.ContainsFunc(exports, func(export Export) bool { return !export.Service.Equal(&exports[0].Service) }) {
		return result
	}
	steerers := slices.DeleteFunc(slices.Clone(exports), func(export Export) bool { return export.Drained })
	if len(steerers) == 0 {
		steerers = exports
	}
	result.Service.Annotations = withSteering(result.Service.Annotations, steerers[0].Service.Annotations)
	conflict, found := portConflict(exports, firstClash)
	if found {
		result.Conflicts = append(result.Conflicts, conflict)
	}
	for _, field := range fields {
		conflict, found := field.conflictAmong(exports)
		if !found && field.reason == steering.reason {
			conflict, found = steering.conflictAmong(steerers)
		}
		if found {
			result.Conflicts = append(result.Conflicts, conflict)
		}
	}
	return result
}

// withSteering returns some annotations with their steering keys taken from others. It changes neither map, and either may be nil.
func withSteering(annotations, from map[string]string) map[string]string {
	merged := maps.Collect(maps.All(annotations))
	for _, key := range marks.Steering {
		delete(merged, key)
		if value, isSet := from[key]; isSet {
			merged[key] = value
		}
	}
	return merged
}

// unionOfFamilies returns every export's IP families, with those of the oldest export first.
func unionOfFamilies(exports []Export) []model.Family {
	union := slices.Clone(exports[0].Service.Families)
	for _, export := range exports[1:] {
		for _, family := range export.Service.Families {
			if !slices.Contains(union, family) {
				union = append(union, family)
			}
		}
	}
	return union
}

// field is something that exports can disagree on. The oldest decides it, apart from the IP families.
type field struct {
	name   string
	reason mcs.ServiceExportConditionReason
	// value is the same text for values that agree. It is "" where the field does not apply.
	value func(exported.Service) string
}

var fields = []field{
	{"type", mcs.ServiceExportReasonTypeConflict, func(s exported.Service) string { return string(TypeOf(s)) }},
	{"sessionAffinity", mcs.ServiceExportReasonSessionAffinityConflict, func(s exported.Service) string {
		if s.AffinitySeconds > 0 {
			return "ClientIP"
		}
		return "None"
	}},
	{"sessionAffinityConfig", mcs.ServiceExportReasonSessionAffinityConfigConflict, func(s exported.Service) string {
		if s.AffinitySeconds == 0 {
			return ""
		}
		return fmt.Sprint(s.AffinitySeconds, " seconds")
	}},
	{"internalTrafficPolicy", mcs.ServiceExportReasonInternalTrafficPolicyConflict, func(s exported.Service) string {
		return cmp.Or(s.InternalTrafficPolicy, "Cluster")
	}},
	{"trafficDistribution", mcs.ServiceExportReasonTrafficDistributionConflict, func(s exported.Service) string {
		// PreferClose is the older name of PreferSameZone.
		if s.TrafficDistribution == "PreferClose" {
			return "PreferSameZone"
		}
		return cmp.Or(s.TrafficDistribution, "none")
	}},
	{"ipFamilies", mcs.ServiceExportReasonIPFamilyConflict, func(s exported.Service) string { return asSet(s.Families) }},
	{"exportedLabels", mcs.ServiceExportReasonLabelsConflict, func(s exported.Service) string { return asPairs(s.Labels) }},
	{"exportedAnnotations", mcs.ServiceExportReasonAnnotationsConflict, func(s exported.Service) string {
		return asPairs(withSteering(s.Annotations, nil))
	}},
}

// steering is the part of the annotations that only the exports which are not drained must agree on.
var steering = field{"exportedAnnotations", mcs.ServiceExportReasonAnnotationsConflict, func(s exported.Service) string {
	return asPairs(withSteering(nil, s.Annotations))
}}

// conflictAmong takes the exports oldest first, and names the first that differs from the winner.
func (f field) conflictAmong(exports []Export) (Conflict, bool) {
	winner := exports[0]
	won := f.value(winner.Service)
	for _, other := range exports[1:] {
		lost := f.value(other.Service)
		if lost == won || lost == "" || won == "" {
			continue
		}
		outcome := fmt.Sprintf("%s wins, as %s", winner.Cluster, whyItWins(&winner, &other))
		if f.reason == mcs.ServiceExportReasonIPFamilyConflict {
			outcome = "the import has their union, and each family leads only to the clusters that have it"
		}
		message := fmt.Sprintf("%s: %s has %.200s and %s has %.200s; %s.", f.name, winner.Cluster, won, other.Cluster, lost, outcome)
		return Conflict{f.reason, message}, true
	}
	return Conflict{}, false
}

func whyItWins(winner, loser *Export) string {
	if winner.Created == loser.Created {
		return "their exports are as old and its cluster ID is lower"
	}
	return "its export is older"
}

// TypeOf returns the type of a service's import.
func TypeOf(service exported.Service) mcs.ServiceImportType {
	if service.Headless {
		return mcs.Headless
	}
	return mcs.ClusterSetIP
}

func asSet[T fmt.Stringer](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	return sortedList(texts)
}

func asPairs(pairs map[string]string) string {
	var texts []string
	for key, value := range pairs {
		texts = append(texts, fmt.Sprintf("%s=%q", key, value))
	}
	return sortedList(texts)
}

func sortedList(texts []string) string {
	slices.Sort(texts)
	return "[" + strings.Join(texts, ", ") + "]"
}
