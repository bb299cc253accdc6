package imports

import (
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/controller/checks"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// ReasonNotChecked is the reason of the Problem that an import asks for checks, and gets none.
const ReasonNotChecked = "EndpointsNotChecked"

// checkedPort returns the name of the port that an import asks to have checked. If no port is to be, it reports false, with a Problem
// for any cause that SteeringFaults does not know. The import may be nil.
func checkedPort(imp *kube.ServiceImport, checker *checks.Checker) (name string, isChecked bool, problem error) {
	if imp == nil {
		return "", false, nil
	}
	wanted, unreadable := model.ParseCheck(imp.Annotations[marks.Check])
	n := slices.IndexFunc(imp.Spec.Ports, func(port mcs.ServicePort) bool {
		return port.Protocol == corev1.ProtocolTCP && (wanted == "" || port.Name == wanted)
	})
	const notChecked = "its endpoints are not checked, as "
	switch {
	case unreadable != nil:
		return "", false, nil //nolint:nilerr // The annotation is absent, or SteeringFaults reports it.
	case !checker.IsOn():
		return "", false, reconcile.Lastingf(ReasonNotChecked, notChecked+"checks are turned off in this cluster")
	case n < 0 && wanted == "":
		return "", false, reconcile.Lastingf(ReasonNotChecked, notChecked+"it has no TCP port")
	case n < 0:
		return "", false, reconcile.Lastingf(ReasonNotChecked, notChecked+"it has no TCP port named %s", model.Quote(wanted))
	case checker.IsPastLimit(kube.KeyOf(imp)):
		const format = notChecked + "the services that ask for checks have more than %d endpoints in other clusters, and the smallest come first"
		problem = reconcile.Lastingf(ReasonNotChecked, format, checks.MaxEndpoints)
	}
	return imp.Spec.Ports[n].Name, true, problem
}

// planChecks gives each plan for another cluster's slice the port to check, and the endpoints that fail. The import may be nil.
func (s Sources) planChecks(imp *kube.ServiceImport, plans []slicePlan, current []*imported.Slice) {
	name, isChecked, _ := checkedPort(imp, s.Checks)
	if !isChecked {
		return
	}
	listed := map[model.Key][]netip.Addr{}
	for _, slice := range current {
		listed[slice.Key] = slice.Failing.Addrs
	}
	for n, plan := range plans {
		slice := plan.summary()
		at := slices.IndexFunc(slice.RoutedPorts, func(port exported.Port) bool { return port.Name == name && port.Protocol == "TCP" })
		if at < 0 || slice.Member == s.Hub.ClusterID {
			continue
		}
		if plan.fresh != nil {
			slice.Checked = imported.Checkable(plan.fresh.Slice)
		}
		port := uint16(slice.RoutedPorts[at].Number) //nolint:gosec // The port was validated when the slice was read.
		plans[n].checkPort = port
		plans[n].failing = imported.Failing{Addrs: s.Checks.Failing(slice.Service, slice.Checked, port, listed[slice.Key]), Unready: true}
	}
	keepLastEndpoints(imp, plans, s.Hub.ClusterID)
}

// keepLastEndpoints leaves the failing endpoints of an IP family ready if no other endpoint of that family would get traffic.
// When all fail, the check is more likely at fault than they are, and taking them out would help no client.
func keepLastEndpoints(imp *kube.ServiceImport, plans []slicePlan, self string) {
	planned := summaries(plans)
	isServed := map[model.Family]bool{}
	for n, goal := range stageGoals(imp, planned, self) {
		if goal == kube.Routed && planned[n].Ready > 0 && !planned[n].PortsLost {
			isServed[planned[n].Family] = true
		}
	}
	for n := range plans {
		plans[n].failing.Unready = isServed[planned[n].Family]
	}
}
