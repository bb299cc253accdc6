package kube

import (
	"testing"

	"github.com/clusterset/clusterset/internal/model/marks"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

func TestLeavingOutChangesOnlyReadyEndpointsAndCanBeUndone(t *testing.T) {
	t.Parallel()
	exported := &discoveryv1.EndpointSlice{Ports: []discoveryv1.EndpointPort{{Name: new("http")}}}
	for bits := range byte(8) {
		exported.Endpoints = append(exported.Endpoints, discoveryv1.Endpoint{Conditions: conditionsOf(bits)})
	}
	slice := exported.DeepCopy()
	Showing{Stage: Terminating}.Apply(slice)
	for i, endpoint := range slice.Endpoints {
		want := exported.Endpoints[i].Conditions
		if *want.Ready {
			want = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(true), Terminating: new(true)}
		}
		if !equality.Semantic.DeepEqual(endpoint.Conditions, want) {
			t.Errorf("endpoint %d has %v", i, endpoint.Conditions)
		}
	}
	if slice.Annotations[marks.LeftOut] != "01234567" {
		t.Errorf("it has the annotations %v", slice.Annotations)
	}
	if !equality.Semantic.DeepEqual(AsExported(slice), exported) || !IsLeftOut(slice) {
		t.Errorf("undone, it is %v", AsExported(slice))
	}

	slice.Endpoints = slice.Endpoints[1:]
	if *AsExported(slice).Endpoints[0].Conditions.Ready {
		t.Error("after an edit, an endpoint is ready by another's digit")
	}
}
