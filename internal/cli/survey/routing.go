package survey

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/allocator/footprint"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/traffic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Derived is what kube-proxy reads for the imports: their derived Services, and the copies of their slices.
type Derived struct {
	Services map[model.Key]*corev1.Service // by import
	Weighted map[model.Key]*corev1.Service // by marks.ServiceKey
	Ports    map[model.Key][]string        // their names, by copy
}

// readDerived returns nil if the user may not list them.
func (v *Survey) readDerived(ctx context.Context, s install.Target) (*Derived, error) {
	made := footprint.New(s.Cluster.Only(s.Only))
	err := made.ReadDerived(ctx)
	if apierrors.IsForbidden(err) {
		if slices.ContainsFunc(v.Imports(), func(service model.Service) bool { return len(v.proxiedAddrs(service)) > 0 }) {
			s.Warn("whether the addresses are routed is not checked: %v", err)
		}
		return nil, nil
	}
	derived := &Derived{Services: map[model.Key]*corev1.Service{}, Ports: map[model.Key][]string{}}
	derived.Weighted = map[model.Key]*corev1.Service{}
	for _, service := range made.Services {
		if marks.WeightedOf(service) == "" {
			derived.Services[marks.ImportOf(service)] = service
		} else {
			derived.Weighted[marks.ServiceKey(marks.ImportOf(service), marks.WeightedOf(service))] = service
		}
	}
	for _, slice := range made.Copies {
		derived.Ports[kube.KeyOf(slice)] = kube.RoutedPorts(slice)
	}
	return derived, err
}

func (d *Derived) copiedPorts(slice *model.Slice) []string { return d.Ports[marks.CopyKey(slice, "")] }

// routes reports whether an import's derived Service has an address, as its own or as its load balancer's.
func (d *Derived) routes(key model.Key, addr netip.Addr) bool {
	service := d.Services[key]
	if service == nil {
		return false
	}
	own := model.FamilyOf(addr).Among(kube.ClusterIPs(service))
	return slices.Contains(own, addr) || (len(own) > 0 && slices.Contains(kube.IngressIPs(service), addr))
}

// proxiedAddrs returns those of an import's addresses that a derived Service should route.
func (v *Survey) proxiedAddrs(service model.Service) []netip.Addr {
	imp := service.Import
	if imp.Headless || service.Foreign() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(service.Addrs()), func(addr netip.Addr) bool {
		pooled := v.Settings.Pool.Contains(addr) || slices.Contains(imp.Pooled.Addrs, addr)
		return !slices.Contains(imp.Derived.Addrs, addr) && (!pooled || !v.Settings.Route)
	})
}

// importer returns this cluster's ID, or "".
func (v *Survey) importer() string { return cmp.Or(v.Settings.ClusterID, v.Exports.Seen.ClusterID) }

// Decide returns the traffic decision for this cluster's clients.
func (v *Survey) Decide(service model.Service) traffic.Decision {
	importer := v.Settings.ClusterID
	if v.Installs.Serving() == nil { // the plugin's settings are not known
		importer = v.importer()
	}
	if v.Settings.Route && service.Import.Assigned().Mode != model.ModeService {
		policy := service.Import.Traffic
		policy.NodeOnly = false // kube-proxy ignores it for a pool's address
		service = service.WithTraffic(policy)
	}
	return traffic.Decide(service, importer)
}

// MemberUnknown is the state of every member while no controller keeps track of them.
const MemberUnknown model.MemberState = "unknown"

// Verdicts returns that decision's verdict on each source cluster.
func (v *Survey) Verdicts(service model.Service) []traffic.Verdict {
	verdicts := v.Decide(service.AsAnswered(v.Settings.ClusterID)).Verdicts()
	stale := v.WhyStale(service.Import.Key).Why != ""
	for i := range verdicts {
		verdicts[i].Cluster = cmp.Or(verdicts[i].Cluster, "<unknown>")
		if stale {
			verdicts[i].State = MemberUnknown
		}
	}
	return verdicts
}

// Routing is how far the addresses that DNS gives for an import lead to its endpoints. Users see its value.
type Routing string

// The routings, from the worst.
const (
	Frozen        Routing = "Frozen"
	Unmaintained  Routing = "Unmaintained"
	NotRouted     Routing = "NotRouted"
	NoBackend     Routing = "NoBackend"
	OutOfDate     Routing = "OutOfDate"
	Overlapping   Routing = "Overlapping"
	PartlyServing Routing = "PartlyServing"
	Serving       Routing = "Serving"
)

// RoutingOf judges an import, and gives the trouble behind any routing but Serving.
func (v *Survey) RoutingOf(service model.Service) (Routing, Trouble) {
	if frozen := v.WhyFrozen(service); frozen.Why != "" {
		return Frozen, frozen
	}
	return v.ProxyRoutingOf(service)
}

// ProxyRoutingOf is RoutingOf, whatever DNS answers for the moment.
func (v *Survey) ProxyRoutingOf(service model.Service) (Routing, Trouble) {
	old := v.Unmaintained(service)
	if len(old.Addrs) > 0 {
		why := fmt.Sprintf("%s was assigned in the mode %s, and nothing maintains it now", model.JoinAddrs(old.Addrs), old.Mode)
		return Unmaintained, Trouble{why, PruneFix, EarlierMode}
	}
	unrouted := v.whyNotRouted(service)
	if unrouted.Why != "" {
		return NotRouted, unrouted
	}
	copied, lag := v.asCopied(service)
	lag = cmp.Or(v.WhySlicesLack(service), lag)
	why, whole := v.Decide(copied).NoBackend(v.proxiedAddrs(service))
	noBackend := Trouble{
		Why: "traffic to its address reaches nothing: " + why,
		Fix: "check the exporting clusters' pods, the exports' Conflict conditions, and that the slices' ports have the import's names",
	}
	if service.Import.Traffic.NodeOnly && v.Settings.Mode() == model.ModeService && v.Settings.ClusterID == "" {
		noBackend = Trouble{
			Why: "it has internalTrafficPolicy Local, and no endpoint is known to be local",
			Fix: "set cluster_id in the Corefile",
		}
	}
	overlap := v.whyOverlapping(service)
	switch {
	case whole:
		return NoBackend, cmp.Or(lag, v.WhyWithheld(service.Import.Key), noBackend)
	case lag.Why != "":
		return OutOfDate, lag
	case overlap.Why != "":
		return Overlapping, overlap
	case why != "":
		return PartlyServing, noBackend
	}
	return Serving, Trouble{}
}

func (v *Survey) whyNotRouted(service model.Service) Trouble {
	imp := service.Import
	// Our controller's imports come without addresses. Another controller may route those that it gives.
	if v.Settings.Mode() == model.ModeService && v.assigns(service) && isControllers(imp) && len(imp.Addrs) > 0 && imp.Assigned().Mode == "" {
		return Trouble{
			Why: "spec.ips was set by someone else, so no Service routes " + model.JoinAddrs(imp.Addrs),
			Fix: "remove spec.ips to get an address; if something else routes it, annotate the import " + marks.Allocate + "=false",
		}
	}
	unrouted := slices.DeleteFunc(v.proxiedAddrs(service), func(addr netip.Addr) bool {
		return v.Derived == nil || v.Derived.routes(imp.Key, addr)
	})
	if len(unrouted) == 0 {
		return v.whyWeightedNotRouted(imp)
	}
	why := "no Service routes " + model.JoinAddrs(unrouted)
	if imp.Assigned().Mode == model.ModeService {
		return v.blameAllocator(imp.Key, fmt.Sprintf("%s, as its Service %s is gone or has another", why, imp.Derived.Service), serviceQuotas)
	}
	return v.blameAllocator(imp.Key, why, routeQuotas)
}

// LacksCopies reports whether kube-proxy has yet to be given some slice that should get an import's traffic.
func (v *Survey) LacksCopies(service model.Service) bool {
	_, lag := v.asCopied(service)
	return lag.Why != ""
}

// asCopied returns the service without the slices that kube-proxy has not been given, and how the copies differ from the decision.
func (v *Survey) asCopied(service model.Service) (model.Service, Trouble) {
	preferenceUnknown := service.Import.Traffic.NeedsClusterID() && v.Installs.Serving() == nil
	if v.Derived == nil || len(v.proxiedAddrs(service)) == 0 || preferenceUnknown {
		return service, Trouble{}
	}
	decision := v.Decide(service)
	uncopied := decision.Uncopied(v.Derived.copiedPorts)
	stillRouted := decision.StillRouted(v.Derived.copiedPorts)
	switch {
	case len(uncopied) > 0:
		service.Slices = slices.DeleteFunc(slices.Clone(service.Slices), func(slice *model.Slice) bool {
			return len(v.Derived.copiedPorts(slice)) == 0
		})
		return service, v.blameAllocator(service.Import.Key, "its derived Service lacks some of its EndpointSlices", sliceQuotas)
	case len(stillRouted) > 0:
		why := fmt.Sprintf("its derived Service still sends traffic to %s, which is left out", stillRouted[0].Cluster)
		return service, v.blameAllocator(service.Import.Key, why, nil)
	}
	return service, Trouble{}
}

// blameAllocator finds the cause of a write that the allocator owes an import, and that these quotas could refuse.
func (v *Survey) blameAllocator(key model.Key, why string, quotas []corev1.ResourceName) Trouble {
	quota := v.fullQuota(key.Namespace, quotas...)
	switch {
	case quota.Why != "":
		return Trouble{why + ": " + quota.Why, quota.Fix, quota.Cause}
	case v.AllocatorIsDown():
		return Trouble{why, AllocatorFix, AllocatorDown}
	}
	return Trouble{Why: why, Fix: eventsFix(key) + "; else read the leader's log"}
}
