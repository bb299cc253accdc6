package exported

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

func TestValidateNamesWhatNoImportCouldHave(t *testing.T) {
	t.Parallel()
	http := Port{Name: "http", Protocol: "TCP", Number: 80}
	good := Service{Ports: []Port{http}, Families: []model.Family{model.IPv6, model.IPv4}, Labels: map[string]string{"a": "b"}}
	if err := good.Validate(); err != nil {
		t.Error(err)
	}
	for want, service := range map[string]Service{
		"exportedLabels":      {Labels: map[string]string{"a": "not a value"}},
		"exportedAnnotations": {Annotations: map[string]string{"not a key": ""}},
		"past the limit":      {Annotations: map[string]string{"a": strings.Repeat("x", MaxServiceBytes)}},
		"IP families":         {Families: []model.Family{model.IPv4, model.IPv4}},
		"session affinity":    {AffinitySeconds: -1},
		"http=80/TCP":         {Ports: []Port{http, http}},
		"65536/TCP":           {Ports: []Port{{Protocol: "TCP", Number: 65536}}},
		"80/QUIC":             {Ports: []Port{{Protocol: "QUIC", Number: 80}}},
	} {
		err := service.Validate()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that names %s", err, want)
		}
	}
}

func TestClientIPAffinityWithoutATimeoutHasTheDefault(t *testing.T) {
	t.Parallel()
	service := ServiceOf(&corev1.Service{Spec: corev1.ServiceSpec{SessionAffinity: corev1.ServiceAffinityClientIP}})
	if service.AffinitySeconds != 10800 {
		t.Errorf("got %d seconds", service.AffinitySeconds)
	}
}

func TestMarksOfOwnershipAreNotExported(t *testing.T) {
	t.Parallel()
	all := map[string]string{
		"team": "a", "clusterset.local/prefer": "local", "clusterset.local/allocate": "false",
		"clusterset.local/exports": "{}", "app.kubernetes.io/managed-by": "Helm", "service.cilium.io/derived-service": "x",
		"app.kubernetes.io/instance": "shop", "helm.toolkit.fluxcd.io/name": "shop", "Clusterset.Local/members": "east=drained",
	}
	kept := Service{Labels: all, Annotations: all}
	kept.DropOwnership()
	if fmt.Sprint(kept.Labels, kept.Annotations) != "map[team:a] map[clusterset.local/allocate:false clusterset.local/prefer:local team:a]" {
		t.Errorf("got %v", kept)
	}
}

func TestASliceComesBackFromItsObjectWithTheAPIsDefaults(t *testing.T) {
	t.Parallel()
	slice, _ := SliceOf(&discoveryv1.EndpointSlice{
		AddressType: discoveryv1.AddressTypeIPv6,
		Ports:       []discoveryv1.EndpointPort{{Port: new(int32(80))}},
		Endpoints: []discoveryv1.Endpoint{
			{Addresses: []string{"fd00::1"}, Hostname: new("pod-0"), NodeName: new("node"), Zone: new("zone")},
			{Addresses: []string{"fd00::2"}, Conditions: discoveryv1.EndpointConditions{Ready: new(false), Terminating: new(true)}},
		},
	})
	want := Slice{Family: model.IPv6, Ports: []Port{{Protocol: "TCP", Number: 80}}, Endpoints: []Endpoint{
		{Addresses: []string{"fd00::1"}, Hostname: "pod-0", Node: "node", Zone: "zone", Ready: true, Serving: true},
		{Addresses: []string{"fd00::2"}, Terminating: true},
	}}
	again, _ := SliceOf(slice.Object())
	if !reflect.DeepEqual(slice, want) || !reflect.DeepEqual(again, want) {
		t.Errorf("got %+v, and from its object %+v", slice, again)
	}

	// A slice loses its ports when they lose a conflict.
	again.Ports = nil
	if again.Sum() != slice.Sum() {
		t.Error("the sum depends on the ports")
	}
	again.Endpoints[1].Serving = true
	if again.Sum() == slice.Sum() {
		t.Error("the sum misses a changed condition")
	}
}
