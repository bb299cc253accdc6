package judge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/output"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/traffic"
)

// Decide returns the traffic decision for this cluster's clients.
func Decide(v *survey.Survey, service model.Service) traffic.Decision {
	importer := v.Settings.ClusterID
	// If no Corefile was found, the plugin is taken to have the controller's ID.
	if v.Installs.Serving() == nil {
		importer = v.ClusterID()
	}
	// kube-proxy ignores internalTrafficPolicy for a pool's address.
	if v.Settings.Route && service.Import.Assigned().Mode != model.ModeService {
		policy := service.Import.Traffic
		policy.NodeOnly = false
		service = service.WithTraffic(policy)
	}
	return traffic.Decide(service, importer)
}

// Verdicts returns the traffic decision's verdict on each cluster that a service has endpoints in.
func Verdicts(v *survey.Survey, service model.Service) []traffic.Verdict {
	verdicts := Decide(v, service.AsAnswered(v.Settings.ClusterID)).Verdicts()
	isStale := Stale(v, service.Import.Key).Found()
	for i := range verdicts {
		verdicts[i].Cluster = cmp.Or(verdicts[i].Cluster, "<unknown>")
		if isStale {
			verdicts[i].State = model.MemberUnknown
		}
	}
	return verdicts
}

// AwaitsPromotion finds that a service with manual failover has no working primary, although a standby has ready endpoints.
func AwaitsPromotion(v *survey.Survey, service model.Service) Finding {
	decision := Decide(v, service)
	tier, hasPrimary := decision.PrimaryTier()
	if !hasPrimary {
		return Finding{}
	}
	var standby string
	for _, verdict := range decision.Verdicts() {
		if verdict.Reason.Serves() && !verdict.State.IsDown() {
			return Finding{}
		}
		if verdict.Reason == traffic.Standby {
			standby = cmp.Or(standby, verdict.Cluster)
		}
	}
	if standby == "" {
		return Finding{}
	}
	primary := "CLUSTER"
	if tier.Key == model.ClusterProperty && model.IsClusterID(tier.Value) {
		primary = tier.Value
	}
	message := fmt.Sprintf("the tier %s has no endpoint that answers, and %s stands by, as failover is manual", tier, standby)
	if _, isMember := v.Exports.Seen.Members[primary]; !isMember && primary == tier.Value && len(v.Exports.Seen.Members) > 0 {
		return Problem(message, "no member has the ID "+primary+": correct "+marks.Prefer+" in every export, or have that cluster join")
	}
	const fix = "bring it back; or make sure that it takes no more writes, promote the standby's database, and only then run " +
		"`kubectl clusterset drain %s --service %s`"
	return Problem(message, fmt.Sprintf(fix, primary, service.Import.Key))
}

// Checks finds the endpoints that fail this cluster's check, or that a service which asks for checks gets none.
func Checks(v *survey.Survey, service model.Service) Finding {
	key := service.Import.Key
	var failing []string
	for _, verdict := range Verdicts(v, service) {
		// All the endpoints of a cluster that is down fail, and the finding on that cluster covers them.
		if len(verdict.Failing) > 0 && !verdict.State.IsDown() {
			failing = append(failing, output.JoinSome(model.AddrStrings(verdict.Failing), ", ")+" in "+verdict.Cluster)
		}
	}
	asks := service.Import.Ours && v.Objects[key] != nil && v.Objects[key].Annotations[marks.Check] != ""
	switch {
	case len(failing) > 0:
		const fix = "check that those pods listen, and that the network and any NetworkPolicy let this cluster's controller reach them"
		return Problem("these endpoints fail its check from here: "+strings.Join(failing, "; "), fix)
	case asks && v.Exports.Seen.ChecksOff:
		return Note("it asks for checks, which are turned off in this cluster", "set controller.checks=true in this cluster's chart")
	case slices.Contains(v.Exports.Seen.Unchecked, key):
		return Problem("its endpoints are not checked, as this cluster is past its limit on checks", "remove "+marks.Check+" from large services")
	}
	return Finding{}
}

// Overlap finds another cluster's ready endpoint whose address leads somewhere else from this cluster.
func Overlap(v *survey.Survey, service model.Service) Finding {
	const (
		message = "%s, an endpoint from %s, is also %s in this cluster, so its traffic stays here"
		fix     = "give the clusters address ranges that do not overlap, or export the Service from %s with the annotation %s: load-balancer"
	)
	for _, slice := range service.Slices {
		if v.Own.MayHaveExported(slice, v.ClusterID()) {
			continue
		}
		for _, endpoint := range slice.Endpoints {
			if user := v.Own.UserOf(endpoint.Addr, service.Import.Key); user != "" && service.Ready(slice, endpoint) {
				overlap := Problem(fmt.Sprintf(message, endpoint.Addr, slice.Cluster, user), fmt.Sprintf(fix, slice.Cluster, marks.Endpoints))
				return overlap.Because(Cause("ranges overlap those of " + slice.Cluster))
			}
		}
	}
	return Finding{}
}
