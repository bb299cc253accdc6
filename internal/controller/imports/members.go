package imports

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/source"
	"github.com/clusterset/clusterset/internal/traffic"
)

// statesOf returns those of the clusters that are not live, as far as a service goes.
func (i *Importer) statesOf(service model.Key, clusters []string) model.Members {
	states := model.Members{}
	for _, cluster := range clusters {
		state := i.hubCache.StateFor(cluster, service)
		if state != model.MemberLive {
			states[cluster] = state
		}
	}
	return states
}

// showStates corrects the members' states and weights on an import, and returns it as it now is. It comes before all else in a sync:
// the plugin fails over by this one write, and must know a new member's weight before it sees that member's slices.
func (i *Importer) showStates(
	ctx context.Context,
	imp *kube.ServiceImport,
	states model.Members,
	weights model.Weights,
) (*kube.ServiceImport, error) {
	if imp == nil {
		return nil, nil
	}
	// A member that is leaving keeps its weight until its slices have gone.
	earlier, _ := model.ParseWeights(imp.Annotations[marks.Weights])
	shown := model.Weights{}
	maps.Copy(shown, earlier)
	maps.Copy(shown, weights)
	if imp.Annotations[marks.Members] == states.String() && maps.Equal(shown, earlier) {
		return imp, nil
	}
	patch := kube.MetadataPatch{ResourceVersion: imp.ResourceVersion, Annotations: map[string]*string{
		marks.Members: exported.Optional(states.String()),
		marks.Weights: exported.Optional(shown.String()),
	}}
	written, err := i.local.Cluster.Imports.Patch(ctx, kube.KeyOf(imp), patch.Encode())
	if err != nil {
		return nil, err
	}
	return written, kube.AwaitWrite(ctx, i.Imports, written)
}

// mayLeaveOut is false for an import that is nil, or whose members are all live and in no order.
func mayLeaveOut(imp *kube.ServiceImport) bool {
	return imp != nil && imp.Annotations[marks.Members]+imp.Annotations[marks.Prefer]+imp.Annotations[marks.Weights] != ""
}

// goals returns the stage that each of an import's slices should go to, as kube.Transition has it. The import may be nil.
func (i *Importer) goals(imp *kube.ServiceImport, current []*imported.Slice) []kube.Stage {
	goals := make([]kube.Stage, len(current))
	if !mayLeaveOut(imp) {
		return goals
	}
	service := imported.Outline(source.ConvertImport(imp), current)
	if service.Import == nil {
		return goals
	}
	decision := traffic.Decide(service, i.local.ClusterID)
	for n, slice := range service.Slices {
		switch {
		case !decision.LeftOut(slice):
		case decision.IsUp(slice):
			goals[n] = kube.Terminating
		default:
			goals[n] = kube.NotServing
		}
	}
	return goals
}

var importsByMember = kube.Index[kube.ServiceImport]{Name: "member", Values: func(imp *kube.ServiceImport) (members []string) {
	if !imported.IsOurs(imp) {
		return nil
	}
	if len(imp.Status.Clusters) == 0 { // a new import's status waits for its address
		for _, member := range imported.MemoryOf(imp).Members {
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

// Applied reports whether every import, its slices and its derived Service show a member's state or, if it has departed, are rid of it.
// The heartbeat asks several times a second until they do, so the import that lagged the last time is looked at first.
func (i *Importer) Applied(subject hub.Subject) bool {
	member := subject.Member()
	if service, isService := subject.Service(); isService {
		return !i.isFromAndLags(service, member)
	}
	if i.isFromAndLags(i.lagged, member) {
		return false
	}
	for _, imp := range i.From(member) {
		if i.lags(imp, member) {
			i.lagged = kube.KeyOf(imp)
			return false
		}
	}
	return true
}

func (i *Importer) isFromAndLags(key model.Key, member string) bool {
	imp := i.Imports.Get(key)
	return imp != nil && slices.Contains(importsByMember.Values(imp), member) && i.lags(imp, member)
}

func (i *Importer) lags(imp *kube.ServiceImport, member string) bool {
	namespace := i.local.Namespaces.Get(model.Key{Name: imp.Namespace})
	if namespace == nil || namespace.Terminating { // it is no longer kept
		return false
	}
	departed := i.hubCache.LeaseOf(member).Departure() != 0
	shown := model.ParseMembers(imp.Annotations[marks.Members]).State(member)
	return departed || shown != i.hubCache.StateFor(member, kube.KeyOf(imp)) || i.slicesLag(imp) || i.copiesLag(imp, member)
}

// slicesLag reports whether gateways have yet to be shown what an import says.
func (i *Importer) slicesLag(imp *kube.ServiceImport) bool {
	current := i.slicesOf(kube.KeyOf(imp))
	for n, goal := range i.goals(imp, current) {
		if (current[n].Shown.Stage == kube.Routed) != (goal == kube.Routed) {
			return true
		}
	}
	return false
}

// copiesLag reports whether kube-proxy has yet to be given what an import says of a member. That is the plugin's leader's job.
func (i *Importer) copiesLag(imp *kube.ServiceImport, member string) bool {
	key := kube.KeyOf(imp)
	service := imported.Outline(source.ConvertImport(imp), i.slicesOf(key))
	copies := i.local.Copies(key)
	if service.Import == nil || copies[""] == nil {
		return false
	}
	service.Import.Traffic.Prefer = cmp.Or(service.Import.Traffic.Prefer, i.local.DefaultOrder(key))
	decision := traffic.Decide(service, i.local.ClusterID)
	uncopied := decision.Uncopied(copies[""])
	isMembers := func(slice *model.Slice) bool { return slice.In(member) }
	if service.Import.Members.State(member) == model.MemberLive {
		return slices.ContainsFunc(uncopied, isMembers)
	}
	// Without another endpoint to go to, kube-proxy falls back to those that are left out.
	isRouted := func(slice *model.Slice) bool { return len(copies[""](slice)) > 0 }
	if len(uncopied) > 0 && !slices.ContainsFunc(service.Slices, isRouted) {
		return true
	}
	// A plugin without cluster_id decides otherwise, so a copy may stay if it is right for either.
	withoutID := traffic.Decide(service, "")
	for _, behind := range copies {
		if slices.ContainsFunc(decision.StillRouted(behind), isMembers) && slices.ContainsFunc(withoutID.StillRouted(behind), isMembers) {
			return true
		}
	}
	return false
}

// ReadyEndpoints counts the imported endpoints that are ready, by source cluster.
func (i *Importer) ReadyEndpoints() map[string]int {
	counts := map[string]int{}
	for _, slice := range i.slices.List() {
		counts[slice.Member] += slice.Ready
	}
	return counts
}
