package exported

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
)

// These are the API server's limits on an EndpointSlice.
const (
	MaxEndpointsPerSlice    = 1000
	maxAddressesPerEndpoint = 100
)

// Slice is an EndpointSlice, less what means nothing in another cluster.
type Slice struct {
	Family    model.Family `json:"family"`
	Ports     []Port       `json:"ports,omitempty"`
	Endpoints []Endpoint   `json:"endpoints,omitempty"`
}

// Endpoint is one of a slice's endpoints.
type Endpoint struct {
	Addresses []string `json:"addresses"`
	Hostname  string   `json:"hostname,omitempty"`
	// Pod is set only for a headless Service's endpoint that has no hostname.
	Pod         string `json:"pod,omitempty"`
	Node        string `json:"node,omitempty"`
	Zone        string `json:"zone,omitempty"`
	Ready       bool   `json:"ready,omitempty"`
	Serving     bool   `json:"serving,omitempty"`
	Terminating bool   `json:"terminating,omitempty"`
}

// Sum is a hash of a slice's endpoints, so that comparing two large services costs little.
type Sum [sha256.Size]byte

// SliceOf reads an EndpointSlice. It reports false for one that holds names and not addresses.
func SliceOf(object *discoveryv1.EndpointSlice) (Slice, bool) {
	var slice Slice
	if slice.Family.UnmarshalText([]byte(object.AddressType)) != nil {
		return slice, false
	}
	for _, port := range object.Ports {
		slice.Ports = append(slice.Ports, Port{
			Name:        ptr.Deref(port.Name, ""),
			Protocol:    string(ptr.Deref(port.Protocol, corev1.ProtocolTCP)),
			Number:      ptr.Deref(port.Port, 0),
			AppProtocol: ptr.Deref(port.AppProtocol, ""),
		})
	}
	_, headless := object.Labels[corev1.IsHeadlessService]
	slice.Endpoints = slices.Grow(slice.Endpoints, len(object.Endpoints))
	for _, endpoint := range object.Endpoints {
		ready := ptr.Deref(endpoint.Conditions.Ready, true)
		pod := ""
		if headless && endpoint.Hostname == nil {
			pod = PodName(&endpoint)
		}
		slice.Endpoints = append(slice.Endpoints, Endpoint{
			Addresses:   endpoint.Addresses,
			Hostname:    ptr.Deref(endpoint.Hostname, ""),
			Pod:         pod,
			Node:        ptr.Deref(endpoint.NodeName, ""),
			Zone:        ptr.Deref(endpoint.Zone, ""),
			Ready:       ready,
			Serving:     ptr.Deref(endpoint.Conditions.Serving, ready),
			Terminating: ptr.Deref(endpoint.Conditions.Terminating, false),
		})
	}
	return slice, true
}

// PodName returns the name of an endpoint's pod, or "" if there is no pod or its name is not a DNS label.
func PodName(endpoint *discoveryv1.Endpoint) string {
	target := endpoint.TargetRef
	if target == nil || target.Kind != "Pod" || !model.IsLabel(target.Name) {
		return ""
	}
	return target.Name
}

func (e Endpoint) target() *corev1.ObjectReference {
	if e.Pod == "" {
		return nil
	}
	return &corev1.ObjectReference{Kind: "Pod", Name: e.Pod}
}

// Object returns the slice as an EndpointSlice, without metadata.
func (s *Slice) Object() *discoveryv1.EndpointSlice {
	object := &discoveryv1.EndpointSlice{AddressType: discoveryv1.AddressType(s.Family.String())}
	for _, port := range s.Ports {
		object.Ports = append(object.Ports, discoveryv1.EndpointPort{
			Name:        &port.Name,
			Protocol:    new(corev1.Protocol(port.Protocol)),
			Port:        &port.Number,
			AppProtocol: Optional(port.AppProtocol),
		})
	}
	for _, endpoint := range s.Endpoints {
		object.Endpoints = append(object.Endpoints, discoveryv1.Endpoint{
			Addresses:  endpoint.Addresses,
			Hostname:   Optional(endpoint.Hostname),
			TargetRef:  endpoint.target(),
			NodeName:   Optional(endpoint.Node),
			Zone:       Optional(endpoint.Zone),
			Conditions: discoveryv1.EndpointConditions{Ready: &endpoint.Ready, Serving: &endpoint.Serving, Terminating: &endpoint.Terminating},
		})
	}
	return object
}

// Optional returns nil for "", as the API's optional fields want.
func Optional[T ~string](text T) *T {
	if text == "" {
		return nil
	}
	return &text
}

// Sum returns the sum of the slice's endpoints.
func (s *Slice) Sum() Sum {
	encoded, _ := json.Marshal(Slice{Family: s.Family, Endpoints: s.Endpoints}) // Encoding plain values cannot fail.
	return sha256.Sum256(encoded)
}

// CountReady returns how many of its endpoints are ready.
func (s *Slice) CountReady() (count int) {
	for _, endpoint := range s.Endpoints {
		if endpoint.Ready {
			count++
		}
	}
	return count
}

// Withdraws reports whether an endpoint that is ready in an earlier version of the slice is not in this one.
func (s *Slice) Withdraws(earlier *Slice) bool {
	ready := make(map[string]bool, len(s.Endpoints))
	for _, endpoint := range s.Endpoints {
		ready[endpoint.Addresses[0]] = endpoint.Ready
	}
	return slices.ContainsFunc(earlier.Endpoints, func(endpoint Endpoint) bool { return endpoint.Ready && !ready[endpoint.Addresses[0]] })
}

// DropUnusable removes the ports and endpoints that an API server accepts, but that no other cluster could use.
func (s *Slice) DropUnusable() {
	s.Ports = slices.DeleteFunc(s.Ports, func(port Port) bool { return validatePorts([]Port{port}) != nil })
	s.Endpoints = slices.DeleteFunc(s.Endpoints, func(endpoint Endpoint) bool { return endpoint.validate(s.Family) != nil })
}

// Validate says why the slice cannot be imported, if it cannot.
func (s *Slice) Validate() error {
	if len(s.Endpoints) > MaxEndpointsPerSlice {
		return fmt.Errorf("it has %d endpoints, past the limit of %d", len(s.Endpoints), MaxEndpointsPerSlice)
	}
	for _, endpoint := range s.Endpoints {
		if err := endpoint.validate(s.Family); err != nil {
			return err
		}
	}
	return validatePorts(s.Ports)
}

func (e Endpoint) validate(family model.Family) error {
	if len(e.Addresses) == 0 || len(e.Addresses) > maxAddressesPerEndpoint {
		return fmt.Errorf("an endpoint has %d addresses", len(e.Addresses))
	}
	for _, text := range e.Addresses {
		addr, err := model.ParseAddr(text)
		if err != nil || model.FamilyOf(addr) != family {
			return fmt.Errorf("%s is not a usable %s address", model.Quote(text), family)
		}
	}
	if e.Hostname != "" && !model.IsLabel(e.Hostname) {
		return fmt.Errorf("the hostname %s is not a DNS label", model.Quote(e.Hostname))
	}
	if e.Pod != "" && (e.Hostname != "" || !model.IsLabel(e.Pod)) {
		return fmt.Errorf("the pod's name %s is not a DNS label, or stands beside a hostname", model.Quote(e.Pod))
	}
	if e.Node != "" && len(validation.IsDNS1123Subdomain(e.Node)) > 0 {
		return fmt.Errorf("%s is not a node's name", model.Quote(e.Node))
	}
	return nil
}
