package kube

import (
	"net/netip"

	"github.com/clusterset/clusterset/internal/marks"

	networkingv1 "k8s.io/api/networking/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// ImportedSlices returns the EndpointSlices that belong to imports.
func (c *Client) ImportedSlices() Collection {
	return Collect(c.DiscoveryV1().RESTClient(), "endpointslices", mcs.LabelServiceName)
}

// CopiedSlices returns the EndpointSlices behind derived Services.
func (c *Client) CopiedSlices() Collection {
	return Collect(c.DiscoveryV1().RESTClient(), "endpointslices", marks.Copied)
}

// DerivedServices returns the Services made for imports.
func (c *Client) DerivedServices() Collection {
	return Collect(c.CoreV1().RESTClient(), "services", marks.Derived)
}

// Namespaces returns the cluster's namespaces.
func (c *Client) Namespaces() Collection { return Collect(c.CoreV1().RESTClient(), "namespaces", "") }

// ServiceCIDRs returns the objects that hold the cluster's Service ranges.
func (c *Client) ServiceCIDRs() Collection {
	return Collect(c.NetworkingV1().RESTClient(), "servicecidrs", "")
}

// Ranges returns a ServiceCIDR's ranges.
func Ranges(object *networkingv1.ServiceCIDR) (ranges []netip.Prefix) {
	for _, cidr := range object.Spec.CIDRs {
		if prefix, err := netip.ParsePrefix(cidr); err == nil {
			ranges = append(ranges, prefix)
		}
	}
	return ranges
}
