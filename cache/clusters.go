package cache

import (
	"hash/maphash"
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/model"
)

// This file builds the names <cluster>.<service>, and the SRV names below them. The traffic decision does not apply to these names.

func (b *builder) namesCluster(cluster string) bool {
	return b.options.ClusterNames && model.IsClusterID(cluster) && b.fits(cluster)
}

// clusterSetOf is setOf for ports that only one cluster's hosts have.
func clusterSetOf(cluster string, ports []model.Port) portSet {
	return portSet(maphash.Comparable(seed, struct {
		cluster string
		ports   portSet
	}{cluster, setOf(ports)}))
}

// addClusterNames adds the clusters' names to a ClusterSetIP service.
// A cluster's name has the addresses of its Service if those are known, and otherwise the addresses of its pods.
func (b *builder) addClusterNames(parts []part) {
	ports := map[string][]model.Port{}
	for _, p := range parts {
		for _, port := range p.slice.Ports {
			if p.clusterName && !slices.Contains(ports[p.slice.Cluster], port) {
				ports[p.slice.Cluster] = append(ports[p.slice.Cluster], port)
			}
		}
	}
	for _, cluster := range slices.Sorted(maps.Keys(b.frontends)) {
		if !b.namesCluster(cluster) || len(b.frontends[cluster].Addrs) == 0 {
			continue
		}
		ports[cluster] = b.frontends[cluster].Ports
		node := b.child(cluster)
		node.Cluster = cluster
		for _, addr := range b.frontends[cluster].Addrs {
			node.addAddress(Address{Addr: addr})
		}
		node.dropRepeatedAddresses()
	}
	for _, cluster := range slices.Sorted(maps.Keys(ports)) {
		node := b.children.find(cluster)
		if node == nil || !node.hasAddress() {
			continue
		}
		set := clusterSetOf(cluster, ports[cluster])
		b.service.listeners = append(b.service.listeners, listener{&Node{Name: cluster, Addrs: node.Addrs}, &portSets{set}})
		b.addClusterPorts(cluster, set, ports[cluster])
	}
}

// addClusterPorts gives a set of ports its SRV names in one cluster.
func (b *builder) addClusterPorts(cluster string, set portSet, ports []model.Port) {
	add := func(name string, port model.Port) {
		node := b.child(name)
		node.Cluster = cluster
		node.Targets = append(node.Targets, Target{set, port.Number})
	}
	for _, port := range ports {
		add(cluster, port)
		if name := portName(port) + "." + cluster; port.Name != "" && b.fits(name) {
			add(name, port)
		}
	}
}
