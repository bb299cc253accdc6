// Package extend puts the other clusters' endpoints behind each Service that has the annotation clusterset.local/extend.
//
// It copies the imported slices of the Service's name, so it needs no hub, and sees only what may be imported here.
// It writes only those copies, and never the Service or the Service's own slices.
package extend

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/controller/export"
	"github.com/clusterset/clusterset/internal/controller/health"
	"github.com/clusterset/clusterset/internal/controller/importcache"
	"github.com/clusterset/clusterset/internal/hub/extended"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/source"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// importTime is how long a Service may wait for its import before its users are told, since they often apply it together with its export.
const importTime = 3 * time.Second

// Sources are the parts of the controller that the added slices are made from.
type Sources struct {
	ClusterID string
	Cluster   *kube.Client
	Local     *export.Local
	Current   *importcache.Cache
	Members   *health.Members
}

// Extender syncs the added slices of one Service at a time.
type Extender struct {
	Sources
	// IsOn is false if no Service may be extended. Slices that were added earlier are then removed.
	IsOn bool

	queue *reconcile.Queue
	added *kube.Cache[addedSlice]
	// unimported times how long each Service has been without an import.
	unimported *reconcile.Grace
}

// New returns an extender whose Services are queued in the queue.
func New(from Sources, isOn bool, queue *reconcile.Queue) *Extender {
	e := &Extender{Sources: from, IsOn: isOn, queue: queue, unimported: reconcile.NewGrace(importTime, queue.AddAfter)}
	e.added = kube.NewCache(func(old, next *addedSlice) { queue.Add(cmp.Or(next, old).service) }, addedByService)
	return e
}

// Run watches the added slices until ctx ends.
func (e *Extender) Run(ctx context.Context, watches *kube.Health) {
	kube.Follow(e.Cluster.Slices(marks.Added), readAdded, e.added, watches, "endpointslices")(ctx)
}

// Err says why the watch is not current, or is nil.
func (e *Extender) Err() error { return e.added.Err() }

// Keys lists the Services that ask to be extended, or that have added slices.
func (e *Extender) Keys() []model.Key {
	return append(e.Local.ExtendedKeys(), e.added.IndexedKeys(addedByService)...)
}

// Sync makes a Service's added slices the planned ones.
func (e *Extender) Sync(ctx context.Context, key model.Key) error {
	p := e.plan(key)
	existing := e.added.ByIndex(addedByService, key.String())
	wait := p.advance(existing)
	err := e.write(ctx, p, existing)
	if kube.NeedsWake(wait, err) {
		e.queue.AddAfter(key, wait)
	}
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	e.unimported.Note(key, slices.Contains(p.faults, extended.NoImport))
	if errors.Is(err, reconcile.ErrMore) || e.unimported.StillWaiting(key) {
		return err
	}
	for _, fault := range p.faults {
		err = errors.Join(err, reconcile.Lastingf(fault.Reason, "%s: %s", fault.Message, fault.Fix))
	}
	return err
}

// Lags reports whether a Service's added slices have yet to show which of them get traffic.
// It passes over a slice that has yet to be made, so that a tenant's quota holds no drain up unless its traffic has nowhere else to go.
func (e *Extender) Lags(key model.Key) bool {
	getsTraffic := map[model.Key]bool{}
	for _, planned := range e.plan(key).copies {
		getsTraffic[planned.key] = planned.goal == kube.Routed
	}
	return slices.ContainsFunc(e.added.ByIndex(addedByService, key.String()), func(slice *addedSlice) bool {
		return getsTraffic[slice.Key] != (slice.shown.Stage == kube.Routed)
	})
}

// importOf returns a service's import with the members' present states, or nil.
func (e *Extender) importOf(key model.Key) *model.Import {
	object := e.Current.Imports.Get(key)
	if object == nil || !imported.IsOurs(object) {
		return nil
	}
	imp := source.ConvertImport(object)
	if imp != nil {
		imp.Members = e.Members.StatesFor(object)
	}
	return imp
}
