package imports

import (
	"slices"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
)

// statesOf returns those of the clusters that are not live.
func (i *Importer) statesOf(clusters []string) model.Members {
	states := model.Members{}
	for _, cluster := range clusters {
		state := i.view.StateOf(cluster)
		if state != model.MemberLive {
			states[cluster] = state
		}
	}
	return states
}

var importsByMember = kube.Index[kube.ServiceImport]{Name: "member", Values: func(imp *kube.ServiceImport) (members []string) {
	if !IsOurs(imp) {
		return nil
	}
	if len(imp.Status.Clusters) == 0 { // a new import's status waits for its address
		for _, member := range memoryOf(imp).Members {
			members = append(members, member.ID)
		}
	}
	for _, status := range imp.Status.Clusters {
		members = append(members, status.Cluster)
	}
	return members
}}

// From returns our imports that a member has a part in.
func (i *Importer) From(member string) []*kube.ServiceImport {
	return i.Imports.ByIndex(importsByMember, member)
}

// Applied reports whether every import shows a member's state or, if it has departed, is rid of it.
func (i *Importer) Applied(member string) bool {
	departed := i.view.LeaseOf(member).Departure() != 0
	state := i.view.StateOf(member)
	return !slices.ContainsFunc(i.From(member), func(imp *kube.ServiceImport) bool {
		namespace := i.local.Namespaces.Get(model.Key{Name: imp.Namespace})
		if namespace == nil || namespace.Terminating { // it is no longer kept
			return false
		}
		return departed || model.ParseMembers(imp.Annotations[marks.Members]).State(member) != state
	})
}

// ReadyEndpoints counts the imported endpoints that are ready, by source cluster.
func (i *Importer) ReadyEndpoints() map[string]int {
	counts := map[string]int{}
	for _, slice := range i.slices.List() {
		counts[slice.member] += slice.ready
	}
	return counts
}
