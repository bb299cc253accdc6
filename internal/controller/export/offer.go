package export

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/exportstatus"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// These are reasons of the conditions Valid and Ready. The MCS API defines all but the first three.
const (
	reasonNotSelected = "NamespaceNotSelected"
	reasonInvalid     = "InvalidExport"
	reasonDeleted     = string(exportstatus.ReasonDeleted)
	reasonNoService   = string(mcs.ServiceExportReasonNoService)
	reasonServiceType = string(mcs.ServiceExportReasonInvalidServiceType)
	reasonFailed      = string(mcs.ServiceExportReasonFailed)
	reasonPending     = string(mcs.ServiceExportReasonPending)
)

// Offer is what the cluster exports for one service.
type Offer struct {
	Export *hub.Object
	// Pods has the Service's own slices, which this cluster's clients always use. Slices has what the other clusters get.
	Pods, Slices []*hub.Object
	// Withheld says why the other clusters get no endpoints, or is nil.
	Withheld *reconcile.Problem

	// ClusterIPs has the Service's own addresses, if the other clusters get addresses in place of its pods.
	ClusterIPs []netip.Addr
	// Resolving is true until the load balancer's host name, or the nodes' addresses, are known. Until then the hub keeps what it has.
	Resolving bool
}

func (o *Offer) replacePods(with published, own *service, pods int) {
	o.Slices = o.slicesAt(with, pods)
	o.Withheld = with.withheld
	o.Resolving = with.resolving
	whole := o.Export.Export
	whole.Addrs = with.serviceAddrs()
	whole.Host = with.host
	if with.withheld != nil {
		whole.Withheld = with.withheld.Message
	} else {
		o.ClusterIPs, whole.Pods = own.clusterIPs, pods
	}
}

// countPods returns the number of ready pods to publish with a frontend. It keeps the published number while the true one is within a
// tenth of that and on the same side of min-ready, so that a large service's rollout does not cost a write for each pod.
func (l *Local) countPods(offer *Offer) int {
	var byFamily [len(model.Families)]int
	for _, slice := range l.SlicesOf(offer.Export.Service) {
		for _, endpoint := range slice.Endpoints {
			if endpoint.Ready && endpoint.Serving {
				byFamily[slice.Family]++
			}
		}
	}
	key, pods := offer.Export.Service, min(slices.Max(byFamily[:]), model.MaxEndpoints)
	published := cmp.Or(l.Hub.OwnExport(key), &hub.Export{}).Pods
	// A min-ready that is missing or cannot be read gives 0, which both numbers reach.
	minReady, _ := model.ParseMinReady(cmp.Or(l.Current.Imports.Get(key), &kube.ServiceImport{}).Annotations[marks.MinReady])
	if 10*max(pods-published, published-pods) < published && (pods >= minReady) == (published >= minReady) {
		return published
	}
	return pods
}

// objects returns the objects that the hub should have. A nil offer has none.
func (o *Offer) objects() []*hub.Object {
	if o == nil {
		return nil
	}
	return append(slices.Clip(o.Slices), o.Export)
}

// seen returns the latest resourceVersion among the Service's slices.
func (o *Offer) seen() (version string) {
	for _, slice := range o.Pods {
		version = kube.Latest(version, slice.Source)
	}
	return version
}

// Offer returns what the cluster exports for a service, or why its ServiceExport is invalid. Without a ServiceExport both are nil.
func (l *Local) Offer(key model.Key) (*Offer, *reconcile.Problem) {
	return l.offerFor(l.Exports.Get(key))
}

func (l *Local) offerFor(export *kube.ServiceExport) (*Offer, *reconcile.Problem) {
	if export == nil {
		return nil, nil
	}
	key := kube.KeyOf(export)
	namespace := l.Namespaces.Get(key.Namespace)
	own := l.services.Get(key)
	switch {
	case export.DeletionTimestamp != nil:
		return nil, reconcile.Problemf(
			reasonDeleted,
			"The export is withdrawn, as it is being deleted; it waits for the finalizers %.200q.",
			export.Finalizers,
		)
	case !l.Namespaces.Policy.Selector.Empty() && (namespace == nil || !namespace.Selected):
		return nil, reconcile.Problemf(
			reasonNotSelected,
			"The controller exports only from namespaces labelled %s.",
			l.Namespaces.Policy.Selector,
		)
	case own == nil:
		return nil, reconcile.Problemf(reasonNoService, "There is no Service %s.", key)
	case own.externalName:
		return nil, reconcile.Problemf(reasonServiceType, "The Service is of type ExternalName, which has no endpoints.")
	case own.derived:
		const message = "The Service is derived from an import, so its endpoints are not this cluster's own."
		return nil, reconcile.Problemf(reasonServiceType, message)
	}
	whole := &hub.Export{Created: export.CreationTimestamp.Unix(), Service: own.Service}
	// The condition SettingsIgnored reports these errors.
	whole.Weight, whole.Permille, _ = l.weightOf(export)
	whole.To, _ = l.audienceOf(export)
	whole.Service.Labels = export.Spec.ExportedLabels
	whole.Service.Annotations = export.Spec.ExportedAnnotations
	whole.Service.DropOwnership()
	if err := whole.Service.Validate(); err != nil {
		return nil, reconcile.Problemf(reasonInvalid, "The service cannot be exported: %.500s.", err)
	}
	offer := &Offer{Export: hub.NewExport(l.Hub.ClusterID, key, whole)}
	offer.Pods = l.slices.ByIndex(slicesByService, key.String())
	offer.Slices = offer.Pods
	if !publishesPods(export) {
		offer.replacePods(l.publishedBy(export, own), own, l.countPods(offer))
	}
	if offer.Export.Restricted {
		offer.Slices = restricted(offer.Slices)
	}
	for _, slice := range offer.Slices {
		whole.Slices = append(whole.Slices, slice.ID)
	}
	slices.Sort(whole.Slices)
	return offer, nil
}

func restricted(objects []*hub.Object) (copies []*hub.Object) {
	for _, object := range objects {
		copies = append(copies, object.Restrict())
	}
	return copies
}

// weightOf returns an export's weight, or nil if it has none.
// If the weight cannot be read, it returns an error with the last good weight or else 0, so that a typo attracts no traffic.
func (l *Local) weightOf(export *kube.ServiceExport) (_ *int, permille int, _ error) {
	text, isSet := export.Annotations[marks.Weight]
	if !isSet {
		return nil, 0, nil
	}
	weight, permille, err := model.ParseExportWeight(text)
	if err == nil {
		return &weight, permille, nil
	}
	key, created := kube.KeyOf(export), export.CreationTimestamp.Unix()
	if last := imported.MemoryOf(l.Current.Imports.Get(key)).ExportFrom(l.Hub.ClusterID); last != nil && last.Created == created {
		return cmp.Or(last.Weight, new(0)), last.Permille, err
	}
	if last := l.Hub.OwnExport(key); last != nil && last.Created == created {
		return cmp.Or(last.Weight, new(0)), last.Permille, err
	}
	return new(0), 0, err
}
