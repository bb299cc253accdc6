// Package export turns a cluster's ServiceExports into objects on the hub, and keeps their status.
package export

import (
	"cmp"
	"context"
	"maps"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/hub/merge"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/traffic"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// service is what is kept of each of the cluster's Services.
type service struct {
	key model.Key
	exported.Service
	frontend
	externalName, derived bool      // neither can be exported
	importKey             model.Key // of a derived one
	weighted              string
	defaultOrder          string // the tiers that its plugin has given the import
	ignored               []ignored
	restrictions          []marks.Restriction
}

// NotImported selects the slices that stand behind a Service.
const NotImported = discoveryv1.LabelServiceName + ",!" + mcs.LabelSourceCluster

// serviceSlice is what is kept of a slice that stands behind a Service.
type serviceSlice struct {
	own         *hub.Object // unless it is a copy of an imported one
	copiedPorts []string    // if it is
}

var slicesByService = kube.Index[serviceSlice]{Name: "service", Values: func(slice *serviceSlice) []string {
	if slice.own == nil {
		return nil
	}
	return []string{slice.own.Service.String()}
}}

var derivedByImport = kube.Index[service]{Name: "import", Values: func(s *service) []string {
	if !s.derived {
		return nil
	}
	return []string{s.importKey.String()}
}}

var exportsByNamespace = kube.ByNamespace(func(export *kube.ServiceExport) model.Key { return kube.KeyOf(export) })

// Local is watch caches of all that the cluster's own exports are made from.
type Local struct {
	ClusterID  string
	Cluster    *kube.Client
	Exports    *kube.Cache[kube.ServiceExport]
	Namespaces *kube.Cache[Namespace]

	policy   NamespacePolicy
	hub      Hub
	imported func(service model.Key) *merge.Export
	hosts    *hosts
	services *kube.Cache[service]
	slices   *kube.Cache[serviceSlice]
	changed  func(service model.Key, priority reconcile.Priority)
}

// Listener hears of changes to a Local.
type Listener interface {
	// OfferChanged is called for an export, or the Service or slices of one.
	OfferChanged(model.Key, reconcile.Priority)
	// StatusChanged is apart from that, so that writing a failure into a status does not cut its back-off short.
	StatusChanged(model.Key)
	NamespaceChanged(name string)
}

// Hub is what a cluster's offers need to know of the hub.
type Hub interface {
	// OwnProperties returns the cluster's, and whether they are known.
	OwnProperties() (map[string]string, bool)
	// OwnExport returns what the hub has of the cluster's export, or nil.
	OwnExport(service model.Key) *hub.Export
}

// Options say which cluster a Local is of.
type Options struct {
	ClusterID  string
	Cluster    *kube.Client
	Namespaces NamespacePolicy
	Lookup     Lookup // for load balancers' names
	Log        logs.Logger
	// Imported returns the cluster's own export as its import remembers it, or nil.
	Imported func(service model.Key) *merge.Export
}

// NewLocal returns empty caches.
func NewLocal(options Options, onHub Hub, listener Listener) *Local {
	l := &Local{ClusterID: options.ClusterID, Cluster: options.Cluster, policy: options.Namespaces, hub: onHub, changed: listener.OfferChanged}
	l.imported = options.Imported
	l.hosts = newHosts(options.Lookup, func(key model.Key) { l.inputChanged(key, reconcile.Removal) }, options.Log)
	l.Exports = kube.NewCache(func(old, next *kube.ServiceExport) {
		key := kube.KeyOf(cmp.Or(next, old))
		switch {
		case next == nil || (old != nil && !old.DeletionTimestamp.Equal(next.DeletionTimestamp)):
			listener.OfferChanged(key, reconcile.Removal)
		case old != nil && old.UID == next.UID && old.Generation == next.Generation &&
			maps.Equal(old.Annotations, next.Annotations) && maps.Equal(old.Labels, next.Labels):
			listener.StatusChanged(key)
		default:
			listener.OfferChanged(key, reconcile.Routine)
		}
	}, exportsByNamespace)
	l.Namespaces = kube.NewCache(func(old, next *Namespace) {
		if old == nil || next == nil || *old != *next {
			listener.NamespaceChanged(cmp.Or(next, old).Name)
		}
	}, withAcceptFrom)
	l.services = kube.NewCache(func(old, next *service) { l.inputChanged(cmp.Or(next, old).key, reconcile.Routine) }, derivedByImport)
	l.slices = kube.NewCache(func(old, next *serviceSlice) {
		before, after := cmp.Or(old, &serviceSlice{}).own, cmp.Or(next, &serviceSlice{}).own
		for _, own := range kube.Present(before, after) {
			l.inputChanged(own.Service, PriorityOf(before, after))
		}
	}, slicesByService)
	return l
}

// ExportsIn lists a namespace's ServiceExports.
func (l *Local) ExportsIn(namespace string) []model.Key {
	return l.Exports.KeysByIndex(exportsByNamespace, namespace)
}

func (l *Local) inputChanged(key model.Key, priority reconcile.Priority) {
	if l.Exports.Get(key) != nil {
		l.changed(key, priority)
	}
}

// Run keeps the caches current until ctx ends.
func (l *Local) Run(ctx context.Context, health *kube.Health) {
	const access = "serviceexports, services, endpointslices and namespaces"
	run.Together(ctx,
		kube.Follow(l.Cluster.Exports.Collection(), readExport, l.Exports, health, access),
		kube.Follow(l.Cluster.Core("services", ""), readService, l.services, health, access),
		kube.Follow(l.Cluster.Slices(NotImported), l.readServiceSlice, l.slices, health, access),
		kube.Follow(l.Cluster.Namespaces(), l.readNamespace, l.Namespaces, health, access),
		l.hosts.run,
	)
}

// Err says why the caches are not current, or is nil.
func (l *Local) Err() error {
	return cmp.Or(l.Exports.Err(), l.services.Err(), l.slices.Err(), l.Namespaces.Err())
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
		importKey:    marks.ImportOf(object),
		weighted:     marks.WeightedOf(object),
		defaultOrder: object.Annotations[marks.Prefer],
		ignored:      ignoredOnService(object),
		restrictions: restrictionsOnService(object),
	}
}

func (l *Local) readServiceSlice(object *discoveryv1.EndpointSlice) *serviceSlice {
	if object.Labels[discoveryv1.LabelManagedBy] == marks.Manager {
		return &serviceSlice{copiedPorts: kube.RoutedPorts(object)}
	}
	return &serviceSlice{own: l.readSlice(object)}
}

// Copies returns those behind each of an import's derived Services, by weighted cluster. Its own Service's are under "".
func (l *Local) Copies(imp model.Key) map[string]traffic.Copies {
	all := map[string]traffic.Copies{}
	for _, derived := range l.services.ByIndex(derivedByImport, imp.String()) {
		all[derived.weighted] = func(imported *model.Slice) []string {
			return cmp.Or(l.slices.Get(marks.CopyKey(imported, derived.weighted)), &serviceSlice{}).copiedPorts
		}
	}
	return all
}

// DefaultOrder returns the tiers that the Corefile gives an import, as its derived Service shows them, or "".
func (l *Local) DefaultOrder(imp model.Key) string {
	for _, derived := range l.services.ByIndex(derivedByImport, imp.String()) {
		if derived.weighted == "" {
			return derived.defaultOrder
		}
	}
	return ""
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
	read := hub.NewSlice(l.ClusterID, key, object.Name, &slice)
	read.Source = object.ResourceVersion
	return read
}
