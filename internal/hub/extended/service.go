// Package extended describes a user's Service that asks for the other clusters' endpoints, and the slices that are added to it.
// The controller writes those slices, and the commands report on them. It makes no requests.
package extended

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/traffic"

	corev1 "k8s.io/api/core/v1"
)

// These are the values of the annotation clusterset.local/extend.
const (
	Fallback = "fallback"
	Always   = "always"
)

// These are the reasons of the Events on a Service.
const (
	// ReasonNotExtended means that nothing is added to the Service.
	ReasonNotExtended = "NotExtended"
	// ReasonPartly means that some of the Service's traffic cannot use what is added, or is not steered as the import's is.
	ReasonPartly = "PartlyExtended"
)

// Service is what is kept of a Service that has the annotation, or something meant for it.
type Service struct {
	kube.Ref
	exported.Service
	// Mode is the annotation's value, trimmed and in lower case.
	Mode string
	// hasHints is true if Kubernetes gives the Service's own endpoints topology hints.
	hasHints bool

	isExternalName, keepsOutsideTrafficOnNode bool
	// misspelt is a label, or an annotation under another spelling, that the Service has in place of the annotation.
	misspelt string
}

// ServiceOf reads a Service, or returns nil if it does not ask to be extended.
func ServiceOf(object *corev1.Service) *Service {
	value, isSet := object.Annotations[marks.Extend]
	var misspelt string
	for _, keys := range []map[string]string{object.Annotations, object.Labels} {
		for key := range keys {
			if !isSet && marks.HasOurPrefix(key) && marks.Means(key, marks.Extend) {
				misspelt = max(misspelt, key)
			}
		}
	}
	if !isSet && misspelt == "" {
		return nil
	}
	topologyMode := cmp.Or(
		object.Annotations[corev1.DeprecatedAnnotationTopologyAwareHints],
		object.Annotations[corev1.AnnotationTopologyMode],
	)
	return &Service{
		Ref:                       kube.RefOf(object),
		Service:                   exported.ServiceOf(object),
		Mode:                      strings.ToLower(strings.TrimSpace(value)),
		hasHints:                  object.Spec.TrafficDistribution != nil || strings.EqualFold(topologyMode, "auto"),
		isExternalName:            object.Spec.Type == corev1.ServiceTypeExternalName,
		keepsOutsideTrafficOnNode: object.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal,
		misspelt:                  misspelt,
	}
}

// Fault is a reason why a Service does not get all that it asks for.
type Fault struct{ Reason, Message, Fix string }

// NoImport is the fault of a Service whose name no import has.
var NoImport = Fault{
	ReasonNotExtended, "it gets no other cluster's endpoints, as the controller has made no import of this name",
	"export a Service of this name and namespace from another cluster",
}

// Refusal says why nothing is added to the Service, and reports false if something may be.
// isOn is the controller's --extend-services. The import may be nil.
func (s *Service) Refusal(imp *model.Import, isOn bool) (Fault, bool) {
	refuse := func(why, fix string) (Fault, bool) {
		return Fault{ReasonNotExtended, "it gets no other cluster's endpoints, as " + why, fix}, true
	}
	switch {
	case s.misspelt != "":
		return refuse(model.Quote(s.misspelt)+" is misspelt, or is a label", "write the annotation "+marks.Extend)
	case s.Mode != Fallback && s.Mode != Always:
		return refuse(marks.Extend+" is "+model.Quote(s.Mode), "write "+Fallback+" or "+Always)
	case !isOn:
		return refuse("the controller may not extend Services", "have an administrator set the chart's controller.extendServices=true")
	case s.isExternalName:
		return refuse("it is of type ExternalName", "give it the type ClusterIP, with the import's ports and no selector")
	case imp == nil || !imp.Ours:
		return NoImport, true
	case !slices.ContainsFunc(s.Families, func(family model.Family) bool { return family.AcceptedBy(imp.Families) }):
		return refuse(fmt.Sprintf("its IP family is %v, and the import's is %v", s.Families, imp.Families), "give it the import's IP family")
	case len(s.Ports) > 0 && len(s.unmatchedPorts(imp)) == len(s.Ports):
		return refuse("none of its ports has the name and protocol of one of the import's", portFix(imp))
	}
	return Fault{}, false
}

// Limits lists what does not hold for a Service that is extended with an import's endpoints.
func (s *Service) Limits(imp *model.Import) (faults []Fault) {
	add := func(applies bool, message, fix string) {
		if applies {
			faults = append(faults, Fault{ReasonPartly, message, fix})
		}
	}
	unmatched := s.unmatchedPorts(imp)
	add(len(unmatched) > 0, fmt.Sprintf("the import has no port with the name and protocol of %.200s", fmt.Sprint(unmatched)), portFix(imp))
	add(len(imp.Weights) > 0, "the import's weights do not hold for it, apart from those of 0, as a proxy treats all endpoints alike",
		"have the clients that need weights use the clusterset's name")
	add(s.Headless && slices.ContainsFunc(slices.Collect(maps.Keys(imp.Frontends)), imp.Frontends.ChangesPorts),
		"it is headless, so it cannot use the clusters that publish node ports or addresses with ports", "give it a cluster IP")
	add(s.InternalTrafficPolicy == string(corev1.ServiceInternalTrafficPolicyLocal),
		"its internalTrafficPolicy is Local, so no pod's traffic reaches another cluster", "set that to Cluster")
	add(s.keepsOutsideTrafficOnNode,
		"its externalTrafficPolicy is Local, so no traffic from its load balancer or node ports reaches another cluster", "set that to Cluster")
	return faults
}

func (s *Service) unmatchedPorts(imp *model.Import) []exported.Port {
	return slices.DeleteFunc(slices.Clone(s.Ports), func(own exported.Port) bool { return hasPort(imp.Ports, own) })
}

func hasPort(ports []model.Port, wanted exported.Port) bool {
	return slices.ContainsFunc(ports, func(port model.Port) bool { return port.Name == wanted.Name && port.Protocol == wanted.Protocol })
}

func portFix(imp *model.Import) string {
	names := make([]string, len(imp.Ports))
	for i, port := range imp.Ports {
		names[i] = model.Quote(port.Name) + "/" + port.Protocol
	}
	return fmt.Sprintf("name its ports as the import does, which has %.200s", cmp.Or(strings.Join(names, ", "), "none"))
}

// Decide returns the decision for the Service, given the Service's own slices, in the cluster importer.
func (s *Service) Decide(service model.Service, importer string, ownSlices []*exported.Slice) (traffic.Extension, traffic.Own) {
	own := traffic.Own{Always: s.Mode == Always, Headless: s.Headless, Families: s.Families}
	for _, port := range s.Ports {
		own.Ports = append(own.Ports, model.Port{Name: port.Name, Protocol: port.Protocol})
	}
	for _, slice := range ownSlices {
		own.Ready[slice.Family] += slice.CountReady()
	}
	return traffic.Extend(service, importer, own), own
}
