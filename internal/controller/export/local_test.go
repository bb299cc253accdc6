package export

import (
	"testing"

	"github.com/clusterset/clusterset/internal/controller/hubcache"
	"github.com/clusterset/clusterset/internal/model/marks"

	discoveryv1 "k8s.io/api/discovery/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

func TestOnlyAServicesOwnUsableEndpointsAreExported(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		label, value string
		addressType  discoveryv1.AddressType
		exported     bool
	}{
		"its own":  {discoveryv1.LabelManagedBy, "endpointslice-controller.k8s.io", discoveryv1.AddressTypeIPv4, true},
		"imported": {mcs.LabelSourceCluster, "west", discoveryv1.AddressTypeIPv4, false},
		"copied":   {discoveryv1.LabelManagedBy, marks.Manager, discoveryv1.AddressTypeIPv4, false},
		"of names": {discoveryv1.LabelManagedBy, "someone", discoveryv1.AddressTypeFQDN, false},
	} {
		slice := &discoveryv1.EndpointSlice{AddressType: test.addressType}
		slice.Labels = map[string]string{discoveryv1.LabelServiceName: "web", test.label: test.value}
		slice.Endpoints = []discoveryv1.Endpoint{{Addresses: []string{"10.1.0.1"}}, {Addresses: []string{"239.0.0.1"}}}
		slice.Ports = []discoveryv1.EndpointPort{{Name: new("numberless")}}
		object := (&Local{Sources: Sources{Hub: &hubcache.Cache{ClusterID: "east"}}}).readSlice(slice)
		if (object != nil) != test.exported {
			t.Errorf("%s: got %+v", name, object)
		}
		if object != nil && (object.Slice.Validate() != nil || len(object.Slice.Endpoints) != 1) {
			t.Errorf("%s: other members would refuse %+v", name, object.Slice)
		}
	}
}
