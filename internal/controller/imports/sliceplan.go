package imports

import (
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/hub/merge"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/source"
	"github.com/clusterset/clusterset/internal/traffic"
)

// slicePlan is what one of a service's slices should be. Exactly one of fresh and kept is set.
type slicePlan struct {
	// fresh is a slice from the hub, or from the cluster's own Service, that is to be copied.
	fresh *hub.Object
	// kept is an imported slice whose endpoints stay as they are, since the hub has nothing better.
	kept *imported.Slice
	// routes is nil if the slice's export is not known.
	routes *merge.Routes
	// region is put before the name of each zone, unless it is "".
	region string
	// checkPort is 0 unless the slice's endpoints are to be checked.
	checkPort uint16
	failing   imported.Failing
	shown     kube.Showing
}

// planSlices makes a plan for each fresh and each kept slice, with the ports that its member has not lost in a conflict.
func planSlices(found gathered, result merge.Result) []slicePlan {
	routes := make(map[string]*merge.Routes, len(found.sources))
	usual := result.RoutesTo(merge.Export{Service: result.Service})
	for member, source := range found.sources {
		routes[member] = usual
		if !slices.Equal(source.Service.Ports, result.Service.Ports) {
			routes[member] = result.RoutesTo(source.Export)
		}
	}
	plans := make([]slicePlan, 0, len(found.fresh)+len(found.kept))
	for _, from := range found.fresh {
		plans = append(plans, slicePlan{fresh: from, routes: routes[from.Member]})
	}
	for _, slice := range found.kept {
		plans = append(plans, slicePlan{kept: slice, routes: routes[slice.Member]})
	}
	return plans
}

func (p slicePlan) member() string {
	if p.kept != nil {
		return p.kept.Member
	}
	return p.fresh.Member
}

// ready counts the endpoints that will be ready, unless the whole slice is left out.
func (p slicePlan) ready() int {
	if p.kept != nil {
		return p.kept.Ready + p.kept.Failing.CountUnready() - p.failing.CountUnready()
	}
	return p.fresh.Ready - p.failing.CountUnready()
}

func summaries(plans []slicePlan) []*imported.Slice {
	planned := make([]*imported.Slice, len(plans))
	for n, plan := range plans {
		planned[n] = plan.summary()
	}
	return planned
}

// summary returns the slice as it will be once it is written, with only the fields that the traffic decision reads.
func (p slicePlan) summary() *imported.Slice {
	var slice imported.Slice
	if p.kept != nil {
		slice = *p.kept
	} else {
		slice = imported.Slice{Service: p.fresh.Service, Member: p.fresh.Member, Family: p.fresh.Slice.Family}
		slice.Ports = p.fresh.Slice.Ports
		slice.Key = imported.SliceKey(p.fresh)
	}
	slice.Ready = p.ready()
	if p.routes != nil {
		slice.RoutedPorts = p.routes.Apply(slice.Ports)
		slice.PortsLost = p.routes.AllLost
	}
	return &slice
}

// fits reports whether a slice is as planned in all but its endpoints: in its labels, its ports, its region, its check and its stage.
func (p slicePlan) fits(slice *imported.Slice) bool {
	routed := p.routes == nil || (slice.PortsLost == p.routes.AllLost && slices.Equal(slice.RoutedPorts, p.routes.Apply(slice.Ports)))
	checked := slice.CheckPort == p.checkPort && slice.Failing.Equal(p.failing)
	return routed && checked && slice.HasRightLabels && slice.Region == p.region && slice.Shown.Stage == p.shown.Stage
}

// isCarriedOut reports whether a slice is exactly what the plan for a fresh slice asks for. The slice may be nil.
func (p slicePlan) isCarriedOut(slice *imported.Slice) bool {
	return slice != nil && slice.IsCopyOf(p.fresh) && p.fits(slice)
}

// planStages sets the stage that each planned slice should show now. A slice that loses its traffic goes from Routed through Terminating
// to NotServing, as a deleted pod does. It returns how long until a stage must move on, or 0 if none must.
func planStages(imp *kube.ServiceImport, plans []slicePlan, current []*imported.Slice, self string) time.Duration {
	isLeftOut := func(slice *imported.Slice) bool { return slice.Shown.Stage != kube.Routed }
	if !mayLeaveOut(imp) && !slices.ContainsFunc(current, isLeftOut) {
		return 0
	}
	planned := summaries(plans)
	byKey := make(map[model.Key]*imported.Slice, len(current))
	for _, slice := range current {
		byKey[slice.Key] = slice
	}
	transitions := make([]kube.Transition, len(plans))
	for n, goal := range stageGoals(imp, planned, self) {
		transitions[n] = kube.Transition{Family: planned[n].Family, Ports: planned[n].ModelPorts(), Goal: goal, Ready: planned[n].Ready > 0}
		if existing := byKey[planned[n].Key]; existing != nil {
			transitions[n].Exists, transitions[n].Shown = true, existing.Shown
			transitions[n].ShownReady = existing.Ready > 0 && !isLeftOut(existing)
		}
	}
	shown, wait := kube.Advance(transitions, time.Now())
	for n := range plans {
		plans[n].shown = shown[n]
	}
	return wait
}

// mayLeaveOut reports whether an import could leave a member out. It cannot if all are live and it has neither an order nor weights.
func mayLeaveOut(imp *kube.ServiceImport) bool {
	return imp != nil && imp.Annotations[marks.Members]+imp.Annotations[marks.Prefer]+imp.Annotations[marks.Weights] != ""
}

// stageGoals returns the stage that each of an import's slices should reach, by the traffic decision. The import may be nil.
func stageGoals(imp *kube.ServiceImport, current []*imported.Slice, self string) []kube.Stage {
	goals := make([]kube.Stage, len(current))
	if !mayLeaveOut(imp) {
		return goals
	}
	service := imported.Outline(source.ConvertImport(imp), current)
	if service.Import == nil {
		return goals
	}
	decision := traffic.Decide(service, self)
	for n, slice := range service.Slices {
		switch {
		case !decision.LeftOut(slice):
		case decision.MayLinger(slice):
			goals[n] = kube.Terminating
		default:
			goals[n] = kube.NotServing
		}
	}
	return goals
}
