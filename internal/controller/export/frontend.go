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

// published is what other clusters get in place of a Service's pods.
type published struct {
	addrs     []netip.Addr
	host      string    // that they were resolved from
	obstacle  *Obstacle // why there are none
	resolving bool      // that is not known yet
}

const nothing = "Other clusters get no endpoints: "

func withheldf(reason mcs.ServiceExportConditionReason, format string, args ...any) published {
	return published{obstacle: obstaclef(reason, nothing+format, args...)}
}

// publishesPods reports whether an export leaves its endpoints as they are.
func publishesPods(export *kube.ServiceExport) bool {
	_, stated := export.Annotations[marks.EndpointAddrs]
	return !stated && cmp.Or(export.Annotations[marks.Endpoints], toPods) == toPods
}

// statedAddrs returns the usable ones that an export states, and says what is wrong with the first of the rest.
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

// publishedBy returns what an export's annotations stand for.
func (l *Local) publishedBy(export *kube.ServiceExport, own *service) published {
	const failed = mcs.ServiceExportReasonFailed
	choice := export.Annotations[marks.Endpoints]
	_, isStated := export.Annotations[marks.EndpointAddrs]
	stated, _ := statedAddrs(export) // its condition tells of one that cannot be used
	switch {
	case isStated && own.Headless:
		return withheldf(failed, "a headless Service has no address but its pods', and the export has %s.", marks.EndpointAddrs)
	case isStated && len(stated) == 0:
		return withheldf(failed, "%s has no usable IP address.", marks.EndpointAddrs)
	case isStated:
		return published{addrs: stated}
	case choice != toLoadBalancer && choice != toService:
		const choices = toPods + ", " + toLoadBalancer + " or " + toService
		return withheldf(failed, "%s is %s, and not %s.", marks.Endpoints, model.Quote(choice), choices)
	case own.Headless:
		return withheldf(failed, "a headless Service has no address but its pods', and %s is %s.", marks.Endpoints, choice)
	case choice == toService:
		return published{addrs: own.clusterIPs}
	case !own.isLoadBalancer:
		return withheldf(failed, "the Service is not of type LoadBalancer.")
	}
	var earlier []netip.Addr
	if stored := l.hub.OwnExport(own.key); stored != nil && stored.Host == own.hostname {
		earlier = stored.Addrs
	}
	return l.loadBalancerOf(own, earlier)
}

// loadBalancerOf takes the addresses that were last published for its host name, which hold until that is resolved again.
func (l *Local) loadBalancerOf(own *service, earlier []netip.Addr) published {
	const pending = mcs.ServiceExportReasonPending
	switch {
	case len(own.ingress) > 0:
		return published{addrs: own.ingress[:min(len(own.ingress), model.MaxFrontendAddrs)]}
	case own.hostname == "":
		return withheldf(pending, "the load balancer has no address yet.")
	}
	found := l.hosts.get(own.hostname, own.key, earlier)
	switch {
	case len(found.addrs) > 0:
		return published{addrs: found.addrs, host: own.hostname}
	case found.failure == "":
		return published{resolving: true}
	}
	return withheldf(pending, "the load balancer's name, %s, cannot be resolved: %s.", model.Quote(own.hostname), found.failure)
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
			object := hub.NewSlice(o.Export.Member, o.Export.Service, "", slice) // no EndpointSlice has that name
			object.Source = o.seen()
			made = append(made, object)
		}
	}
	return made
}
