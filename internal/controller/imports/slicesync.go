package imports

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/controller/importcache"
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

// sliceSyncer writes the imported slices of one service at a time.
type sliceSyncer struct {
	Sources
	queue *reconcile.Queue

	mu sync.Mutex
	// updating has the plan of each slice whose update a sync is waiting for, so that the watch event for it starts no further sync.
	updating map[model.Key]slicePlan
}

func newSliceSyncer(sources Sources, queue *reconcile.Queue) *sliceSyncer {
	s := &sliceSyncer{Sources: sources, queue: queue, updating: map[model.Key]slicePlan{}}
	sources.Current.SliceChanged.Add(func(change importcache.SliceChange) {
		if !s.isOwnUpdate(change) {
			queue.Add(cmp.Or(change.Next, change.Old).Service)
		}
	})
	return s
}

func (s *sliceSyncer) writer() sliceWriter {
	return sliceWriter{API: s.Cluster.SliceAPI, Cache: s.Current.Slices, RefOf: func(slice *imported.Slice) kube.Ref { return slice.Ref }}
}

// sync makes the service's slices the planned ones, and shows in them which are left out of an import's traffic.
// The import may be nil.
func (s *sliceSyncer) sync(ctx context.Context, imp *kube.ServiceImport, found gathered, result merge.Result) error {
	plans := planSlices(found, result)
	if result.Service.TrafficDistribution != "" {
		planRegions(s.Hub, plans, found.current)
	}
	s.planChecks(imp, plans, found.current)
	wait := planStages(imp, plans, found.current, s.Hub.ClusterID)
	wanted := make([]wantedSlice, len(plans))
	for n, plan := range plans {
		if plan.kept != nil {
			wanted[n] = s.wantKept(ctx, plan)
		} else {
			wanted[n] = s.wantFresh(plan)
		}
		wanted[n].Urgent = func(existing *imported.Slice) bool {
			return existing.Shown.Stage != plan.shown.Stage || existing.Ready > plan.ready()
		}
	}
	defer s.endUpdates(found.current)
	err := s.writer().Apply(ctx, wanted, found.current)
	switch {
	case !kube.NeedsWake(wait, err):
	case err == nil:
		s.queue.AddAfter(found.key, wait)
	default:
		// A key whose request has failed waits for its turn among the retries, unless its input has changed.
		time.AfterFunc(wait, func() { s.queue.AddChanged(found.key, reconcile.Routine) })
	}
	return err
}

func (s *sliceSyncer) deleteAll(ctx context.Context, key model.Key) error {
	return s.writer().Apply(ctx, nil, s.Current.SlicesOf(key))
}

// isOwnUpdate reports whether the watch has only brought back an update that this replica has just made.
func (s *sliceSyncer) isOwnUpdate(change importcache.SliceChange) bool {
	if change.Old == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	plan, wasUpdated := s.updating[change.Old.Key]
	delete(s.updating, change.Old.Key)
	return wasUpdated && plan.isCarriedOut(change.Next)
}

// endUpdates stops waiting for a sync's updates. One that the watch shows later starts another sync.
func (s *sliceSyncer) endUpdates(current []*imported.Slice) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, slice := range current {
		delete(s.updating, slice.Key)
	}
}

func (s *sliceSyncer) wantFresh(plan slicePlan) wantedSlice {
	return wantedSlice{Key: imported.SliceKey(plan.fresh), Build: func(existing *imported.Slice) (*discoveryv1.EndpointSlice, error) {
		if plan.isCarriedOut(existing) {
			return nil, reconcile.ErrUpToDate
		}
		if existing != nil {
			s.mu.Lock()
			s.updating[existing.Key] = plan
			s.mu.Unlock()
		}
		object := imported.SliceFor(plan.fresh, plan.routes, plan.region, plan.checkPort)
		plan.failing.Apply(object)
		plan.shown.Apply(object)
		return object, nil
	}}
}

// wantKept corrects what it can of a kept slice without the hub: the labels, the ports, the region, the check and the stage.
func (s *sliceSyncer) wantKept(ctx context.Context, plan slicePlan) wantedSlice {
	slice := plan.kept
	if plan.fits(slice) {
		return wantedSlice{Key: slice.Key}
	}
	return wantedSlice{Key: slice.Key, Build: func(*imported.Slice) (*discoveryv1.EndpointSlice, error) {
		object, err := s.Cluster.DiscoveryV1().EndpointSlices(slice.Namespace).Get(ctx, slice.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		object, _ = imported.AsExported(object)
		object.Labels = labels.Merge(object.Labels, imported.SliceLabels(slice.Service.Name, slice.Member))
		portsLost := slice.PortsLost
		if plan.routes != nil {
			routed := exported.Slice{Ports: plan.routes.Apply(slice.Ports)}
			object.Ports, portsLost = routed.Object().Ports, plan.routes.AllLost
		}
		imported.RequalifyZones(object, slice.Region, plan.region)
		origin := hub.Origin{Stamp: slice.Stamp, Source: slice.Source, Ports: slice.Ports, Region: plan.region, CheckPort: plan.checkPort}
		origin.Annotate(object, portsLost)
		plan.failing.Apply(object)
		plan.shown.Apply(object)
		return object, nil
	}}
}
