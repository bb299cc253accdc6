package imports

import (
	"context"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/hub/merge"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

type (
	sliceWriter = reconcile.SliceWriter[*discoveryv1.EndpointSlice, imported.Slice]
	wantedSlice = reconcile.Wanted[*discoveryv1.EndpointSlice, imported.Slice]
)

func (i *Importer) writer() sliceWriter {
	api := i.local.Cluster.SliceAPI
	return sliceWriter{
		API:   api,
		Cache: i.slices,
		RefOf: func(slice *imported.Slice) kube.Ref { return slice.Ref },
		// Its name shows that it is ours, and that an edit has removed the label.
		Unwatched: func(ctx context.Context, wanted *discoveryv1.EndpointSlice) error {
			_, err := api(wanted.Namespace).Update(ctx, wanted, metav1.UpdateOptions{})
			return err
		},
	}
}

func (i *Importer) slicesOf(key model.Key) []*imported.Slice {
	return i.slices.ByIndex(slicesByService, key.String())
}

// slicePlan is what one of a service's slices should be. Exactly one of fresh and kept is set.
type slicePlan struct {
	fresh  *hub.Object     // fresh is the hub's slice to copy.
	kept   *imported.Slice // kept is an imported slice whose endpoints stay as they are, since the hub cannot give them.
	routes *merge.Routes   // routes is nil if the slice's export is not known.
	region string          // region stands before its zones' names, unless it is "".
	shown  kube.Showing
}

// planSlices gives the fresh and the kept slices the ports that the merge leaves each member.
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

func (p slicePlan) ready() int {
	if p.kept != nil {
		return p.kept.Ready
	}
	return p.fresh.Ready
}

// summary returns what will be known of the slice once it is written, as far as the traffic decision looks.
func (p slicePlan) summary() *imported.Slice {
	var slice imported.Slice
	if p.kept != nil {
		slice = *p.kept
	} else {
		slice = imported.Slice{Service: p.fresh.Service, Member: p.fresh.Member, Family: p.fresh.Slice.Family, Ready: p.fresh.Ready}
		slice.Ports = p.fresh.Slice.Ports
		slice.Key = imported.SliceKey(p.fresh)
	}
	if p.routes != nil {
		slice.RoutedPorts = p.routes.Apply(slice.Ports)
		slice.PortsLost = p.routes.AllLost
	}
	return &slice
}

// syncSlices makes the service's slices the planned ones, and shows in them which are left out of an import's traffic.
// The import may be nil.
func (i *Importer) syncSlices(ctx context.Context, imp *kube.ServiceImport, found gathered, result merge.Result) error {
	plans := planSlices(found, result)
	if result.Service.TrafficDistribution != "" {
		i.planRegions(plans, found.current)
	}
	wait := i.planStages(imp, plans, found.current)
	wanted := make([]wantedSlice, len(plans))
	for n, plan := range plans {
		if plan.kept != nil {
			wanted[n] = i.wantKept(ctx, plan)
		} else {
			wanted[n] = i.wantFresh(plan)
		}
		wanted[n].Urgent = func(existing *imported.Slice) bool {
			return existing.Shown.Stage != plan.shown.Stage || existing.Ready > plan.ready()
		}
	}
	defer i.expectNoEchoes(found.current)
	err := i.writer().Apply(ctx, wanted, found.current)
	if wait > 0 && err == nil { // A sync that has failed is tried again anyway.
		i.wake(found.key, wait)
	}
	return err
}

// planStages gives each plan what its slice should show now. It returns the time after which that will change by itself, or 0.
func (i *Importer) planStages(imp *kube.ServiceImport, plans []slicePlan, current []*imported.Slice) time.Duration {
	isLeftOut := func(slice *imported.Slice) bool { return slice.Shown.Stage != kube.Routed }
	if !mayLeaveOut(imp) && !slices.ContainsFunc(current, isLeftOut) {
		return 0
	}
	planned := make([]*imported.Slice, len(plans))
	for n, plan := range plans {
		planned[n] = plan.summary()
	}
	byKey := make(map[model.Key]*imported.Slice, len(current))
	for _, slice := range current {
		byKey[slice.Key] = slice
	}
	transitions := make([]kube.Transition, len(plans))
	for n, goal := range i.goals(imp, planned) {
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

func (i *Importer) deleteSlices(ctx context.Context, key model.Key) error {
	return i.writer().Apply(ctx, nil, i.slicesOf(key))
}

// isCarriedOut reports whether a slice, which may be nil, is as a plan for a fresh one has it.
func (p slicePlan) isCarriedOut(slice *imported.Slice) bool {
	return slice != nil && slice.IsCopyOf(p.fresh) && p.fits(slice)
}

// isEcho reports whether the watch has only brought back this replica's own update, which needs no further sync.
func (i *Importer) isEcho(old, next *imported.Slice) bool {
	if old == nil {
		return false
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	plan, wasUpdated := i.updating[old.Key]
	delete(i.updating, old.Key)
	return wasUpdated && plan.isCarriedOut(next)
}

// expectNoEchoes ends a sync's writes. Any that the watch shows later is taken for news.
func (i *Importer) expectNoEchoes(current []*imported.Slice) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, slice := range current {
		delete(i.updating, slice.Key)
	}
}

func (i *Importer) wantFresh(plan slicePlan) wantedSlice {
	return wantedSlice{Key: imported.SliceKey(plan.fresh), Build: func(existing *imported.Slice) (*discoveryv1.EndpointSlice, error) {
		if plan.isCarriedOut(existing) {
			return nil, reconcile.ErrUpToDate
		}
		if existing != nil {
			i.mu.Lock()
			i.updating[existing.Key] = plan
			i.mu.Unlock()
		}
		object := imported.SliceFor(plan.fresh, plan.routes, plan.region)
		plan.shown.Apply(object)
		return object, nil
	}}
}

// wantKept changes all that it can without the hub, which is the labels, the ports, the region and the stage.
func (i *Importer) wantKept(ctx context.Context, plan slicePlan) wantedSlice {
	slice := plan.kept
	if plan.fits(slice) {
		return wantedSlice{Key: slice.Key}
	}
	return wantedSlice{Key: slice.Key, Build: func(*imported.Slice) (*discoveryv1.EndpointSlice, error) {
		object, err := i.local.Cluster.DiscoveryV1().EndpointSlices(slice.Namespace).Get(ctx, slice.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		object = kube.AsExported(object)
		object.Labels = labels.Merge(object.Labels, imported.SliceLabels(slice.Service.Name, slice.Member))
		portsLost := slice.PortsLost
		if plan.routes != nil {
			routed := exported.Slice{Ports: plan.routes.Apply(slice.Ports)}
			object.Ports, portsLost = routed.Object().Ports, plan.routes.AllLost
		}
		imported.RequalifyZones(object, slice.Region, plan.region)
		hub.Origin{Stamp: slice.Stamp, Source: slice.Source, Ports: slice.Ports, Region: plan.region}.Annotate(object, portsLost)
		plan.shown.Apply(object)
		return object, nil
	}}
}
