package controller

import (
	"cmp"
	"net/netip"

	"github.com/clusterset/clusterset/internal/controller/probes"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/traffic"
)

// ownNamespaces is what the hub's cache asks of the cluster.
type ownNamespaces struct{ *Controller }

func (o ownNamespaces) Listed() bool { return o.local.Namespaces.Err() == nil }

func (o ownNamespaces) Selected() []string { return o.local.Selected() }

func (o ownNamespaces) IsSelected(name string) bool {
	namespace := o.local.Namespaces.Get(model.Key{Name: name})
	return namespace != nil && namespace.Selected
}

func (o ownNamespaces) Importer(namespace string) (traffic.Importer, bool) {
	return o.local.Importer(namespace)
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
