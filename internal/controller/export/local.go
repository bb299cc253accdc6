// Package export turns a cluster's ServiceExports into objects on the hub, and keeps their status.
//
// [Local] works out what the cluster offers from its own objects, which needs no hub. The [Exporter] publishes those offers.
// It writes only this member's objects, and only what differs. It withdraws nothing until the API server has confirmed that the
// caches are not behind. Endpoints that were imported are never exported.
package export

import (
	"cmp"
	"context"
	"maps"

	"github.com/clusterset/clusterset/internal/controller/hubcache"
	"github.com/clusterset/clusterset/internal/controller/importcache"
	"github.com/clusterset/clusterset/internal/controller/namespaces"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/hub/extended"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// NotImported selects the slices that belong to a Service.
const NotImported = discoveryv1.LabelServiceName + ",!" + mcs.LabelSourceCluster

// service is what the cache keeps of each of the cluster's Services.
type service struct {
	key model.Key
	exported.Service
	frontend
	// Neither an ExternalName nor a Service that was derived from an import can be exported.
	externalName, derived bool
	ignored               []*reconcile.Problem
	restrictions          []marks.Restriction
	// extended is nil unless the Service asks for the other clusters' endpoints.
	extended *extended.Service
}

var extendedServices = kube.Index[service]{Name: "extended", Values: func(own *service) []string {
	if own.extended == nil {
		return nil
	}
	return []string{""}
}}

var slicesByService = kube.Index[hub.Object]{Name: "service", Values: func(slice *hub.Object) []string {
	return []string{slice.Service.String()}
}}

var exportsByNamespace = kube.ByNamespace(func(export *kube.ServiceExport) model.Key { return kube.KeyOf(export) })

// OfferChange says that an export, or its Service or slices, has changed.
type OfferChange struct {
	Service  model.Key
	Priority reconcile.Priority
}

// Sources are the parts of the controller that the cluster's offers depend on, beside its own Services.
type Sources struct {
	Cluster    *kube.Client
	Namespaces *namespaces.Cache
	// Current and Hub have what was last published, which stands in for a weight or a host name that cannot be read now.
	Current *importcache.Cache
	Hub     *hubcache.Cache
}

// Local watches the cluster's ServiceExports, Services and EndpointSlices.
type Local struct {
	Sources
	Exports *kube.Cache[kube.ServiceExport]

	OfferChanged run.Handlers[OfferChange]
	// StatusChanged is for a change to an export's status alone, so that reporting a failure there does not cut its back-off short.
	StatusChanged run.Handlers[model.Key]
	// ExtendedChanged is for a change to a Service that asks for the other clusters' endpoints or used to, or to its own slices.
	ExtendedChanged run.Handlers[model.Key]

	hosts    *hosts
	nodes    *nodes
	services *kube.Cache[service]
	slices   *kube.Cache[hub.Object]
}

// NewLocal returns caches that are empty until they are run. lookup resolves the host names of load balancers.
func NewLocal(sources Sources, lookup Lookup, log logs.Logger) *Local {
	l := &Local{Sources: sources}
	l.hosts = newHosts(lookup, func(key model.Key) { l.inputChanged(key, reconcile.Removal) }, log)
	l.nodes = newNodes(l.nodesChanged)
	l.Exports = kube.NewCache(l.exportChanged, exportsByNamespace)
	l.services = kube.NewCache(func(old, next *service) {
		l.inputChanged(cmp.Or(next, old).key, reconcile.Routine)
		if old != nil && old.extended != nil {
			l.ExtendedChanged.Notify(old.key)
		}
	}, extendedServices)
	l.slices = kube.NewCache(func(old, next *hub.Object) {
		priority := reconcile.Routine
		if old != nil && (next == nil || next.Withdraws(old)) {
			priority = reconcile.Removal
		}
		for _, slice := range kube.Present(old, next) {
			l.inputChanged(slice.Service, priority)
		}
	}, slicesByService)
	return l
}

func (l *Local) exportChanged(old, next *kube.ServiceExport) {
	key := kube.KeyOf(cmp.Or(next, old))
	switch {
	case next == nil || (old != nil && !old.DeletionTimestamp.Equal(next.DeletionTimestamp)):
		l.OfferChanged.Notify(OfferChange{key, reconcile.Removal})
	case old != nil && old.UID == next.UID && old.Generation == next.Generation &&
		maps.Equal(old.Annotations, next.Annotations) && maps.Equal(old.Labels, next.Labels):
		l.StatusChanged.Notify(key)
	default:
		l.OfferChanged.Notify(OfferChange{key, reconcile.Routine})
	}
}

func (l *Local) nodesChanged() {
	for _, export := range l.Exports.List() {
		if export.Annotations[marks.Endpoints] == toNodePort {
			l.OfferChanged.Notify(OfferChange{kube.KeyOf(export), reconcile.Removal})
		}
	}
}

// ExportsIn lists a namespace's ServiceExports.
func (l *Local) ExportsIn(namespace string) []model.Key {
	return l.Exports.KeysByIndex(exportsByNamespace, namespace)
}

func (l *Local) inputChanged(key model.Key, priority reconcile.Priority) {
	if l.Exports.Get(key) != nil {
		l.OfferChanged.Notify(OfferChange{key, priority})
	}
	if l.Extended(key) != nil {
		l.ExtendedChanged.Notify(key)
	}
}

// Extended returns a Service that asks for the other clusters' endpoints, or nil.
func (l *Local) Extended(key model.Key) *extended.Service {
	return cmp.Or(l.services.Get(key), &service{}).extended
}

// ExtendedKeys lists the Services that ask for the other clusters' endpoints.
func (l *Local) ExtendedKeys() []model.Key { return l.services.KeysByIndex(extendedServices, "") }

// SlicesOf returns a Service's own slices.
func (l *Local) SlicesOf(key model.Key) (own []*exported.Slice) {
	for _, object := range l.slices.ByIndex(slicesByService, key.String()) {
		own = append(own, object.Slice)
	}
	return own
}

// Run keeps the caches current until ctx ends.
func (l *Local) Run(ctx context.Context, health *kube.Health) {
	const access = "serviceexports, services and endpointslices"
	run.Together(ctx,
		kube.Follow(l.Cluster.Exports.Collection(), readExport, l.Exports, health, access),
		kube.Follow(l.Cluster.Core("services", ""), readService, l.services, health, access),
		kube.Follow(l.Cluster.Slices(NotImported), l.readSlice, l.slices, health, access),
		l.hosts.run,
		func(ctx context.Context) { l.nodes.run(ctx, l.Cluster) },
	)
}

// Err says why the caches are not current, or is nil.
func (l *Local) Err() error {
	return cmp.Or(l.Exports.Err(), l.services.Err(), l.slices.Err())
}

func readExport(object *kube.ServiceExport) *kube.ServiceExport {
	object.ManagedFields = nil
	maps.DeleteFunc(object.Annotations, func(key, _ string) bool { return !marks.HasOurPrefix(key) && !marks.Means(key, marks.ExportTo) })
	return object
}

func readService(object *corev1.Service) *service {
	return &service{
		key:          kube.KeyOf(object),
		Service:      exported.ServiceOf(object),
		frontend:     frontendOf(object),
		externalName: object.Spec.Type == corev1.ServiceTypeExternalName,
		derived:      marks.IsDerived(object),
		ignored:      ignoredOnService(object),
		restrictions: restrictionsOnService(object),
		extended:     extended.ServiceOf(object),
	}
}

// readSlice keeps only a Service's own slices. Exporting one that came from an import would send it round for ever.
func (l *Local) readSlice(object *discoveryv1.EndpointSlice) *hub.Object {
	_, imported := object.Labels[mcs.LabelSourceCluster]
	copied := object.Labels[discoveryv1.LabelManagedBy] == marks.Manager
	slice, hasAddresses := exported.SliceOf(object)
	if imported || copied || !hasAddresses {
		return nil
	}
	slice.DropUnusable()
	key := model.Key{Namespace: object.Namespace, Name: object.Labels[discoveryv1.LabelServiceName]}
	read := hub.NewSlice(l.Hub.ClusterID, key, object.Name, &slice)
	read.Source = object.ResourceVersion
	return read
}
