package survey

import (
	"fmt"
	"slices"

	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
)

// Cause names what is behind a Trouble, so that all the troubles with one cause can be told as one.
type Cause string

// The causes that are the same for the whole cluster.
const (
	ControllerDown Cause = "controller down"
	AllocatorDown  Cause = "allocator down"
	HubDown        Cause = "hub down"
	PoolFull       Cause = "pool full"
	EarlierMode    Cause = "earlier mode"
)

// Trouble is something that is wrong with a service. It is zero if nothing is.
type Trouble struct {
	Why, Fix string
	Cause    Cause // "" if no more is known than Why
}

const (
	// AllocatorFix is what to do when no replica of the plugin leads.
	AllocatorFix = "check that the plugin's pods run, and read their logs"
	// AskAnAdministrator is what to do when the cause is hidden from the user.
	AskAnAdministrator = "ask a cluster administrator to run `kubectl clusterset diagnose`"
	// ControllerFix is what to do when no replica of the controller leads.
	ControllerFix = "check that the controller's pods run, and read their logs"
)

// AllocatorIsDown reports whether no replica of the plugin is known to lead, although its Lease could be seen.
func (v *Survey) AllocatorIsDown() bool { return v.Leader == "" && !v.LeasesHidden }

// WhyStale says why all that is known of a service's exports, members and endpoints may be out of date.
func (v *Survey) WhyStale(key model.Key) Trouble {
	imp := v.Services[key].Import
	ours := isControllers(imp) || (imp == nil && v.Exports.HasRun && v.Exports.isExported(key))
	if !ours || v.Exports.Leader != "" || v.LeasesHidden {
		return Trouble{}
	}
	const why = "no replica of the controller holds its Lease, so the service's exports, members and endpoints may have changed unseen"
	return Trouble{why, ControllerFix, ControllerDown}
}

// Risks says what would keep a service that works now from following the next change.
func (v *Survey) Risks(service model.Service) (risks []Trouble) {
	what, fix := v.Exports.HubFault()
	if what != "" && isControllers(service.Import) {
		risks = append(risks, Trouble{"the controller says that " + what + ", so it gets no news of other clusters' endpoints", fix, HubDown})
	}
	if v.AllocatorIsDown() && len(v.proxiedAddrs(service)) > 0 {
		const why = "no replica of the plugin holds the Lease " + marks.Lease + ", so the import's derived Service follows no change"
		risks = append(risks, Trouble{why, AllocatorFix, AllocatorDown})
	}
	return risks
}

func isControllers(imp *model.Import) bool {
	return imp != nil && imp.Ours
}

// WhyUnsupported explains an import of which the cluster has no IP family.
func (v *Survey) WhyUnsupported(key model.Key) Trouble {
	if v.Unsupported[key] == "" {
		return Trouble{}
	}
	return Trouble{
		Why: "it is not ready here: " + v.Unsupported[key],
		Fix: "if this cluster needs it, make its Service dual-stack where it is exported",
	}
}

// WhyNoAddress explains an import that waits for its address.
func (v *Survey) WhyNoAddress(service model.Service) Trouble {
	const ask = "annotate the import " + marks.Allocate + "=true"
	key := service.Import.Key
	quota := v.fullQuota(key.Namespace, serviceQuotas...)
	t := Trouble{Why: "the allocator has not assigned one", Fix: eventsFix(key)}
	switch {
	case v.Unsupported[key] != "":
		return v.WhyUnsupported(key)
	case service.LeftAlone():
		t = Trouble{Why: "it refuses one, or another controller looks after it", Fix: "check that controller, or " + ask}
	case !v.Settings.Allocate && v.LeasesHidden && v.Installs.Serving() == nil:
		t = Trouble{Why: "you may not see why", Fix: eventsFix(key) + "; else " + AskAnAdministrator}
	case !v.Settings.Allocate && v.Leader == "":
		t = Trouble{Why: "nothing assigns them", Fix: "add `allocate service` or `allocate CIDR` to the Corefile"}
	case !v.Waiting(service):
		t = Trouble{Why: "the Corefile has opt_in", Fix: ask}
	case v.AllocatorIsDown():
		t = Trouble{"no replica holds the Lease", "`kubectl clusterset diagnose` tells why", AllocatorDown}
	case v.Settings.Mode() == model.ModeHub && v.Exports.HubErr != nil:
		t = Trouble{"the hub cannot be used", "`kubectl clusterset diagnose` tells why", HubDown}
	case slices.ContainsFunc(v.Pools(), PoolStatus.Full):
		t = Trouble{"the pool is full", v.PoolFullFix(), PoolFull}
	case v.Settings.Mode() == model.ModeService && quota.Why != "":
		t = quota
	}
	t.Why = "the import is waiting for an address: " + t.Why
	return t
}

// PoolFullFix is what to do about a full pool.
func (v *Survey) PoolFullFix() string {
	if v.Settings.Mode() == model.ModeHub {
		return "add a range to `allocate` in every member, and to the hub's ConfigMap " + marks.HubPool
	}
	return "add a range to `allocate`"
}

func eventsFix(key model.Key) string {
	return fmt.Sprintf("`kubectl -n %s describe serviceimport %s` shows its Events", key.Namespace, key.Name)
}

// WhyWithheld explains a service from which some exporter publishes no endpoints, by its own account.
func (v *Survey) WhyWithheld(key model.Key) Trouble {
	if v.Exports.OnHub == nil {
		return Trouble{}
	}
	for _, object := range v.Exports.OnHub.ExportsOf(key) {
		isOthers := object.Member != v.importer() && object.Export != nil
		if isOthers && object.Export.Withheld != "" &&
			v.Exports.OnHub.Importer(v.importer(), key.Namespace).Ignores(object.Member, object.Export.To) == "" {
			return Trouble{
				Why: fmt.Sprintf("%s publishes no endpoints, as %.300s", object.Member, object.Export.Withheld),
				Fix: "correct that in " + object.Member + ", where the export's Ready condition follows it",
			}
		}
	}
	return Trouble{}
}
