package export

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// The values of the annotation clusterset.local/endpoints.
const (
	toPods         = "pods"
	toLoadBalancer = "load-balancer"
	toService      = "service"
)

// frontend is the addresses by which a Service can be reached without reaching its pods.
type frontend struct {
	clusterIPs, ingress []netip.Addr
	isLoadBalancer      bool
	hostname            string // of a load balancer that has one
}

func frontendOf(object *corev1.Service) frontend {
	f := frontend{
		clusterIPs:     kube.ClusterIPs(object),
		ingress:        kube.IngressIPs(object),
		isLoadBalancer: object.Spec.Type == corev1.ServiceTypeLoadBalancer,
	}
	for _, ingress := range object.Status.LoadBalancer.Ingress {
		f.hostname = cmp.Or(f.hostname, ingress.Hostname)
	}
	return f
}

// addrs returns what the annotation's value stands for, or why there is nothing.
func (f frontend) addrs(choice string, headless bool) ([]netip.Addr, *Obstacle) {
	const failed, pending = mcs.ServiceExportReasonFailed, mcs.ServiceExportReasonPending
	const nothing = "Other clusters get no endpoints: "
	switch {
	case choice != toLoadBalancer && choice != toService:
		const choices = toPods + ", " + toLoadBalancer + " or " + toService
		return nil, obstaclef(failed, nothing+"%s is %s, and not %s.", marks.Endpoints, model.Quote(choice), choices)
	case headless:
		return nil, obstaclef(failed, nothing+"a headless Service has no address but its pods', and %s is %s.", marks.Endpoints, choice)
	case choice == toService:
		return f.clusterIPs, nil
	case !f.isLoadBalancer:
		return nil, obstaclef(failed, nothing+"the Service is not of type LoadBalancer.")
	case len(f.ingress) > 0:
		return f.ingress, nil
	case f.hostname != "":
		return nil, obstaclef(failed, nothing+"the load balancer has only a host name, %s, and a slice needs addresses.", model.Quote(f.hostname))
	}
	return nil, obstaclef(pending, nothing+"the load balancer has no address yet.")
}

// slicesAt returns a slice for each family of the addresses, with the Service's own ports. They are ready while any pod is.
func (o *Offer) slicesAt(addrs []netip.Addr) (made []*hub.Object) {
	ready := slices.ContainsFunc(o.Pods, func(pods *hub.Object) bool { return pods.Ready > 0 })
	for _, family := range model.Families {
		slice := &exported.Slice{Family: family, Ports: o.Export.Export.Service.Ports}
		for _, addr := range slices.SortedFunc(slices.Values(family.Among(addrs)), netip.Addr.Compare) {
			slice.Endpoints = append(slice.Endpoints, exported.Endpoint{Addresses: []string{addr.String()}, Ready: ready, Serving: ready})
		}
		if len(slice.Endpoints) > 0 {
			object := hub.NewSlice(o.Export.Member, o.Export.Service, "", slice) // no EndpointSlice has that name
			object.Source = o.seen()
			made = append(made, object)
		}
	}
	return made
}
