package kube

import (
	"github.com/clusterset/clusterset/internal/model/marks"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// The bits of one digit in the annotation marks.LeftOut.
const (
	wasReady = 1 << iota
	wasServing
	wasTerminating
)

// LeaveOut shows a slice's ready endpoints as terminating, so that proxies stop new connections to them and keep the open ones.
// An annotation has the conditions that they had, in a digit for each endpoint.
func LeaveOut(slice *discoveryv1.EndpointSlice) {
	digits := make([]byte, len(slice.Endpoints))
	for i, endpoint := range slice.Endpoints {
		digits[i] = '0' + bitsOf(endpoint.Conditions)
		if digits[i]&wasReady != 0 {
			slice.Endpoints[i].Conditions = conditionsOf(wasServing | wasTerminating)
		}
	}
	metav1.SetMetaDataAnnotation(&slice.ObjectMeta, marks.LeftOut, string(digits))
}

// IsLeftOut reports whether LeaveOut was applied to a slice.
func IsLeftOut(slice *discoveryv1.EndpointSlice) bool {
	_, leftOut := slice.Annotations[marks.LeftOut]
	return leftOut
}

// AsExported returns the slice as it was before LeaveOut, and does not change the given one.
// If an edit has added or removed endpoints since, all keep the conditions that they show.
func AsExported(slice *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	if !IsLeftOut(slice) {
		return slice
	}
	digits := slice.Annotations[marks.LeftOut]
	restored := slice.DeepCopy()
	delete(restored.Annotations, marks.LeftOut)
	if len(digits) == len(restored.Endpoints) {
		for i := range restored.Endpoints {
			restored.Endpoints[i].Conditions = conditionsOf(digits[i] - '0')
		}
	}
	return restored
}

func bitsOf(conditions discoveryv1.EndpointConditions) (bits byte) {
	ready := ptr.Deref(conditions.Ready, true)
	if ready {
		bits |= wasReady
	}
	if ptr.Deref(conditions.Serving, ready) {
		bits |= wasServing
	}
	if ptr.Deref(conditions.Terminating, false) {
		bits |= wasTerminating
	}
	return bits
}

func conditionsOf(bits byte) discoveryv1.EndpointConditions {
	return discoveryv1.EndpointConditions{
		Ready:       new(bits&wasReady != 0),
		Serving:     new(bits&wasServing != 0),
		Terminating: new(bits&wasTerminating != 0),
	}
}

// RoutedPorts returns the names of the ports on which a slice gets new connections.
func RoutedPorts(slice *discoveryv1.EndpointSlice) (names []string) {
	if IsLeftOut(slice) {
		return nil
	}
	for _, port := range slice.Ports {
		names = append(names, ptr.Deref(port.Name, ""))
	}
	return names
}
