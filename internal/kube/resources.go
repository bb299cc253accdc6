package kube

import (
	"net/netip"

	"github.com/clusterset/clusterset/internal/marks"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// ImportOf names the import that a derived Service or a copied slice was made for.
func ImportOf(object metav1.Object) model.Key {
	return model.Key{Namespace: object.GetNamespace(), Name: object.GetLabels()[marks.Import]}
}

// ClusterIPs returns the addresses of a Service, which may be nil.
func ClusterIPs(service *corev1.Service) (addrs []netip.Addr) {
	if service == nil {
		return nil
	}
	for _, text := range service.Spec.ClusterIPs {
		if addr, err := model.ParseAddr(text); err == nil {
			addrs = append(addrs, addr)
		}
	}
	return addrs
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
