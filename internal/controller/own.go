package controller

import (
	"cmp"
	"net/netip"

	"github.com/clusterset/clusterset/internal/controller/probes"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
)

// demand is what the hub's cache asks of the cluster.
type demand struct{ *Controller }

func (d demand) Accepts(member, namespace string) bool {
	if !d.local.IsSelected(namespace) {
		return false
	}
	importer, _ := d.local.Importer(namespace)
	return importer.AcceptFrom.Takes(member)
}

func (d demand) Imports(member string, service model.Key) bool {
	return d.importer.Has(member, service)
}

// ownCluster is what the heartbeat tells the hub of.
type ownCluster struct{ *Controller }

func (o ownCluster) Leading() bool { return o.leading() }

func (o ownCluster) Working() bool { return o.leading() && o.clusterErr() == nil }

func (o ownCluster) UID() string { return o.local.ClusterUID() }

func (o ownCluster) Inventory(previous *hub.Inventory) *hub.Inventory {
	return o.exporter.Inventory(previous)
}

func (o ownCluster) ProbeAddrs() (addrs []string) {
	if o.Probes.Service == "" {
		return o.board.Replicas()
	}
	var earlier []netip.Addr
	for _, text := range cmp.Or(o.hubCache.LeaseOf(o.ClusterID), &hub.MemberLease{}).Probes {
		if published, err := probes.ParseAddr(text); err == nil {
			earlier = append(earlier, published.Addr())
		}
	}
	for _, addr := range o.local.Ingress(model.Key{Namespace: o.Cluster.Namespace, Name: o.Probes.Service}, earlier) {
		addrs = append(addrs, netip.AddrPortFrom(addr, o.Probes.Address.Port()).String())
	}
	return addrs
}

func (o ownCluster) Accepts() hub.Accepts { return o.local.Accepts() }

func (o ownCluster) Imports(member string) bool { return len(o.importer.From(member)) > 0 }

func (o ownCluster) Applied(subject hub.Subject) bool { return o.importer.Applied(subject) }

func (o ownCluster) Excess() map[string]int {
	if !o.leading() { // Only the leader decides what is left out.
		return nil
	}
	return o.importer.Excess()
}
