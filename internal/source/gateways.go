package source

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
)

// gateway is what we keep of one of Submariner's Gateway objects.
type gateway struct {
	cluster string
	// connected is empty unless this is the cluster's active gateway.
	connected map[tunnel]bool
}

// tunnel carries one IP family to one cluster.
type tunnel struct {
	cluster string
	family  model.Family
}

func (g *gateway) equal(other *gateway) bool {
	return g.cluster == other.cluster && maps.Equal(g.connected, other.connected)
}

func convertGateway(object *kube.SubmarinerGateway) *gateway {
	status := object.Status
	g := &gateway{cluster: strings.ToLower(status.LocalEndpoint.ClusterID), connected: map[tunnel]bool{}}
	// A gateway without a cluster ID has not written its status yet.
	if g.cluster == "" {
		return nil
	}
	for _, connection := range status.Connections {
		families := model.Families[:]
		if addr, err := netip.ParseAddr(connection.UsingIP); err == nil {
			families = []model.Family{model.FamilyOf(addr)}
		}
		for _, family := range families {
			if status.HAStatus == "active" {
				t := tunnel{strings.ToLower(connection.Endpoint.ClusterID), family}
				g.connected[t] = g.connected[t] || connection.Status == "connected"
			}
		}
	}
	return g
}

// WatchGateways keeps an informer on Submariner's gateways until ctx ends. Answers do not wait for it.
func (s *Store) WatchGateways(ctx context.Context, client *kube.Client) {
	const what = "Cannot watch gateways.submariner.io, so answers do not follow Submariner's tunnels"
	kube.Inform(client.Gateways.Collection(), convertGateway)(ctx, &s.gateways, s.log.Trouble(what))
	s.gateways.Replace(nil)
}

func (s *Store) loadGateways(ctx context.Context, client *kube.Client) error {
	listed, err := kube.ListIfAllowed[*kube.SubmarinerGateway](ctx, client.Gateways.Collection())
	for _, object := range listed {
		s.gateways.Put(kube.KeyOf(object), convertGateway(object))
	}
	return err
}

// withTunnels marks the clusters whose tunnels are down as unreachable, altogether or in one IP family.
func (s *Store) withTunnels(service model.Service) model.Service {
	lost, isUp := map[string]model.Family{}, map[string]bool{}
	for _, slice := range slices.Concat(service.Slices, service.Outgoing) {
		if s.isTunnelDown(slice) {
			lost[slice.Cluster] = slice.Family
		} else {
			isUp[slice.Cluster] = true
		}
	}
	if len(lost) == 0 {
		return service
	}
	down := service.Import.Members
	for cluster := range lost {
		if !isUp[cluster] {
			down = down.With(cluster, down[cluster]|model.MemberUnreachable)
		}
	}
	service.Import = new(*service.Import)
	service.Import.Members, service.Import.LostFamily = down, lost
	return service
}

// isTunnelDown reports whether a slice needs a tunnel that is not connected. Lighthouse's slices always need one.
// Another controller's slice needs one only if a gateway knows its cluster, as it may be reachable without.
func (s *Store) isTunnelDown(slice *model.Slice) bool {
	needsTunnel := slice.ServiceIPs && len(s.gateways.items) > 0
	for _, g := range s.gateways.items {
		connected, known := g.connected[tunnel{slice.Cluster, slice.Family}]
		if connected || slice.In(g.cluster) {
			return false
		}
		needsTunnel = needsTunnel || known
	}
	return needsTunnel
}
