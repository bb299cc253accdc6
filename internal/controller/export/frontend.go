package export

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
)

// These are the values of the annotation clusterset.local/endpoints.
const (
	toPods         = "pods"
	toLoadBalancer = "load-balancer"
	toNodePort     = "node-port"
	toService      = "service"
)

// frontend is the addresses by which a Service can be reached without reaching its pods.
type frontend struct {
	clusterIPs, ingress []netip.Addr
	isLoadBalancer      bool
	hostname            string
	// nodePorts has the node port of each of the Service's ports. It is nil unless all of them have one.
	nodePorts []int32
	// stated is the Service's own endpoint-addresses, which only the Service for probes may have.
	stated string
}

func frontendOf(object *corev1.Service) frontend {
	f := frontend{
		clusterIPs:     kube.ClusterIPs(object),
		ingress:        kube.IngressIPs(object),
		isLoadBalancer: object.Spec.Type == corev1.ServiceTypeLoadBalancer,
		stated:         object.Annotations[marks.EndpointAddrs],
	}
	if !slices.ContainsFunc(object.Spec.Ports, func(port corev1.ServicePort) bool { return port.NodePort == 0 }) {
		for _, port := range object.Spec.Ports {
			f.nodePorts = append(f.nodePorts, port.NodePort)
		}
	}
	for _, ingress := range object.Status.LoadBalancer.Ingress {
		f.hostname = cmp.Or(f.hostname, ingress.Hostname)
	}
	return f
}

// published is the addresses that other clusters get in place of a Service's pods.
type published struct {
	// An address has the port 0 unless a user has stated one.
	addrs []netip.AddrPort
	// nodePorts, if it is not nil, takes the place of the Service's ports.
	nodePorts []int32
	// host is the name that the addresses were resolved from, if any. resolving is true until it has been looked up.
	host      string
	resolving bool
	// withheld says why there are no addresses. Its message completes "Other clusters get no endpoints: ...".
	withheld *reconcile.Problem
}

func publishing(addrs []netip.Addr) (p published) {
	for _, addr := range addrs[:min(len(addrs), model.MaxFrontendAddrs)] {
		p.addrs = append(p.addrs, netip.AddrPortFrom(addr, 0))
	}
	return p
}

// serviceAddrs returns the addresses if all of them have the Service's own ports, and otherwise none.
func (p published) serviceAddrs() (addrs []netip.Addr) {
	for _, addr := range p.addrs {
		if addr.Port() != 0 || p.nodePorts != nil {
			return nil
		}
		addrs = append(addrs, addr.Addr())
	}
	return addrs
}

// portsAt returns the Service's ports, with the numbers that they have at one address. stated is the port that the user has given that
// address, or 0 if there is none.
func (p published) portsAt(stated uint16, own []exported.Port) []exported.Port {
	ports := slices.Clone(own)
	for i := range ports {
		if stated != 0 {
			ports[i].Number = int32(stated)
		} else if p.nodePorts != nil {
			ports[i].Number = p.nodePorts[i]
		}
	}
	return ports
}

func withheldf(reason, format string, args ...any) published {
	return published{withheld: reconcile.Problemf(reason, format, args...)}
}

// publishesPods reports whether other clusters get the Service's pods, which is the default.
func publishesPods(export *kube.ServiceExport) bool {
	_, stated := export.Annotations[marks.EndpointAddrs]
	return !stated && cmp.Or(export.Annotations[marks.Endpoints], toPods) == toPods
}

// statedAddrs returns the usable addresses in an endpoint-addresses, for a Service with so many ports.
// The error describes the first one that is not usable.
func statedAddrs(list string, ports int) (addrs []netip.AddrPort, fault error) {
	isSeparator := func(r rune) bool { return r == ',' || unicode.IsSpace(r) }
	for text := range strings.FieldsFuncSeq(list, isSeparator) {
		if len(addrs) == model.MaxFrontendAddrs {
			return addrs, cmp.Or(fault, fmt.Errorf("those past the limit of %d addresses are ignored", model.MaxFrontendAddrs))
		}
		addr, err := parseStated(text)
		if err == nil && addr.Port() != 0 && ports > 1 {
			err = errors.New("stated with one port, and the Service has several")
		}
		if err != nil {
			fault = cmp.Or(fault, fmt.Errorf("%s is ignored, as it is %w", model.Quote(text), err))
		} else if !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs, fault
}

// parseStated reads IP, IP:PORT or [IP]:PORT.
func parseStated(text string) (netip.AddrPort, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		addr, err := model.ParseAddr(text)
		return netip.AddrPortFrom(addr, 0), err
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return netip.AddrPort{}, errors.New("not followed by a port from 1 to 65535")
	}
	addr, err := model.ParseAddr(host)
	return netip.AddrPortFrom(addr, uint16(number)), err
}

// publishedBy returns the addresses that an export's annotations ask to publish.
func (l *Local) publishedBy(export *kube.ServiceExport, own *service) published {
	choice := export.Annotations[marks.Endpoints]
	list, isStated := export.Annotations[marks.EndpointAddrs]
	// The condition SettingsIgnored reports this error.
	stated, _ := statedAddrs(list, len(own.Ports))
	switch {
	case isStated && own.Headless:
		return withheldf(reasonFailed, "a headless Service has no address but its pods', and the export has %s", marks.EndpointAddrs)
	case isStated && len(stated) == 0:
		return withheldf(reasonFailed, "%s has no usable IP address", marks.EndpointAddrs)
	case isStated && choice != toNodePort:
		return published{addrs: stated}
	case choice != toLoadBalancer && choice != toNodePort && choice != toService:
		const choices = toPods + ", " + toLoadBalancer + ", " + toNodePort + " or " + toService
		return withheldf(reasonFailed, "%s is %s, and not %s", marks.Endpoints, model.Quote(choice), choices)
	case own.Headless:
		return withheldf(reasonFailed, "a headless Service has no address but its pods', and %s is %s", marks.Endpoints, choice)
	case choice == toService:
		return publishing(own.clusterIPs)
	case choice == toNodePort:
		return l.nodePortsOf(own, stated)
	case !own.isLoadBalancer:
		return withheldf(reasonFailed, "the Service is not of type LoadBalancer")
	}
	var earlier []netip.Addr
	if stored := l.Hub.OwnExport(own.key); stored != nil && stored.Host == own.hostname {
		earlier = stored.Addrs
	}
	return l.loadBalancerOf(own, earlier)
}

// nodePortsOf returns a Service's node ports at the stated addresses or, if there are none, at the nodes that run a ready pod of it.
func (l *Local) nodePortsOf(own *service, stated []netip.AddrPort) published {
	if own.nodePorts == nil {
		return withheldf(reasonFailed, "the Service does not have a node port for each of its ports: give it the type NodePort")
	}
	if len(stated) > 0 {
		return published{addrs: stated, nodePorts: own.nodePorts}
	}
	names := sets.New[string]()
	for _, slice := range l.SlicesOf(own.key) {
		for _, endpoint := range slice.Endpoints {
			if endpoint.Ready {
				names.Insert(endpoint.Node)
			}
		}
	}
	addrs, err := l.nodes.addrsOf(sets.List(names), own.Families)
	switch {
	case apierrors.IsForbidden(err):
		return withheldf(reasonFailed, "the controller may not list and watch nodes")
	case err != nil:
		return published{resolving: true}
	case len(addrs) == 0 && len(names) > 0:
		return withheldf(reasonFailed, "no ready endpoint is on a node with an InternalIP: state the addresses in %s", marks.EndpointAddrs)
	}
	found := publishing(addrs)
	found.nodePorts = own.nodePorts
	return found
}

// loadBalancerOf returns the addresses of a Service's load balancer.
// earlier has the addresses that were last published for its host name, which hold until the name has been resolved again.
func (l *Local) loadBalancerOf(own *service, earlier []netip.Addr) published {
	switch {
	case len(own.ingress) > 0:
		return publishing(own.ingress)
	case own.hostname == "":
		return withheldf(reasonPending, "the load balancer has no address yet")
	}
	found := l.hosts.get(own.hostname, own.key, earlier)
	switch {
	case len(found.addrs) > 0:
		return published{addrs: publishing(found.addrs).addrs, host: own.hostname}
	case found.failure == "":
		return published{resolving: true}
	}
	return withheldf(reasonPending, "the load balancer's name, %s, cannot be resolved: %s", model.Quote(own.hostname), found.failure)
}

// ProbeAddrs returns where other clusters reach the first port of a Service: at the addresses that it states, else at its load balancer,
// else at its node ports. earlier has the addresses that were published last, which hold until the new ones are known.
func (l *Local) ProbeAddrs(key model.Key, earlier []netip.AddrPort) (addrs []netip.AddrPort) {
	own := l.services.Get(key)
	if own == nil || len(own.Ports) == 0 {
		return nil
	}
	// The error is dropped because this Service has no status of ours.
	// If no address is left, the other clusters report the member as unprobed.
	stated, _ := statedAddrs(own.stated, 1)
	found := published{addrs: stated}
	if !own.isLoadBalancer {
		found = l.nodePortsOf(own, stated)
	} else if len(stated) == 0 {
		hosts := make([]netip.Addr, len(earlier))
		for i, addr := range earlier {
			hosts[i] = addr.Addr()
		}
		found = l.loadBalancerOf(own, hosts)
	}
	if found.resolving {
		return earlier
	}
	for _, addr := range found.addrs {
		port := found.portsAt(addr.Port(), own.Ports)[0].Number
		addrs = append(addrs, netip.AddrPortFrom(addr.Addr(), uint16(port))) //nolint:gosec // The API server has validated the port.
	}
	return addrs
}

// slicesAt returns a slice for each IP family and stated port. Its endpoints are ready while any pod is.
func (o *Offer) slicesAt(with published, pods int) (made []*hub.Object) {
	ready := slices.ContainsFunc(o.Pods, func(pods *hub.Object) bool { return pods.Ready > 0 })
	byPort := map[uint16][]netip.Addr{}
	for _, addr := range with.addrs {
		byPort[addr.Port()] = append(byPort[addr.Port()], addr.Addr())
	}
	for _, port := range slices.Sorted(maps.Keys(byPort)) {
		// The name only gives the slice its ID on the hub. No real slice has an empty name, or one with a colon.
		var name string
		if port != 0 {
			name = fmt.Sprint(":", port)
		}
		for _, family := range model.Families {
			slice := &exported.Slice{Family: family, Ports: with.portsAt(port, o.Export.Export.Service.Ports)}
			for _, addr := range slices.SortedFunc(slices.Values(family.Among(byPort[port])), netip.Addr.Compare) {
				slice.Endpoints = append(slice.Endpoints, exported.Endpoint{Addresses: []string{addr.String()}, Ready: ready, Serving: pods > 0})
			}
			if len(slice.Endpoints) > 0 {
				object := hub.NewSlice(o.Export.Member, o.Export.Service, name, slice)
				object.Source = o.seen()
				made = append(made, object)
			}
		}
	}
	return made
}
