package source

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/lenient"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// ConvertImport keeps the usable part of an import and notes the rest. It returns nil for another controller's bookkeeping.
func ConvertImport(decoded *kube.ServiceImport) *model.Import {
	object := &decoded.ServiceImport
	if isBookkeeping(object) {
		return nil
	}
	spec := &object.Spec
	imp := &model.Import{
		Key:        keyOf(object),
		APIVersion: interned(object.APIVersion),
		UID:        string(object.UID),
		Version:    object.ResourceVersion,
		Created:    created(object),
		Labels:     object.Labels,
		Headless:   spec.Type == mcs.Headless,
		Traffic:    convertTraffic(spec),
		Members:    model.ParseMembers(object.Annotations[marks.Members]),
		Foreign:    isForeign(object),
		Ours:       object.Labels[marks.ManagedBy] == marks.Controller,
		Adopting:   model.Adoption(object.Annotations[marks.Adopting]),
		Frontends:  model.ParseFrontends(object.Annotations[marks.Frontends]),
		Pooled:     model.ParseAssigned(object.Annotations[marks.DerivedAddrs]),
		Routing:    object.Annotations[marks.Routing],
		Derived: model.Derived{
			Service: object.Annotations[marks.DerivedService],
			Addrs:   model.SplitAddrs(object.Annotations[marks.DerivedAddrs]),
			ShownAs: marks.ShownService(object),
		},
	}
	// A stamp that is missing or damaged counts as the earliest.
	imp.MembersStamp, _ = strconv.ParseInt(object.Annotations[marks.MembersStamp], 10, 64)
	for _, name := range spec.IPFamilies {
		var family model.Family
		if family.UnmarshalText([]byte(name)) == nil && !slices.Contains(imp.Families, family) {
			imp.Families = append(imp.Families, family)
		}
	}
	convertSettings(imp, object)
	convertIPs(imp, spec.IPs)
	for _, port := range spec.Ports {
		imp.Ports = appendPort(imp.Ports, &imp.Dropped, port)
	}
	imp.Ports = internedPorts(imp.Ports)
	for _, part := range decoded.Unreadable {
		imp.Dropped = model.AddDrop(imp.Dropped, dropReason(part), part.String())
	}
	switch {
	case !model.IsLabel(imp.Name) || !model.IsLabel(imp.Namespace):
		imp.Unusable = true
		imp.Dropped = model.AddDrop(nil, model.DropName, "the whole import: its name and namespace must each be one DNS label")
	case !imp.Headless && spec.Type != mcs.ClusterSetIP:
		imp.Unusable = true
		detail := "the whole import: its type is " + model.Quote(string(spec.Type)) + ", not ClusterSetIP or Headless"
		imp.Dropped = model.AddDrop(nil, model.DropType, detail)
	}
	return imp
}

func dropReason(part lenient.Part) model.DropReason {
	if slices.Contains(part.Path, "ports") {
		return model.DropPort
	}
	return model.DropField
}

func convertIPs(imp *model.Import, texts []string) {
	seen := sets.New[netip.Addr]()
	for _, text := range texts {
		addr, err := model.ParseAddr(text)
		if err == nil {
			if !seen.Has(addr) {
				seen.Insert(addr)
				imp.Addrs = append(imp.Addrs, addr)
			}
			continue
		}
		imp.Junk = append(imp.Junk, text)
		// A headless import's spec.ips is not reported, because AWS Cloud Map writes "None" there.
		if !imp.Headless {
			imp.Dropped = model.AddDrop(imp.Dropped, model.DropAddress, fmt.Sprintf("spec.ips entry %s, which is %v", model.Quote(text), err))
		}
	}
}

func convertTraffic(spec *mcs.ServiceImportSpec) model.Traffic {
	traffic := model.Traffic{
		Distribution: ptr.Deref(spec.TrafficDistribution, ""),
		NodeOnly:     ptr.Deref(spec.InternalTrafficPolicy, "") == corev1.ServiceInternalTrafficPolicyLocal,
	}
	if spec.SessionAffinity == corev1.ServiceAffinityClientIP {
		// This is the longest timeout that a Service accepts.
		const longest = 86400
		traffic.AffinitySeconds = corev1.DefaultClientIPServiceAffinitySeconds
		config := spec.SessionAffinityConfig
		if config != nil && config.ClientIP != nil {
			seconds := ptr.Deref(config.ClientIP.TimeoutSeconds, 0)
			if seconds > 0 {
				traffic.AffinitySeconds = min(seconds, longest)
			}
		}
	}
	return traffic
}

// ConvertSlice keeps the usable part of a slice and notes the rest. It returns nil for a slice that belongs to no import here.
func ConvertSlice(object *discoveryv1.EndpointSlice) *model.Slice {
	service := cmp.Or(object.Labels[mcs.LabelServiceName], karmadaService(object))
	if service == "" || IsBrokerCopy(object) {
		return nil
	}
	slice := &model.Slice{
		Key: keyOf(object), Service: service,
		Cluster:    interned(strings.ToLower(object.Labels[mcs.LabelSourceCluster])),
		ServiceIPs: holdsServiceIPs(object),
		Karmada:    object.Labels[mcs.LabelServiceName] == "",
		PortsLost:  hub.HasLostItsPorts(object),
		AllReady:   publishesUnready(object),
		Globalnet:  hidesPodAddrs(object),
		Failing:    model.SplitAllAddrs(object.Annotations[marks.Failing]),
	}
	return withContent(slice, object)
}

// withContent gives a slice the object's ports and endpoints.
func withContent(slice *model.Slice, object *discoveryv1.EndpointSlice) *model.Slice {
	if slice.Family.UnmarshalText([]byte(object.AddressType)) != nil {
		detail := "every endpoint, as the addressType is " + model.Quote(string(object.AddressType))
		slice.Dropped = model.AddDrop(nil, model.DropAddressType, detail)
		return slice
	}
	if slice.Cluster != "" && !model.IsClusterID(slice.Cluster) {
		detail := "the source cluster " + model.Quote(slice.Cluster) + ", which is not one or two DNS labels"
		slice.Dropped = model.AddDrop(nil, model.DropName, detail)
	}
	for _, port := range object.Ports {
		slice.Ports = appendPort(slice.Ports, &slice.Dropped, mcs.ServicePort{
			Name: ptr.Deref(port.Name, ""), Protocol: ptr.Deref(port.Protocol, ""), Port: ptr.Deref(port.Port, 0), AppProtocol: port.AppProtocol,
		})
	}
	slice.Ports = internedPorts(slice.Ports)
	// Undo the controller's marking of left-out endpoints. The plugin makes the traffic decision itself, and a left-out pod keeps its name.
	object = kube.AsExported(object)
	namesPods := slice.ServiceIPs || object.Labels[discoveryv1.LabelManagedBy] == marks.Controller
	slice.Endpoints = make([]model.Endpoint, 0, len(object.Endpoints))
	for i := range object.Endpoints {
		convertEndpoint(slice, &object.Endpoints[i], namesPods)
	}
	return slice
}

func convertEndpoint(slice *model.Slice, object *discoveryv1.Endpoint, namesPods bool) {
	ready := ptr.Deref(object.Conditions.Ready, true)
	endpoint := model.Endpoint{
		Hostname:    interned(strings.ToLower(ptr.Deref(object.Hostname, ""))),
		Place:       model.PlaceOf(ptr.Deref(object.NodeName, ""), ptr.Deref(object.Zone, "")),
		Ready:       ready,
		Serving:     ptr.Deref(object.Conditions.Serving, ready),
		Terminating: ptr.Deref(object.Conditions.Terminating, false),
	}
	if endpoint.Hostname != "" && !model.IsLabel(endpoint.Hostname) {
		slice.Dropped = model.AddDrop(slice.Dropped, model.DropName, "the hostname "+model.Quote(endpoint.Hostname)+", which is not a DNS label")
		endpoint.Hostname = ""
	}
	pod := exported.PodName(object)
	if namesPods && endpoint.Hostname == "" && pod != "" {
		endpoint.Hostname = pod
		endpoint.PodName = true
	}
	for _, text := range object.Addresses {
		addr, err := model.ParseAddr(text)
		if err == nil && model.FamilyOf(addr) != slice.Family {
			err = fmt.Errorf("not an %s address", slice.Family)
		}
		if err != nil {
			slice.Dropped = model.AddDrop(slice.Dropped, model.DropAddress, fmt.Sprintf("the address %s, which is %v", model.Quote(text), err))
			continue
		}
		endpoint.Addr = addr
		slice.Endpoints = append(slice.Endpoints, endpoint)
		endpoint.Secondary = true
	}
}

// appendPort adds what is usable of a port. A port whose name is unusable is kept without a name, as its number is still good.
func appendPort(ports []model.Port, drops *[]model.Drop, given mcs.ServicePort) []model.Port {
	name, number := given.Name, given.Port
	if number < 1 || number > math.MaxUint16 {
		detail := fmt.Sprintf("the port %s, whose number, %d, is outside 1-65535", model.Quote(name), number)
		*drops = model.AddDrop(*drops, model.DropPort, detail)
		return ports
	}
	port := model.Port{
		Name: interned(strings.ToLower(name)), Protocol: interned(strings.ToUpper(string(cmp.Or(given.Protocol, corev1.ProtocolTCP)))),
		Number: uint16(number), AppProtocol: ptr.Deref(given.AppProtocol, ""),
	}
	if !port.Nameable() {
		detail := fmt.Sprintf("the name of port %s over %s: each must be a DNS label", model.Quote(name), model.Quote(port.Protocol))
		*drops = model.AddDrop(*drops, model.DropName, detail)
		port.Name = ""
	}
	return append(ports, port)
}

func convertNamespace(object *corev1.Namespace) *namespace {
	return &namespace{Name: object.Name, Labels: object.Labels}
}

func created(object metav1.Object) int64 { return max(0, object.GetCreationTimestamp().Unix()) }

func keyOf(object metav1.Object) model.Key {
	return model.Key{Namespace: interned(object.GetNamespace()), Name: object.GetName()}
}
