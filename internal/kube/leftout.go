package kube

import (
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/model/marks"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// These are the bits of one digit in the annotation marks.LeftOut, which records an endpoint's exported conditions.
const (
	wasReady = 1 << iota
	wasServing
	wasTerminating
)

// Stage is a step in taking traffic away from a slice's endpoints.
// The steps are those of a deleted pod, since every proxy is built for them.
type Stage uint8

const (
	// Routed endpoints have the conditions that they were exported with.
	Routed Stage = iota
	// Terminating endpoints are still serving, so proxies keep their open connections and make no new ones.
	Terminating
	// NotServing endpoints are neither ready, serving nor terminating.
	NotServing
)

// Showing is what a slice shows to proxies.
type Showing struct {
	Stage Stage
	// Until is when the stage may end. It is zero if the stage may end at any time.
	Until time.Time
}

// ShowingOf reads what Apply has written.
func ShowingOf(slice *discoveryv1.EndpointSlice) Showing {
	if !IsLeftOut(slice) {
		return Showing{}
	}
	until, _ := time.Parse(time.RFC3339Nano, slice.Annotations[marks.LeftOutUntil])
	isServing := func(endpoint discoveryv1.Endpoint) bool { return bitsOf(endpoint.Conditions)&wasServing != 0 }
	if slices.ContainsFunc(slice.Endpoints, isServing) {
		return Showing{Terminating, until}
	}
	return Showing{NotServing, until}
}

// Apply sets the endpoints' conditions for the stage, on a slice that still has its exported conditions.
// It saves those in an annotation, with one digit for each endpoint.
func (s Showing) Apply(slice *discoveryv1.EndpointSlice) {
	if s.Stage == Routed {
		return
	}
	digits := make([]byte, len(slice.Endpoints))
	for i, endpoint := range slice.Endpoints {
		digits[i] = '0' + bitsOf(endpoint.Conditions)
		switch {
		case s.Stage == NotServing:
			slice.Endpoints[i].Conditions = conditionsOf(0)
		case digits[i]&wasReady != 0:
			slice.Endpoints[i].Conditions = conditionsOf(wasServing | wasTerminating)
		}
	}
	metav1.SetMetaDataAnnotation(&slice.ObjectMeta, marks.LeftOut, string(digits))
	if !s.Until.IsZero() {
		slice.Annotations[marks.LeftOutUntil] = s.Until.UTC().Format(time.RFC3339Nano)
	}
}

// IsLeftOut reports whether a slice is at any stage but Routed.
func IsLeftOut(slice *discoveryv1.EndpointSlice) bool {
	_, leftOut := slice.Annotations[marks.LeftOut]
	return leftOut
}

// AsExported returns the slice as it was before Apply, and does not change the given one.
// If an edit has added or removed endpoints since, all keep the conditions that they show.
func AsExported(slice *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	if !IsLeftOut(slice) {
		return slice
	}
	digits := slice.Annotations[marks.LeftOut]
	restored := slice.DeepCopy()
	delete(restored.Annotations, marks.LeftOut)
	delete(restored.Annotations, marks.LeftOutUntil)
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
