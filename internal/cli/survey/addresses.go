package survey

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/source"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// OwnAddresses is the addresses that this cluster's pods reach without leaving the cluster.
// It is empty in a cluster that imports no other cluster's endpoints, since nothing can overlap there.
type OwnAddresses struct {
	users map[netip.Addr][]addressUser
	// podRanges maps each node's range for its pods to the node's name.
	podRanges map[netip.Prefix]string
}

// addressUser is a pod or an endpoint in this cluster. An endpoint that is not a pod may be outside every cluster.
type addressUser struct {
	name    string
	service model.Key
	isPod   bool
}

func readOwnAddresses(ctx context.Context, s install.Target, imports []model.Service, clusterID string) (OwnAddresses, error) {
	isRemote := func(slice *model.Slice) bool { return !slice.In(clusterID) }
	if !slices.ContainsFunc(imports, func(service model.Service) bool { return slices.ContainsFunc(service.Slices, isRemote) }) {
		return OwnAddresses{}, nil
	}
	o := OwnAddresses{users: map[netip.Addr][]addressUser{}, podRanges: map[netip.Prefix]string{}}
	const selector = discoveryv1.LabelServiceName + ",!" + mcs.LabelServiceName + ",!" + mcs.LabelSourceCluster + ",!" + marks.Import +
		",!" + marks.Weighted
	own, slicesErr := kube.ListIfAllowed[*discoveryv1.EndpointSlice](ctx, s.Cluster.Slices(selector).In(s.Only))
	for _, slice := range slices.DeleteFunc(own, source.IsKarmadas) {
		o.addSlice(slice)
	}
	nodes, nodesErr := kube.ListIfAllowed[*corev1.Node](ctx, s.Cluster.Core("nodes", ""))
	for _, node := range nodes {
		for _, text := range node.Spec.PodCIDRs {
			prefix, _ := netip.ParsePrefix(text) // The API server has validated the range.
			o.podRanges[prefix.Masked()] = node.Name
		}
	}
	return o, cmp.Or(slicesErr, nodesErr)
}

func (o OwnAddresses) addSlice(slice *discoveryv1.EndpointSlice) {
	service := model.Key{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
	for _, endpoint := range slice.Endpoints {
		user := addressUser{name: "an endpoint of the Service " + service.String(), service: service, isPod: endpoint.TargetRef != nil}
		for _, addr := range endpoint.Addresses {
			o.add(addr, user)
		}
	}
}

func (o OwnAddresses) add(text string, user addressUser) {
	if addr, err := netip.ParseAddr(text); err == nil {
		o.users[addr] = append(o.users[addr], user)
	}
}

// ReadPods adds the pods that are behind no Service. Listing all pods is costly in a large cluster, so Take does not.
func (o OwnAddresses) ReadPods(ctx context.Context, s install.Target) error {
	if o.users == nil {
		return nil
	}
	running := s.Cluster.Core("pods", "")
	running.Fields = "status.phase=Running"
	pods, err := kube.ListIfAllowed[*corev1.Pod](ctx, running)
	for _, pod := range pods {
		for _, ip := range pod.Status.PodIPs {
			o.add(ip.IP, addressUser{name: "the pod " + kube.KeyOf(pod).String(), isPod: true})
		}
	}
	return err
}

// UserOf names what in this cluster has the address of one of a service's endpoints, or returns "".
// The service's own endpoint does not count unless it is a pod, since two clusters may export one address that is outside both.
func (o OwnAddresses) UserOf(addr netip.Addr, service model.Key) string {
	for _, user := range o.users[addr] {
		if user.isPod || user.service != service {
			return user.name
		}
	}
	for bits := 0; len(o.podRanges) > 0 && bits <= addr.BitLen(); bits++ {
		around, _ := addr.Prefix(bits)
		if o.podRanges[around] != "" {
			return fmt.Sprintf("in the pod range %s of the node %s", around, o.podRanges[around])
		}
	}
	return ""
}

// MayHaveExported reports whether an imported slice may be this cluster's own.
// If either cluster ID is unknown, it looks for the slice's addresses among the endpoints of the local Service of that name.
func (o OwnAddresses) MayHaveExported(slice *model.Slice, clusterID string) bool {
	if clusterID != "" && slice.Cluster != "" {
		return slice.In(clusterID)
	}
	return slices.ContainsFunc(slice.Endpoints, func(endpoint model.Endpoint) bool {
		return slices.ContainsFunc(o.users[endpoint.Addr], func(user addressUser) bool { return user.service == slice.ServiceKey() })
	})
}
