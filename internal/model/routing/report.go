package routing

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/model/pool"

	"k8s.io/apimachinery/pkg/util/validation"
)

// A report has one of these states in place of Routed, or NoBackend if no port has a ready endpoint.
const (
	// PartlyServing means that some of the import's ports have no ready endpoint.
	PartlyServing State = "PartlyServing"
	// Serving means that every port has one.
	Serving State = "Serving"
)

// Install is what a command knows of the plugin in a cluster.
type Install struct {
	// Route is true if the Corefile has `route`, which routes the addresses of Pool.
	Route bool
	Pool  pool.Pool
	// Down is true if no replica holds the allocator's Lease.
	Down bool
}

// Addrs returns those of an import's addresses that a derived Service should route.
func (in Install) Addrs(service model.Service) []netip.Addr {
	imp := service.Import
	if service.Foreign() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(service.Addrs()), func(addr netip.Addr) bool {
		pooled := in.Pool.Contains(addr) || slices.Contains(imp.Pooled.Addrs, addr)
		return !slices.Contains(imp.Derived.Addrs, addr) && (!pooled || !in.Route)
	})
}

// Report is an import's routing as a command shows it.
type Report struct {
	State State
	// Why says what is wrong, including its cause, and Fix says what to do. Both are "" if nothing is.
	Why, Fix string
	// Cause is zero unless something is known to be in the allocator's way.
	Cause
}

// Judge compares the status with the import as it is now. The package comment says how to call it.
func (s Status) Judge(service model.Service, in Install, noBackend func([]netip.Addr) (why string, whole bool)) Report {
	imp, addrs := service.Import, in.Addrs(service)
	unrouted := slices.DeleteFunc(slices.Clone(addrs), func(addr netip.Addr) bool { return slices.Contains(s.Addrs, addr) })
	cause := s.Cause
	if in.Down {
		cause = Cause{Reason: ReasonAllocatorDown, Message: "no replica of the plugin holds the Lease " + marks.Lease}
	}
	why, whole := noBackend(addrs)
	const checkPods = "check the exporting clusters' pods, the exports' Conflict conditions, " +
		"and that the slices' ports have the import's names"
	noEndpoint := Report{State: NoBackend, Why: "traffic to its address reaches nothing: " + why, Fix: checkPods}
	switch {
	case s.Cause.Reason == ReasonForeignAddress && len(addrs) == 0 && len(imp.Addrs) > 0 && !service.LeftAlone():
		return s.Cause.Report(imp.Key, NotRouted, "no Service routes "+model.JoinAddrs(imp.Addrs))
	case len(addrs) == 0:
		return Report{}
	case s.State == "" && imp.Derived.Service+imp.Derived.ShownAs != "":
		return cause.Report(imp.Key, OutOfDate, "the allocator has not said what its derived Service routes")
	case len(unrouted) > 0:
		return cause.Report(imp.Key, NotRouted, "no Service routes "+model.JoinAddrs(unrouted))
	case s.State == NoBackend:
		return cause.Report(imp.Key, NoBackend, "traffic to its address reaches nothing")
	case whole:
		return noEndpoint
	case s.State == OutOfDate:
		return cause.Report(imp.Key, OutOfDate, "its derived Service does not follow the import and its EndpointSlices")
	case len(s.Lagging) > 0 || !maps.Equal(s.Members, imp.Members):
		return cause.Report(imp.Key, OutOfDate, "its derived Service has yet to follow the members' states")
	case in.Down:
		return cause.Report(imp.Key, OutOfDate, "its derived Service follows no change, and may be out of date")
	case why != "":
		noEndpoint.State = PartlyServing
		return noEndpoint
	}
	return Report{State: Serving}
}

// Report words a symptom of an import's that has this cause, which may be zero, and adds the fix.
// The fix is not stored, since anyone who may edit the import could then put a command before an administrator.
func (c Cause) Report(imp model.Key, state State, symptom string) Report {
	report := Report{State: state, Why: symptom, Cause: c}
	if c.Message != "" {
		report.Why += ": " + c.Message
	}
	switch {
	case c.Reason == ReasonAllocatorDown:
		report.Fix = "check that the plugin's pods run, and read their logs"
	case c.Reason == ReasonForeignAddress:
		report.Fix = "remove spec.ips to get an address; if something else routes it, annotate the import " + marks.Allocate + "=false"
	case c.Reason == ReasonLocalWithoutID:
		report.Fix = "set cluster_id in the Corefile"
	case len(validation.IsDNS1123Subdomain(c.Quota)) == 0:
		const fix = "raise that limit with `kubectl -n %s edit resourcequota %s`; what it has refused is tried again by itself"
		report.Fix = fmt.Sprintf(fix, imp.Namespace, c.Quota)
	default:
		const fix = "`kubectl -n %s describe serviceimport %s` shows its Events; else read the leader's log"
		report.Fix = fmt.Sprintf(fix, imp.Namespace, imp.Name)
	}
	return report
}
