package export

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
)

// These are the values of the annotation clusterset.local/endpoints.
const (
	toPods         = "pods"
	toLoadBalancer = "load-balancer"
	toService      = "service"
)

// frontend is the addresses by which a Service can be reached without reaching its pods.
type frontend struct {
	clusterIPs, ingress []netip.Addr
	isLoadBalancer      bool
	hostname            string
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

// published is the addresses that other clusters get in place of a Service's pods.
type published struct {
	addrs []netip.Addr
	// host is the name that the addresses were resolved from, if any. resolving is true until it has been looked up.
	host      string
	resolving bool
	// withheld says why there are no addresses. Its message completes "Other clusters get no endpoints: ...".
	withheld *reconcile.Problem
}

func withheldf(reason, format string, args ...any) published {
	return published{withheld: reconcile.Problemf(reason, format, args...)}
}

// publishesPods reports whether other clusters get the Service's pods, which is the default.
func publishesPods(export *kube.ServiceExport) bool {
	_, stated := export.Annotations[marks.EndpointAddrs]
	return !stated && cmp.Or(export.Annotations[marks.Endpoints], toPods) == toPods
}

// statedAddrs returns the usable addresses in an export's endpoint-addresses. The error describes the first one that is not usable.
func statedAddrs(export *kube.ServiceExport) (addrs []netip.Addr, fault error) {
	isSeparator := func(r rune) bool { return r == ',' || unicode.IsSpace(r) }
	for text := range strings.FieldsFuncSeq(export.Annotations[marks.EndpointAddrs], isSeparator) {
		if len(addrs) == model.MaxFrontendAddrs {
			return addrs, cmp.Or(fault, fmt.Errorf("those past the limit of %d addresses are ignored", model.MaxFrontendAddrs))
		}
		addr, err := model.ParseAddr(text)
		if err != nil {
			fault = cmp.Or(fault, fmt.Errorf("%s is ignored, as it is %w", model.Quote(text), err))
		} else if !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs, fault
}

// publishedBy returns the addresses that an export's annotations ask to publish.
func (l *Local) publishedBy(export *kube.ServiceExport, own *service) published {
	choice := export.Annotations[marks.Endpoints]
	_, isStated := export.Annotations[marks.EndpointAddrs]
	stated, _ := statedAddrs(export) // The condition SettingsIgnored reports this error.
	switch {
	case isStated && own.Headless:
		return withheldf(reasonFailed, "a headless Service has no address but its pods', and the export has %s", marks.EndpointAddrs)
	case isStated && len(stated) == 0:
		return withheldf(reasonFailed, "%s has no usable IP address", marks.EndpointAddrs)
	case isStated:
		return published{addrs: stated}
	case choice != toLoadBalancer && choice != toService:
		const choices = toPods + ", " + toLoadBalancer + " or " + toService
		return withheldf(reasonFailed, "%s is %s, and not %s", marks.Endpoints, model.Quote(choice), choices)
	case own.Headless:
		return withheldf(reasonFailed, "a headless Service has no address but its pods', and %s is %s", marks.Endpoints, choice)
	case choice == toService:
		return published{addrs: own.clusterIPs}
	case !own.isLoadBalancer:
		return withheldf(reasonFailed, "the Service is not of type LoadBalancer")
	}
	var earlier []netip.Addr
	if stored := l.Hub.OwnExport(own.key); stored != nil && stored.Host == own.hostname {
		earlier = stored.Addrs
	}
	return l.loadBalancerOf(own, earlier)
}

// loadBalancerOf returns the addresses of a Service's load balancer.
// earlier has the addresses that were last published for its host name, which hold until the name has been resolved again.
func (l *Local) loadBalancerOf(own *service, earlier []netip.Addr) published {
	switch {
	case len(own.ingress) > 0:
		return published{addrs: own.ingress[:min(len(own.ingress), model.MaxFrontendAddrs)]}
	case own.hostname == "":
		return withheldf(reasonPending, "the load balancer has no address yet")
	}
	found := l.hosts.get(own.hostname, own.key, earlier)
	switch {
	case len(found.addrs) > 0:
		return published{addrs: found.addrs, host: own.hostname}
	case found.failure == "":
		return published{resolving: true}
	}
	return withheldf(reasonPending, "the load balancer's name, %s, cannot be resolved: %s", model.Quote(own.hostname), found.failure)
}

// Ingress returns the addresses of a Service's load balancer. earlier is as for loadBalancerOf.
func (l *Local) Ingress(key model.Key, earlier []netip.Addr) []netip.Addr {
	return l.loadBalancerOf(cmp.Or(l.services.Get(key), &service{}), earlier).addrs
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
			object := hub.NewSlice(o.Export.Member, o.Export.Service, "", slice) // No real slice has an empty name.
			object.Source = o.seen()
			made = append(made, object)
		}
	}
	return made
}
