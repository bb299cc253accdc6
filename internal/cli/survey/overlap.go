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

// OwnAddresses is what this cluster's pods reach without leaving it.
type OwnAddresses struct {
	Users     map[netip.Addr][]AddressUser
	PodRanges map[netip.Prefix]string // the node that has each
}

// AddressUser is something in this cluster that has an address.
type AddressUser struct {
	Name    string
	Service model.Key // that has it as an endpoint, if any
	IsPod   bool      // else it may be outside every cluster
}

func (o OwnAddresses) add(text string, user AddressUser) {
	addr, err := netip.ParseAddr(text)
	if err == nil {
		o.Users[addr] = append(o.Users[addr], user)
	}
}

// hasOthersEndpoints spares a cluster that imports nothing from elsewhere the search for overlaps.
func (v *Survey) hasOthersEndpoints() bool {
	return slices.ContainsFunc(v.Imports(), func(service model.Service) bool {
		return slices.ContainsFunc(service.Slices, func(slice *model.Slice) bool { return !slice.In(v.importer()) })
	})
}

func (v *Survey) readOwnAddresses(ctx context.Context, s install.Target) error {
	v.Own = OwnAddresses{Users: map[netip.Addr][]AddressUser{}, PodRanges: map[netip.Prefix]string{}}
	if !v.hasOthersEndpoints() {
		return nil
	}
	const selector = discoveryv1.LabelServiceName + ",!" + mcs.LabelServiceName + ",!" + mcs.LabelSourceCluster + ",!" + marks.Import +
		",!" + marks.Weighted
	own, slicesErr := kube.ListIfAllowed[*discoveryv1.EndpointSlice](ctx, s.Cluster.Slices(selector).In(s.Only))
	for _, slice := range own {
		if !source.IsKarmadas(slice) {
			v.Own.addSlice(slice)
		}
	}
	nodes, nodesErr := kube.ListIfAllowed[*corev1.Node](ctx, s.Cluster.Core("nodes", ""))
	for _, node := range nodes {
		for _, text := range node.Spec.PodCIDRs {
			prefix, _ := netip.ParsePrefix(text) // the API server checks it
			v.Own.PodRanges[prefix.Masked()] = node.Name
		}
	}
	return cmp.Or(slicesErr, nodesErr)
}

func (o OwnAddresses) addSlice(slice *discoveryv1.EndpointSlice) {
	service := model.Key{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
	for _, endpoint := range slice.Endpoints {
		user := AddressUser{Name: "an endpoint of the Service " + service.String(), Service: service, IsPod: endpoint.TargetRef != nil}
		for _, addr := range endpoint.Addresses {
			o.add(addr, user)
		}
	}
}

// ReadPods adds the pods that are behind no Service. That is costly in a large cluster, so Take leaves it out.
func (v *Survey) ReadPods(ctx context.Context, s install.Target) error {
	if !v.hasOthersEndpoints() {
		return nil
	}
	running := s.Cluster.Core("pods", "")
	running.Fields = "status.phase=Running"
	pods, err := kube.ListIfAllowed[*corev1.Pod](ctx, running)
	for _, pod := range pods {
		for _, ip := range pod.Status.PodIPs {
			v.Own.add(ip.IP, AddressUser{Name: "the pod " + kube.KeyOf(pod).String(), IsPod: true})
		}
	}
	return err
}

// userOf names what has an address here, or is "". Two clusters may well export one address that is outside both.
func (o OwnAddresses) userOf(addr netip.Addr, service model.Key) string {
	for _, user := range o.Users[addr] {
		if user.IsPod || user.Service != service {
			return user.Name
		}
	}
	for bits := 0; len(o.PodRanges) > 0 && bits <= addr.BitLen(); bits++ {
		around, _ := addr.Prefix(bits)
		if o.PodRanges[around] != "" {
			return fmt.Sprintf("in the pod range %s of the node %s", around, o.PodRanges[around])
		}
	}
	return ""
}

// whyOverlapping finds another cluster's endpoint whose address leads somewhere else from here.
func (v *Survey) whyOverlapping(service model.Service) Trouble {
	for _, slice := range service.Slices {
		if v.mayBeOwn(slice) {
			continue
		}
		for _, endpoint := range slice.Endpoints {
			user := v.Own.userOf(endpoint.Addr, service.Import.Key)
			if user != "" && service.Ready(slice, endpoint) {
				return Trouble{
					Why: fmt.Sprintf("%s, an endpoint from %s, is also %s in this cluster, so its traffic stays here", endpoint.Addr, slice.Cluster, user),
					Fix: fmt.Sprintf(
						"give the clusters address ranges that do not overlap, or export the Service from %s with the annotation %s: load-balancer",
						slice.Cluster,
						marks.Endpoints,
					),
					Cause: Cause("ranges overlap those of " + slice.Cluster),
				}
			}
		}
	}
	return Trouble{}
}

// mayBeOwn goes by the service's own endpoints where the cluster's ID is not known.
func (v *Survey) mayBeOwn(slice *model.Slice) bool {
	if v.importer() != "" && slice.Cluster != "" {
		return slice.In(v.importer())
	}
	return slices.ContainsFunc(slice.Endpoints, func(endpoint model.Endpoint) bool {
		return slices.ContainsFunc(v.Own.Users[endpoint.Addr], func(user AddressUser) bool { return user.Service == slice.ServiceKey() })
	})
}
