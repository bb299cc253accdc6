package extended

import (
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// suffix follows an imported slice's name in the name of its copy. The admission policy knows the copies by it.
const suffix = "-extend"

// SliceKey names the copy of an imported slice behind the Service.
func SliceKey(from model.Key) model.Key {
	return model.Key{Namespace: from.Namespace, Name: from.Name + suffix}
}

// SourceOf returns the service and the member that an added slice is for. It reports false if the controller did not add the slice.
func SourceOf(slice metav1.Object) (service model.Key, member string, isAdded bool) {
	name, hasSuffix := strings.CutSuffix(slice.GetName(), suffix)
	service, member, isImported := imported.SourceOf(model.Key{Namespace: slice.GetNamespace(), Name: name})
	return service, member, hasSuffix && isImported
}

// Copy says how an imported slice is to stand behind the Service.
type Copy struct {
	// Ports are the ports that the copy has.
	Ports []model.Port
	Shown kube.Showing
	// DropsFailing is true if the endpoints that fail this cluster's check are not ready, even if the import has no others.
	DropsFailing bool
}

// SliceFor returns the copy of an imported slice.
//
// Its endpoints have no host names, which could take the DNS names of the Service's own pods, and no real nodes or pods, since such names
// repeat across clusters. It has the label of its source cluster, which keeps it from being exported.
func (s *Service) SliceFor(from *discoveryv1.EndpointSlice, how Copy) *discoveryv1.EndpointSlice {
	asExported, failing := imported.AsExported(from)
	content, _ := exported.SliceOf(asExported)
	content.Ports = slices.DeleteFunc(content.Ports, func(port exported.Port) bool {
		// kube-proxy keeps a UDP flow on its endpoint for as long as that is serving, and a busy flow never ends.
		return !hasPort(how.Ports, port) || (port.Protocol == string(corev1.ProtocolUDP) && how.Shown.Stage != kube.Routed)
	})
	object := content.Object()
	object.ObjectMeta = metav1.ObjectMeta{
		Namespace: s.Namespace,
		Name:      from.Name + suffix,
		Labels: map[string]string{
			discoveryv1.LabelServiceName: s.Name,
			discoveryv1.LabelManagedBy:   marks.Extender,
			marks.ManagedBy:              marks.Extender,
			mcs.LabelSourceCluster:       from.Labels[mcs.LabelSourceCluster],
		},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: s.Name, UID: types.UID(s.UID)}},
	}
	if s.Headless {
		object.Labels[corev1.IsHeadlessService] = ""
	}
	for i := range object.Endpoints {
		endpoint := &object.Endpoints[i]
		endpoint.Hostname, endpoint.TargetRef, endpoint.NodeName = nil, nil, new(marks.NoPlace)
		// One ready endpoint without a hint would make kube-proxy ignore the hints of the Service's own.
		if s.hasHints && how.Shown.Stage != kube.Terminating {
			endpoint.Hints = &discoveryv1.EndpointHints{
				ForZones: []discoveryv1.ForZone{{Name: marks.NoPlace}},
				ForNodes: []discoveryv1.ForNode{{Name: marks.NoPlace}},
			}
		}
	}
	failing.Unready = failing.Unready || how.DropsFailing
	failing.Apply(object)
	how.Shown.Apply(object)
	return object
}
