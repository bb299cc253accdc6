package derived

import (
	"maps"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
)

// This file has the rules by which several proxies choose among a Service's endpoints, as their source has them.

// proxy returns the addresses that get new connections from a client in a zone. It is called after each write, in order.
type proxy func(endpoints []discoveryv1.Endpoint, zone string) []string

func ready(e discoveryv1.Endpoint) bool   { return *e.Conditions.Ready }
func serving(e discoveryv1.Endpoint) bool { return *e.Conditions.Serving }
func draining(e discoveryv1.Endpoint) bool {
	return !ready(e) && serving(e) && *e.Conditions.Terminating
}
func hinted(e discoveryv1.Endpoint) bool { return e.Hints != nil }

func hintedFor(zone string) func(discoveryv1.Endpoint) bool {
	return func(e discoveryv1.Endpoint) bool { return hinted(e) && e.Hints.ForZones[0].Name == zone }
}

func only(endpoints []discoveryv1.Endpoint, wanted func(discoveryv1.Endpoint) bool) []discoveryv1.Endpoint {
	return slices.DeleteFunc(slices.Clone(endpoints), func(e discoveryv1.Endpoint) bool { return !wanted(e) })
}

func addrsOf(endpoints []discoveryv1.Endpoint) (addrs []string) {
	for _, e := range endpoints {
		addrs = append(addrs, e.Addresses[0])
	}
	slices.Sort(addrs)
	return addrs
}

// inZoneIfAllHinted is the safeguard that kube-proxy and Cilium share: one endpoint without a hint turns all hints off.
func inZoneIfAllHinted(endpoints []discoveryv1.Endpoint, zone string) []discoveryv1.Endpoint {
	near := only(endpoints, hintedFor(zone))
	if len(near) == 0 || len(only(endpoints, hinted)) < len(endpoints) {
		return endpoints
	}
	return near
}

func readyOrElseDraining(endpoints []discoveryv1.Endpoint) []string {
	if len(only(endpoints, ready)) > 0 {
		return addrsOf(only(endpoints, ready))
	}
	return addrsOf(only(endpoints, draining))
}

// kubeProxy looks at the hints of ready endpoints only.
func kubeProxy(endpoints []discoveryv1.Endpoint, zone string) []string {
	return readyOrElseDraining(append(inZoneIfAllHinted(only(endpoints, ready), zone), only(endpoints, draining)...))
}

// calico, in felix/bpf/proxy of v3.32, counts a terminating endpoint as a match for the zone, and then programs only the ready ones.
func calico(endpoints []discoveryv1.Endpoint, zone string) []string {
	near := only(endpoints, func(e discoveryv1.Endpoint) bool {
		return (ready(e) || *e.Conditions.Terminating) && hintedFor(zone)(e)
	})
	if len(near) > 0 {
		endpoints = near
	}
	return addrsOf(only(endpoints, ready))
}

// cilium119, in pkg/loadbalancer, looks at the hints of every endpoint, whatever its conditions.
func cilium119(endpoints []discoveryv1.Endpoint, zone string) []string {
	return readyOrElseDraining(inZoneIfAllHinted(endpoints, zone))
}

// cilium117, in pkg/k8s and pkg/service, drops an endpoint that is not serving.
// One that it has seen terminating stays so until it is dropped.
type cilium117 struct {
	terminating map[string]bool
	// everMarked has the addresses whose entry in the datapath was marked as terminating. All Services share that entry.
	everMarked map[string]bool
}

func (c *cilium117) choose(endpoints []discoveryv1.Endpoint, zone string) []string {
	backends := inZoneIfAllHinted(only(endpoints, serving), zone)
	maps.DeleteFunc(c.terminating, func(addr string, _ bool) bool { return !slices.Contains(addrsOf(backends), addr) })
	for _, addr := range addrsOf(only(backends, draining)) {
		c.terminating[addr], c.everMarked[addr] = true, true
	}
	active := slices.DeleteFunc(addrsOf(backends), func(addr string) bool { return c.terminating[addr] })
	if len(active) == 0 {
		return addrsOf(backends)
	}
	return active
}
