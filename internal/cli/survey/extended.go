package survey

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/hub/extended"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// Extended is a Service that asks for the other clusters' endpoints, with the slices that stand behind it.
type Extended struct {
	*extended.Service
	ClusterIPs []netip.Addr
	Own        []*exported.Slice
	// Added has the slices that the controller has added, by source cluster, with the conditions that proxies see.
	Added map[string][]*exported.Slice
}

func (v *Survey) readExtended(ctx context.Context, s install.Target, services []*corev1.Service) error {
	v.Extended = map[model.Key]*Extended{}
	for _, object := range services {
		if service := extended.ServiceOf(object); service != nil {
			v.Extended[service.Key] = &Extended{Service: service, ClusterIPs: kube.ClusterIPs(object), Added: map[string][]*exported.Slice{}}
		}
	}
	selector := marks.Added
	if len(v.Extended) > 0 {
		selector = discoveryv1.LabelServiceName + ",!" + mcs.LabelServiceName
	}
	objects, err := kube.List[*discoveryv1.EndpointSlice](ctx, s.Cluster.Slices(selector).In(s.Only))
	for _, object := range objects {
		key := model.Key{Namespace: object.Namespace, Name: object.Labels[discoveryv1.LabelServiceName]}
		service := v.Extended[key]
		slice, hasAddresses := exported.SliceOf(object)
		switch _, member, isAdded := extended.SourceOf(object); {
		case service == nil && isAdded:
			v.NoLongerExtended = append(v.NoLongerExtended, key)
		case service == nil || !hasAddresses:
		case isAdded:
			service.Added[member] = append(service.Added[member], &slice)
		default:
			service.Own = append(service.Own, &slice)
		}
	}
	return err
}

// ExtendedKeys lists the Services that ask for the other clusters' endpoints, in order.
func (v *Survey) ExtendedKeys() []model.Key {
	return slices.SortedFunc(maps.Keys(v.Extended), model.Key.Compare)
}

// ReadyAddrs returns the addresses that proxies and the cluster's DNS use now, by cluster. The Service's own are under the given ID.
func (e *Extended) ReadyAddrs(self string) map[string][]netip.Addr {
	byCluster := map[string][]netip.Addr{}
	add := func(cluster string, all []*exported.Slice) {
		for _, slice := range all {
			for _, endpoint := range slice.Endpoints {
				if addr, err := netip.ParseAddr(endpoint.Addresses[0]); err == nil && endpoint.Ready {
					byCluster[cluster] = append(byCluster[cluster], addr)
				}
			}
		}
	}
	add(self, e.Own)
	for cluster, added := range e.Added {
		add(cluster, added)
	}
	return byCluster
}
