package install

import (
	"cmp"
	"context"
	"net"
	"slices"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/coredns/coredns/plugin/pkg/cidr"
	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
)

// SharedZones returns the reverse zones among zones that also hold the cluster's own addresses, as far as the user may list those.
// Forwarding such a zone would take their PTR records from the kubernetes plugin.
func (s Target) SharedZones(ctx context.Context, zones []string) ([]string, error) {
	if !slices.ContainsFunc(zones, model.IsReverseZone) {
		return nil, nil
	}
	addrs, addrsErr := s.ownAddrs(ctx)
	ranges, rangesErr := s.ownRanges(ctx)
	return zonesHolding(zones, addrs, ranges), cmp.Or(addrsErr, rangesErr)
}

// zonesHolding returns the reverse zones that overlap one of the addresses or ranges. The zone of a whole IP family always does.
func zonesHolding(zones, addrs, ranges []string) (shared []string) {
	var own []string
	for _, addr := range addrs {
		name, err := dns.ReverseAddr(addr)
		// A headless Service has "None" in place of an address.
		if err == nil {
			own = append(own, name)
		}
	}
	for _, text := range ranges {
		_, network, err := net.ParseCIDR(text)
		if err == nil {
			own = append(own, cidr.Reverse(cidr.Split(network))...)
		}
	}
	for _, zone := range zones {
		overlaps := func(name string) bool { return dns.IsSubDomain(zone, name) || dns.IsSubDomain(name, zone) }
		if model.IsReverseZone(zone) && (dns.CountLabel(zone) == 2 || slices.ContainsFunc(own, overlaps)) {
			shared = append(shared, zone)
		}
	}
	return shared
}

// ownAddrs returns the addresses of the cluster's Services and pods. They are needed besides ownRanges, since some networks publish no
// ranges.
func (s Target) ownAddrs(ctx context.Context) (addrs []string, err error) {
	services, servicesErr := kube.ListIfAllowed[*corev1.Service](ctx, s.Cluster.Core("services", ""))
	for _, service := range services {
		addrs = append(addrs, service.Spec.ClusterIPs...)
	}
	pods, podsErr := kube.ListIfAllowed[*corev1.Pod](ctx, s.Cluster.Core("pods", ""))
	for _, pod := range slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.HostNetwork }) {
		for _, podIP := range pod.Status.PodIPs {
			addrs = append(addrs, podIP.IP)
		}
	}
	return addrs, cmp.Or(servicesErr, podsErr)
}

func (s Target) ownRanges(ctx context.Context) (ranges []string, err error) {
	collection := s.Cluster.Collect(s.Cluster.NetworkingV1().RESTClient(), "servicecidrs", "")
	serviceCIDRs, serviceCIDRsErr := kube.ListIfAllowed[*networkingv1.ServiceCIDR](ctx, collection)
	for _, serviceCIDR := range serviceCIDRs {
		ranges = append(ranges, serviceCIDR.Spec.CIDRs...)
	}
	nodes, nodesErr := kube.ListIfAllowed[*corev1.Node](ctx, s.Cluster.Core("nodes", ""))
	for _, node := range nodes {
		ranges = append(ranges, node.Spec.PodCIDRs...)
	}
	return ranges, cmp.Or(serviceCIDRsErr, nodesErr)
}
