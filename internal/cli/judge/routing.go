package judge

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/model/routing"
	"github.com/clusterset/clusterset/internal/traffic"
)

// These states of an import come from the commands. The package routing has the others.
const (
	stateFrozen       routing.State = "Frozen"
	stateUnmaintained routing.State = "Unmaintained"
	stateOverlapping  routing.State = "Overlapping"
)

// Routing says how far the addresses that DNS gives for an import lead to its endpoints. Any state but Serving comes with a finding.
func Routing(v *survey.Survey, service model.Service) (routing.State, Finding) {
	if frozen := Frozen(v, service); frozen.Found() {
		return stateFrozen, frozen
	}
	if old := v.Unmaintained(service); len(old.Addrs) > 0 {
		message := fmt.Sprintf("%s was assigned in the mode %s, and nothing maintains it now", model.JoinAddrs(old.Addrs), old.Mode)
		return stateUnmaintained, Problem(message, PruneFix).Because(EarlierMode)
	}
	report, missing, overlap := routingReport(v, service), MissingSlices(v, service), Overlap(v, service)
	switch {
	case report.State == routing.NotRouted:
	case report.State == routing.NoBackend:
		return report.State, cmp.Or(missing, Withheld(v, service.Import.Key), findingOf(report))
	case missing.Found():
		return routing.OutOfDate, missing
	case overlap.Found() && report.State != routing.OutOfDate:
		return stateOverlapping, overlap
	}
	return cmp.Or(report.State, routing.Serving), findingOf(report)
}

// Unrouted finds that the allocator has yet to route an import's addresses to its slices. A lack of ready pods does not count.
func Unrouted(v *survey.Survey, service model.Service) Finding {
	report := routingReport(v, service)
	if report.State == routing.NotRouted || report.State == routing.OutOfDate || report.Reason != "" {
		return findingOf(report)
	}
	return Finding{}
}

// routingReport reads the status that the allocator has published with an import.
func routingReport(v *survey.Survey, service model.Service) routing.Report {
	imp := service.Import
	status := routing.Parse(imp.Routing)
	// Only a running allocator corrects the status when a derived Service is deleted.
	if lost := addrsWithoutService(v, service); v.Allocator == "" && len(lost) > 0 {
		symptom := "no Service routes " + model.JoinAddrs(lost)
		if name := cmp.Or(status.Service, imp.Derived.Service); name != "" && slices.Contains(imp.Addrs, lost[0]) {
			symptom += ", as its Service " + name + " is gone or has another"
		}
		return unlessDown(v, status.Cause).Report(imp.Key, routing.NotRouted, symptom)
	}
	return status.Judge(service, installOf(v), Decide(v, service).NoBackend)
}

func installOf(v *survey.Survey) routing.Install {
	return routing.Install{Route: v.Settings.Route, Pool: v.Settings.Pool, Down: v.AllocatorIsDown()}
}

// addrsWithoutService returns the addresses that DNS gives for an import, and that should be a derived Service's but are not.
func addrsWithoutService(v *survey.Survey, service model.Service) []netip.Addr {
	addrs := installOf(v).Addrs(service)
	for _, cluster := range slices.Sorted(maps.Keys(service.Import.Weighted)) {
		addrs = append(addrs, service.Import.Weighted[cluster]...)
	}
	var existing []netip.Addr
	for _, derived := range v.Derived[service.Import.Key] {
		existing = slices.Concat(existing, kube.ClusterIPs(derived), kube.IngressIPs(derived))
	}
	return slices.DeleteFunc(addrs, func(addr netip.Addr) bool { return v.Derived == nil || slices.Contains(existing, addr) })
}

// unlessDown returns a cause that the allocator has published, or else the cause that the allocator is down if it is.
func unlessDown(v *survey.Survey, published routing.Cause) routing.Cause {
	if v.AllocatorIsDown() {
		return routing.Cause{Reason: routing.ReasonAllocatorDown, Message: "no replica of the plugin holds the Lease " + marks.Lease}
	}
	return published
}

func findingOf(report routing.Report) Finding {
	finding := Problem(report.Why, report.Fix)
	switch {
	case report.Why == "":
		return Finding{}
	case report.Reason == routing.ReasonAllocatorDown:
		return finding.Because(AllocatorDown)
	case report.Quota != "":
		return finding.Because(Cause(report.Message))
	}
	return finding
}

// Unweighted finds that DNS gives the plain answer for a service with weights, or that the weights undo another of its settings.
func Unweighted(v *survey.Survey, service model.Service) Finding {
	const plain = "its answers ignore its weights, apart from those of 0, as "
	imp := service.Import
	lacksAddresses := Decide(v, service).LacksAddresses()
	switch {
	case len(imp.Weights) > 0 && imp.Traffic.NodeOnly:
		return Problem(plain+"internalTrafficPolicy is Local", "remove the weights, or that policy")
	case len(imp.Weights) > 0 && imp.Traffic.AffinitySeconds > 0 && !lacksAddresses:
		return Problem(traffic.AffinityAgainstWeights, "remove sessionAffinity, or steer by "+marks.Prefer+" in place of weights")
	case !lacksAddresses:
		return Finding{}
	case len(installOf(v).Addrs(service)) == 0:
		return Problem(plain+"it has no derived Service", "remove the weights or, with a pool, add `route` to the Corefile")
	case len(imp.Weights) > model.MaxWeighted:
		return Problem(fmt.Sprintf(plain+"more than %d clusters export it", model.MaxWeighted), "order them with "+marks.Prefer)
	}
	const symptom = "some of its answers ignore its weights, as a cluster has no address of its own yet"
	return findingOf(unlessDown(v, routing.Parse(imp.Routing).Unweighted).Report(imp.Key, "", symptom))
}
