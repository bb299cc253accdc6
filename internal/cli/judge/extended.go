package judge

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/output"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/traffic"
)

// These are the states of a Service that asks for the other clusters' endpoints. Users see their values.
const (
	// StateExtended means that the endpoints which should stand behind the Service do, and that some endpoint is ready.
	StateExtended    = "Extended"
	StateNotExtended = "NotExtended"
	StateNoBackend   = "NoBackend"
	StateOutOfDate   = "OutOfDate"
)

// Extension is the judgement on a Service that asks for the other clusters' endpoints.
type Extension struct {
	State string
	// Ready counts, by cluster, the ready endpoints that stand behind the Service.
	Ready map[string]int
	// Verdicts has the traffic decision on each other cluster.
	Verdicts []traffic.Verdict
	Findings []Finding
}

// LeftBehind is the finding for a Service that has added slices, and should have none.
var LeftBehind = Problem("it still has other clusters' endpoints, which no controller has removed",
	"start the controller, or run `kubectl clusterset uninstall` if it is gone for good")

// Extended compares the endpoints behind a Service with those that the traffic decision wants there.
func Extended(v *survey.Survey, key model.Key) Extension {
	service, self := v.Extended[key], cmp.Or(v.Exports.Seen.ClusterID, v.ClusterID(), ownIDOf(v, key))
	e := Extension{State: StateExtended, Ready: map[string]int{self: 0}}
	var total int
	for cluster, addrs := range service.ReadyAddrs(self) {
		// A dual-stack pod has an endpoint in each family, so the family with more of them stands for the cluster.
		e.Ready[cluster] = max(len(model.IPv4.Among(addrs)), len(model.IPv6.Among(addrs)))
		total += e.Ready[cluster]
	}
	// A user who may not read the cluster state cannot know whether the controller extends Services, and sees only whether it has.
	isOn := v.Exports.Seen.ExtendsServices || v.Exports.Seen.Format == 0
	if refusal, isRefused := service.Refusal(v.Services[key].Import, isOn); isRefused {
		e.State, e.Findings = StateNotExtended, []Finding{Problem(refusal.Message, refusal.Fix)}
		if len(service.Added) > 0 {
			e.State, e.Findings = StateOutOfDate, append(e.Findings, LeftBehind)
		}
		return e
	}
	for _, limit := range service.Limits(v.Services[key].Import) {
		e.Findings = append(e.Findings, Note(limit.Message, limit.Fix))
	}
	decision, _ := service.Decide(v.Services[key], self, service.Own)
	e.Verdicts = decision.Verdicts()
	differing := slices.DeleteFunc(slices.Sorted(maps.Keys(service.Added)), func(cluster string) bool {
		return slices.ContainsFunc(e.Verdicts, func(verdict traffic.Verdict) bool { return verdict.Cluster == cluster })
	})
	for i, verdict := range e.Verdicts {
		e.Verdicts[i].Share = 100 * float64(e.Ready[verdict.Cluster]) / float64(max(total, 1))
		isMissing := len(service.Added[verdict.Cluster]) == 0 && verdict.Ready > 0
		// Endpoints that fail their check may be chosen, and yet not be ready behind a Service that has others.
		isShownWrongly := verdict.Reason.Serves() != (e.Ready[verdict.Cluster] > 0) && len(verdict.Failing) == 0
		if isMissing || isShownWrongly {
			differing = append(differing, verdict.Cluster)
		}
	}
	switch stale := Stale(v, key); {
	case stale.Found():
		e.State, e.Findings = StateOutOfDate, append(e.Findings, stale)
	case len(differing) > 0:
		message := "its endpoints from " + output.JoinSome(differing, ", ") + " do not follow the import"
		e.State, e.Findings = StateOutOfDate, append(e.Findings, Problem(message, "if that lasts, read the Service's Events"))
	case total == 0:
		const message = "it has no ready endpoint, here or in another cluster that it may use"
		e.State, e.Findings = StateNoBackend, append(e.Findings, Problem(message, "check the pods' readiness in each cluster"))
	}
	return e
}

// ownIDOf finds this cluster's ID for a user who may read neither the Corefile nor the cluster state.
// The one source of the import that has no added slice is this cluster, if that exports the service.
func ownIDOf(v *survey.Survey, key model.Key) string {
	for _, slice := range v.Services[key].Slices {
		if v.Exports.Exports[key] != nil && len(v.Extended[key].Added[slice.Cluster]) == 0 {
			return slice.Cluster
		}
	}
	return "<own>"
}

// ReadyText gives the ready endpoints as "east:2,west:1".
func ReadyText(ready map[string]int) string {
	var counts []string
	for _, cluster := range slices.Sorted(maps.Keys(ready)) {
		counts = append(counts, fmt.Sprint(cluster, ":", ready[cluster]))
	}
	return strings.Join(counts, ",")
}
