package imported

import (
	"maps"

	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/hub/merge"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// ReasonSlicesRefused is the reason of an import's Ready condition while the API server refuses some of its slices.
const ReasonSlicesRefused = "SlicesRefused"

// IsOurs reports whether the controller made an import. A label and an annotation both show that, so losing one is harmless.
func IsOurs(imp metav1.Object) bool {
	_, remembers := imp.GetAnnotations()[marks.Exports]
	return remembers || imp.GetLabels()[marks.ManagedBy] == marks.Controller
}

// ImportFor returns the import for a merged service, without its Memory. The states are those of the members that are not live.
func ImportFor(key model.Key, merged merge.Result, states model.Members) *kube.ServiceImport {
	service := merged.Service
	imp := &kube.ServiceImport{}
	imp.Namespace = key.Namespace
	imp.Name = key.Name
	imp.Labels = maps.Clone(service.Labels)
	imp.Annotations = maps.Clone(service.Annotations)
	imp.Spec = specOf(service)
	metav1.SetMetaDataLabel(&imp.ObjectMeta, marks.ManagedBy, marks.Controller)
	if len(states) > 0 {
		metav1.SetMetaDataAnnotation(&imp.ObjectMeta, marks.Members, states.String())
	}
	if len(merged.Weights) > 0 {
		metav1.SetMetaDataAnnotation(&imp.ObjectMeta, marks.Weights, merged.Weights.String())
	}
	return imp
}

func specOf(service exported.Service) mcs.ServiceImportSpec {
	spec := mcs.ServiceImportSpec{
		Type:                  merge.TypeOf(service),
		Ports:                 []mcs.ServicePort{}, // The CRD requires the field, even if it is empty.
		SessionAffinity:       corev1.ServiceAffinityNone,
		InternalTrafficPolicy: exported.Optional(corev1.ServiceInternalTrafficPolicy(service.InternalTrafficPolicy)),
		TrafficDistribution:   exported.Optional(service.TrafficDistribution),
	}
	for _, port := range service.Ports {
		spec.Ports = append(spec.Ports, mcs.ServicePort{
			Name:        port.Name,
			Protocol:    corev1.Protocol(port.Protocol),
			Port:        port.Number,
			AppProtocol: exported.Optional(port.AppProtocol),
		})
	}
	for _, family := range service.Families {
		spec.IPFamilies = append(spec.IPFamilies, corev1.IPFamily(family.String()))
	}
	if service.AffinitySeconds > 0 {
		spec.SessionAffinity = corev1.ServiceAffinityClientIP
		spec.SessionAffinityConfig = &corev1.SessionAffinityConfig{ClientIP: &corev1.ClientIPConfig{TimeoutSeconds: &service.AffinitySeconds}}
	}
	return spec
}

// NamedByManualOrder lists the clusters that the order of an import with manual failover names by their IDs, and those that it shows as
// drained. The import may be nil. It shows their states even while they do not export the service, since the drain of a primary must
// outlast its export.
func NamedByManualOrder(imp *kube.ServiceImport) (clusters []string) {
	if imp == nil {
		return nil
	}
	if manual, _ := model.ParseFailover(imp.Annotations[marks.Failover]); !manual {
		return nil
	}
	tiers, _ := model.ParseTiers(imp.Annotations[marks.Prefer])
	for _, tier := range tiers {
		if tier.Key == model.ClusterProperty && tier.Value != "" {
			clusters = append(clusters, tier.Value)
		}
	}
	for cluster, state := range model.ParseMembers(imp.Annotations[marks.Members]) {
		if state.Is(model.MemberDrained) {
			clusters = append(clusters, cluster)
		}
	}
	return clusters
}

// AddFrontends annotates an import with the addresses, ports and ready pods of each export that does not publish its pods.
// The exports are keyed by member. Addresses of other IP families than the given ones are left out.
func AddFrontends(imp *kube.ServiceImport, exports map[string]Export, families []model.Family) {
	frontends := model.Frontends{}
	for member, export := range exports {
		frontend := model.Frontend{Pods: export.Pods}
		for _, addr := range export.Addrs {
			if model.FamilyOf(addr).AcceptedBy(families) {
				frontend.Addrs = append(frontend.Addrs, addr)
			}
		}
		if len(frontend.Addrs)+frontend.Pods == 0 {
			continue
		}
		for _, port := range export.Service.Ports {
			number := uint16(port.Number) //nolint:gosec // The port was validated when the export was read.
			frontend.Ports = append(frontend.Ports, model.Port{Name: port.Name, Protocol: port.Protocol, Number: number})
		}
		frontends[member] = frontend
	}
	if len(frontends) > 0 {
		metav1.SetMetaDataAnnotation(&imp.ObjectMeta, marks.Frontends, frontends.String())
	}
}
