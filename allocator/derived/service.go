package derived

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

func readService(service *corev1.Service) *corev1.Service {
	if !marks.IsDerived(service) {
		return nil
	}
	service.ManagedFields = nil
	return service
}

// publishedAddrs returns those of a Service's addresses that have been stored in its import.
func publishedAddrs(service *corev1.Service) []netip.Addr {
	if service == nil {
		return nil
	}
	return slices.DeleteFunc(model.SplitAddrs(service.Annotations[marks.DerivedAddrs]), func(addr netip.Addr) bool {
		return !slices.Contains(kube.ClusterIPs(service), addr)
	})
}

// own marks an object as made for an import, so that it is found by label and goes when the import does.
func own(meta *metav1.ObjectMeta, imp *model.Import) {
	labels := marks.Labels()
	maps.Copy(labels, meta.Labels)
	if marks.WeightedOf(meta) == "" {
		labels[marks.Import] = imp.Name
	} else {
		labels[marks.WeightedImport] = imp.Name
	}
	meta.Labels = labels
	meta.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: imp.APIVersion, Kind: mcs.ServiceImportKindName, Name: imp.Name, UID: types.UID(imp.UID), Controller: new(true),
	}}
}

// shape sets the fields that follow the import, spelling out the API server's defaults so that an unchanged Service compares equal.
func shape(service *corev1.Service, imp *model.Import, ports []port) {
	own(&service.ObjectMeta, imp)
	spec := &service.Spec
	spec.Selector = nil
	spec.ExternalName = ""
	spec.Ports = nil
	for _, port := range ports {
		spec.Ports = append(spec.Ports, corev1.ServicePort{
			Name: port.name, Protocol: corev1.Protocol(port.Protocol), AppProtocol: port.appProtocol,
			Port: int32(port.Number), TargetPort: intstr.FromInt32(int32(port.Number)),
		})
	}
	// A Service needs a port to get an address. Nothing is behind this one.
	if len(ports) == 0 {
		const discard = 9
		spec.Ports = []corev1.ServicePort{{Name: "none", Protocol: corev1.ProtocolTCP, Port: discard, TargetPort: intstr.FromInt32(discard)}}
	}
	traffic := imp.Traffic
	spec.SessionAffinity = corev1.ServiceAffinityNone
	spec.SessionAffinityConfig = nil
	if traffic.AffinitySeconds > 0 {
		spec.SessionAffinity = corev1.ServiceAffinityClientIP
		spec.SessionAffinityConfig = &corev1.SessionAffinityConfig{ClientIP: &corev1.ClientIPConfig{TimeoutSeconds: &traffic.AffinitySeconds}}
	}
	spec.InternalTrafficPolicy = new(corev1.ServiceInternalTrafficPolicyCluster)
	spec.TrafficDistribution = nil
	if traffic.NodeOnly {
		spec.InternalTrafficPolicy = new(corev1.ServiceInternalTrafficPolicyLocal)
	}
	// The API server refuses a value that it does not know, so only the known ones are passed on.
	if traffic.PrefersZone() {
		spec.TrafficDistribution = &traffic.Distribution
	}
}

// followFamilies adds or drops an existing Service's second family. Its first cannot change without
// losing the address, so an import that no longer wants that one is simply not given it.
func followFamilies(spec *corev1.ServiceSpec, families []model.Family) {
	if len(families) == 0 || len(spec.IPFamilies) == 0 || len(spec.ClusterIPs) == 0 {
		return
	}
	if len(families) == 1 && families[0].String() == string(spec.IPFamilies[0]) {
		spec.IPFamilyPolicy = new(corev1.IPFamilyPolicySingleStack)
		spec.IPFamilies = spec.IPFamilies[:1]
		spec.ClusterIPs = spec.ClusterIPs[:1]
	} else {
		spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyPreferDualStack)
	}
}

// syncService creates or corrects an import's Service, and returns it or nil. If a correction fails, it returns the Service as it was.
func (r *reconciler) syncService(
	ctx context.Context,
	imp *assignee.Assignee,
	existing *corev1.Service,
	ports []port,
) (*corev1.Service, error) {
	if existing == nil {
		created, err := r.createService(ctx, imp, ports)
		return created, r.makeRoom(ctx, imp, err)
	}
	r.endEviction(imp.Key)
	wanted := existing.DeepCopy()
	shape(wanted, imp.Import, ports)
	asClusterIP(&wanted.Spec)
	followFamilies(&wanted.Spec, imp.Families)
	return r.correctService(ctx, existing, wanted)
}

// asClusterIP makes a Service a plain ClusterIP one, undoing what `route` may have set.
func asClusterIP(spec *corev1.ServiceSpec) {
	spec.Type = corev1.ServiceTypeClusterIP
	spec.LoadBalancerClass = nil
	spec.AllocateLoadBalancerNodePorts = nil
	spec.ExternalTrafficPolicy = ""
}

// correctService updates a Service if it differs from the wanted one. It returns the Service as it now is, even with an error.
func (d *deriver) correctService(ctx context.Context, existing, wanted *corev1.Service) (*corev1.Service, error) {
	if equality.Semantic.DeepEqual(wanted, existing) {
		return existing, nil
	}
	updated, err := d.updateService(ctx, wanted)
	if err != nil {
		return existing, err
	}
	return updated, nil
}

func (d *deriver) updateService(ctx context.Context, service *corev1.Service) (*corev1.Service, error) {
	updated, err := d.cluster.CoreV1().Services(service.Namespace).Update(ctx, service, metav1.UpdateOptions{})
	if err != nil {
		return nil, err
	}
	return updated, kube.AwaitWrite(ctx, d.services, updated)
}

func (d *deriver) deleteService(ctx context.Context, service *corev1.Service) error {
	if err := d.cluster.CoreV1().Services(service.Namespace).Delete(ctx, service.Name, kube.RefOf(service).IfUnchanged()); err != nil {
		return err
	}
	return d.services.AwaitChange(ctx, kube.KeyOf(service), service)
}

// notePublished records on a Service which of its addresses the import has, so that DNS can answer them if the import's are wiped.
func (r *reconciler) notePublished(ctx context.Context, service *corev1.Service, addrs []netip.Addr) error {
	if service.Annotations[marks.DerivedAddrs] == model.JoinAddrs(addrs) {
		return nil
	}
	service = service.DeepCopy()
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, marks.DerivedAddrs, model.JoinAddrs(addrs))
	_, err := r.updateService(ctx, service)
	return err
}
