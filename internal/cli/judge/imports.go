package judge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/model/routing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

const adoptFix = "run `kubectl clusterset adopt`, which takes Lighthouse's imports over in place"

// NoAddress explains an import that waits for its address.
func NoAddress(v *survey.Survey, service model.Service) Finding {
	const (
		waiting  = "the import is waiting for an address"
		ask      = "annotate the import " + marks.Allocate + "=true"
		diagnose = "`kubectl clusterset diagnose` tells why"
	)
	key := service.Import.Key
	as := func(why, fix string) Finding { return Problem(waiting+": "+why, fix) }
	quota := fullQuota(v, key, waiting, "count/services", corev1.ResourceServices)
	switch unsupported := Unsupported(v, key); {
	case unsupported.Found():
		return unsupported
	case service.LeftAlone():
		return as("it refuses one, or another controller looks after it", "check that controller, or "+ask)
	case !v.Settings.Allocate && v.LeasesHidden && v.Installs.Serving() == nil:
		return as("you may not see why", eventsFix(key)+"; else "+askAnAdministrator)
	case !v.Settings.Allocate && v.Allocator == "":
		return as("nothing assigns them", "add `allocate service` or `allocate CIDR` to the Corefile")
	case !v.AwaitsAddress(service):
		return as("the Corefile has opt_in", ask)
	case v.AllocatorIsDown():
		return as("no replica holds the Lease", diagnose).Because(AllocatorDown)
	case v.Settings.Mode() == model.ModeHub && v.Exports.HubErr != nil:
		return as("the hub cannot be used", diagnose).Because(HubDown)
	case slices.ContainsFunc(v.Ledger.Usage(v.Settings.Pool), survey.PoolStatus.Full):
		return as("the pool is full", PoolFullFix(v.Settings.Mode())).Because(PoolFull)
	case v.Settings.Mode() == model.ModeService && quota.Found():
		return quota
	}
	return as("the allocator has not assigned one", eventsFix(key))
}

// PoolFullFix says how to enlarge the pool in a mode.
func PoolFullFix(mode model.Mode) string {
	if mode == model.ModeHub {
		return "add a range to `allocate` in every member, and to the hub's ConfigMap " + marks.HubPool
	}
	return "add a range to `allocate`"
}

// Unsupported finds that the cluster has none of an import's IP families. That is only a note, as nothing in this cluster is at fault.
func Unsupported(v *survey.Survey, key model.Key) Finding {
	why := whyNotReady(v.Objects[key], mcs.ServiceImportReasonIPFamilyNotSupported)
	if why == "" {
		return Finding{}
	}
	return Note("it is not ready here: "+why, "if this cluster needs it, make its Service dual-stack where it is exported")
}

// MissingSlices finds that the API server has refused some of an import's EndpointSlices.
func MissingSlices(v *survey.Survey, service model.Service) Finding {
	const missing = "some of its EndpointSlices are missing"
	key := service.Import.Key
	refusal := whyNotReady(v.Objects[key], imported.ReasonSlicesRefused)
	quota := fullQuota(v, key, missing, "count/endpointslices.discovery.k8s.io")
	switch {
	case refusal != "":
		return cmp.Or(quota, Problem(missing+": "+refusal, eventsFix(key)))
	case len(service.Slices) == 0:
		// Other controllers do not say that they were refused, so a full quota is taken to be the cause.
		return quota
	}
	return Finding{}
}

// Frozen finds that a service is answered from Lighthouse's slices, and that nothing keeps those up to date.
func Frozen(v *survey.Survey, service model.Service) Finding {
	switch {
	case service.Import.Adopting != "":
		const fix = "let `kubectl clusterset adopt` finish, or run it again"
		return Problem("it is being adopted, and has Lighthouse's last answers until that ends", fix)
	case v.LighthouseStopped && !service.Import.Ours && service.HasLighthouses():
		return Problem("Lighthouse's agent has no ready replica, so the answers follow no change", "start the agent, or "+adoptFix)
	}
	return Finding{}
}

// NotOurs finds that another controller manages an import, although our controller has an export for it.
func NotOurs(v *survey.Survey, service model.Service) Finding {
	const effect = ", so it has nothing of the exports that our controller carries"
	imp := service.Import
	switch {
	case imp.Ours || imp.Adopting != "" || !v.Exports.HasRun || !v.Exports.IsExported(imp.Key) || allIgnored(v.Exports, imp.Key).Found():
		return Finding{}
	case service.HasLighthouses():
		return Problem("it is Lighthouse's"+effect, adoptFix)
	}
	const fix = "to have it replaced, with a new address, stop the controller that made it, and then delete it and its EndpointSlices"
	return Problem("it is managed elsewhere"+effect, fix)
}

// whyNotReady returns the message of an import's Ready condition if that has the given reason, and else "". The import may be nil.
func whyNotReady(imp *kube.ServiceImport, reason mcs.ServiceImportConditionReason) string {
	if imp == nil {
		return ""
	}
	ready := meta.FindStatusCondition(imp.Status.Conditions, string(mcs.ServiceImportConditionReady))
	if ready == nil || ready.Reason != string(reason) {
		return ""
	}
	return strings.TrimSuffix(ready.Message, ".")
}

// fullQuota blames a symptom on a ResourceQuota in the import's namespace, if one has no room for any of some resources.
// It words the cause as the allocator does in a routing status, so that `diagnose` reports one quota once.
func fullQuota(v *survey.Survey, imp model.Key, symptom string, resources ...corev1.ResourceName) Finding {
	for _, quota := range v.Quotas {
		for _, name := range resources {
			hard, isLimited := quota.Status.Hard[name]
			if quota.Namespace == imp.Namespace && isLimited && hard.Cmp(quota.Status.Used[name]) <= 0 {
				message := fmt.Sprintf("the ResourceQuota %s allows no more than %s of %s", kube.KeyOf(quota), &hard, name)
				return findingOf(routing.Cause{Message: message, Quota: quota.Name}.Report(imp, "", symptom))
			}
		}
	}
	return Finding{}
}

func eventsFix(key model.Key) string {
	return fmt.Sprintf("`kubectl -n %s describe serviceimport %s` shows its Events", key.Namespace, key.Name)
}
