package kube

import (
	"net/netip"

	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// Core returns the objects of a resource of the core API group that match a label selector.
func (c *Client) Core(resource, labels string) Collection {
	return c.Collect(c.CoreV1().RESTClient(), resource, labels)
}

// Slices returns the EndpointSlices that match a label selector.
func (c *Client) Slices(labels string) Collection {
	return c.Collect(c.DiscoveryV1().RESTClient(), "endpointslices", labels)
}

// ImportedSlices returns the EndpointSlices that belong to imports.
func (c *Client) ImportedSlices() Collection { return c.Slices(mcs.LabelServiceName) }

// Namespaces returns the cluster's namespaces.
func (c *Client) Namespaces() Collection { return c.Core("namespaces", "").In("") }

// IPAddresses returns the IPAddress objects that match a label selector.
func (c *Client) IPAddresses(labels string) Collection {
	return c.Collect(c.NetworkingV1().RESTClient(), "ipaddresses", labels)
}

// ServiceCIDRs returns the objects that hold the cluster's Service ranges.
func (c *Client) ServiceCIDRs() Collection {
	return c.Collect(c.NetworkingV1().RESTClient(), "servicecidrs", "")
}

// Leases returns the Leases that match a label selector.
func (c *Client) Leases(labels string) Collection {
	return c.Collect(c.CoordinationV1().RESTClient(), "leases", labels)
}

// KeyOf returns an object's key.
func KeyOf(object metav1.Object) model.Key {
	return model.Key{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// Reference names an object for an Event. uid is "" for an object that does not exist.
func Reference(apiVersion, kind string, key model.Key, uid string) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: apiVersion, Kind: kind, Namespace: key.Namespace, Name: key.Name, UID: types.UID(uid)}
}

// ClusterIPs returns the addresses of a Service, which may be nil.
func ClusterIPs(service *corev1.Service) (addrs []netip.Addr) {
	if service == nil {
		return nil
	}
	for _, text := range service.Spec.ClusterIPs {
		addr, err := model.ParseAddr(text)
		if err == nil {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// IngressIPs returns the addresses in the load-balancer status of a Service, which may be nil.
func IngressIPs(service *corev1.Service) (addrs []netip.Addr) {
	if service == nil {
		return nil
	}
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		addr, err := model.ParseAddr(ingress.IP)
		if err == nil {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// Ranges returns a ServiceCIDR's ranges.
func Ranges(object *networkingv1.ServiceCIDR) (ranges []netip.Prefix) {
	for _, cidr := range object.Spec.CIDRs {
		prefix, err := netip.ParsePrefix(cidr)
		if err == nil {
			ranges = append(ranges, prefix)
		}
	}
	return ranges
}

// Newer reports whether a is a later resourceVersion than b, of the same resource.
func Newer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order > 0
}

// Latest returns the later of two resourceVersions, either of which may be "".
func Latest(a, b string) string {
	if a == "" || Newer(b, a) {
		return b
	}
	return a
}
