package imports

import (
	"slices"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/traffic"
)

// statesOf returns those of the clusters that are not live.
func (i *Importer) statesOf(clusters []string) model.Members {
	states := model.Members{}
	for _, cluster := range clusters {
		state := i.hubCache.StateOf(cluster)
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

// Applied reports whether every import and its derived Service show a member's state or, if it has departed, are rid of it.
func (i *Importer) Applied(member string) bool {
	departed := i.hubCache.LeaseOf(member).Departure() != 0
	state := i.hubCache.StateOf(member)
	for _, imp := range i.From(member) {
		namespace := i.local.Namespaces.Get(model.Key{Name: imp.Namespace})
		if namespace == nil || namespace.Terminating { // it is no longer kept
			continue
		}
		if departed || model.ParseMembers(imp.Annotations[marks.Members]).State(member) != state || i.copiesLag(imp, member) {
			return false
		}
	}
	return true
}

// copiesLag reports whether kube-proxy has yet to be given what an import says of a member. That is the plugin's leader's job.
func (i *Importer) copiesLag(imp *kube.ServiceImport, member string) bool {
	key := kube.KeyOf(imp)
	if !i.local.IsDerived(key) {
		return false
	}
	service := outline(imp, i.slicesOf(key))
	if service.Import == nil {
		return false
	}
	uncopied := traffic.Decide(service, i.local.ClusterID).Uncopied(i.local.CopiedPorts)
	// A plugin without cluster_id cannot prefer local endpoints, so a copy that only the preference rules out may stay.
	service.Import.Traffic.PreferLocal = false
	stillRouted := traffic.Decide(service, i.local.ClusterID).StillRouted(i.local.CopiedPorts)
	return slices.ContainsFunc(slices.Concat(uncopied, stillRouted), func(slice *model.Slice) bool { return slice.In(member) })
}

// ReadyEndpoints counts the imported endpoints that are ready, by source cluster.
func (i *Importer) ReadyEndpoints() map[string]int {
	counts := map[string]int{}
	for _, slice := range i.slices.List() {
		counts[slice.member] += slice.ready
	}
	return counts
}
