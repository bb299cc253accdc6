package export

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/exportstatus"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// The reasons for an export to be invalid that the API does not name.
const (
	reasonNotSelected mcs.ServiceExportConditionReason = "NamespaceNotSelected"
	reasonInvalid     mcs.ServiceExportConditionReason = "InvalidExport"
)

// Offer is what the cluster exports for one service.
type Offer struct {
	Export  *hub.Object
	Pods    []*hub.Object // the Service's own slices, which the cluster itself always uses
	Slices  []*hub.Object // what the other clusters get
	Unready *Obstacle     // why they get none

	ClusterIPs []netip.Addr // the Service's, if other clusters get addresses in place of its pods
	Resolving  bool         // those are not known yet, so the hub must keep what it has
}

func (o *Offer) replacePods(with published, own *service) {
	o.Slices = o.slicesAt(with.addrs)
	o.Unready = with.obstacle
	o.Resolving = with.resolving
	whole := o.Export.Export
	whole.Addrs = with.addrs
	whole.Host = with.host
	if with.obstacle != nil {
		whole.Withheld = strings.TrimSuffix(strings.TrimPrefix(with.obstacle.Message, nothing), ".")
	} else {
		o.ClusterIPs = own.clusterIPs
	}
}

// objects returns what the hub should have, and nothing for a nil offer.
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

// Obstacle says why a ServiceExport exports nothing, or not all that it should.
type Obstacle struct {
	Reason  mcs.ServiceExportConditionReason
	Message string
}

func obstaclef(reason mcs.ServiceExportConditionReason, format string, args ...any) *Obstacle {
	return &Obstacle{reason, fmt.Sprintf(format, args...)}
}

// Offer returns what the cluster exports for a service, or why its ServiceExport is invalid. Without a ServiceExport both are nil.
func (l *Local) Offer(key model.Key) (*Offer, *Obstacle) { return l.offerFor(l.Exports.Get(key)) }

func (l *Local) offerFor(export *kube.ServiceExport) (*Offer, *Obstacle) {
	if export == nil {
		return nil, nil
	}
	key := kube.KeyOf(export)
	namespace := l.Namespaces.Get(model.Key{Name: key.Namespace})
	own := l.services.Get(key)
	switch {
	case export.DeletionTimestamp != nil:
		return nil, obstaclef(
			exportstatus.ReasonDeleted,
			"The export is withdrawn, as it is being deleted; it waits for the finalizers %.200q.",
			export.Finalizers,
		)
	case !l.policy.Selector.Empty() && (namespace == nil || !namespace.Selected):
		return nil, obstaclef(reasonNotSelected, "The controller exports only from namespaces labelled %s.", l.policy.Selector)
	case own == nil:
		return nil, obstaclef(mcs.ServiceExportReasonNoService, "There is no Service %s.", key)
	case own.externalName:
		return nil, obstaclef(mcs.ServiceExportReasonInvalidServiceType, "The Service is of type ExternalName, which has no endpoints.")
	case own.derived:
		const message = "The Service is derived from an import, so its endpoints are not this cluster's own."
		return nil, obstaclef(mcs.ServiceExportReasonInvalidServiceType, message)
	}
	whole := &hub.Export{Created: export.CreationTimestamp.Unix(), Service: own.Service}
	// The export's condition tells of a value that cannot be read.
	whole.Weight, whole.Permille, _ = l.weightOf(export)
	whole.To, _ = l.audienceOf(export)
	whole.Service.Labels = export.Spec.ExportedLabels
	whole.Service.Annotations = export.Spec.ExportedAnnotations
	whole.Service.DropOwnership()
	if err := whole.Service.Validate(); err != nil {
		return nil, obstaclef(reasonInvalid, "The service cannot be exported: %.500s.", err)
	}
	offer := &Offer{Export: hub.NewExport(l.ClusterID, key, whole)}
	for _, slice := range l.slices.ByIndex(slicesByService, key.String()) {
		offer.Pods = append(offer.Pods, slice.own)
	}
	offer.Slices = offer.Pods
	if !publishesPods(export) {
		offer.replacePods(l.publishedBy(export, own), own)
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

// PriorityOf says how urgent a change of an export or a slice is. Either may be nil.
func PriorityOf(old, next *hub.Object) reconcile.Priority {
	if old != nil && (next == nil || next.Withdraws(old)) {
		return reconcile.Removal
	}
	return reconcile.Routine
}

// weightOf returns nil for an export without one. With an error it returns the last good weight or else 0, so a typo takes no traffic.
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
	if last := l.imported(key); last != nil && last.Created == created {
		return cmp.Or(last.Weight, new(0)), last.Permille, err
	}
	if last := l.hub.OwnExport(key); last != nil && last.Created == created {
		return cmp.Or(last.Weight, new(0)), last.Permille, err
	}
	return new(0), 0, err
}
