package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/traffic"

	"k8s.io/apimachinery/pkg/util/duration"
)

// Hop is one stage on the way from an export to an answer.
type Hop struct {
	Stage  string `json:"stage"`
	Detail string `json:"detail"`
}

// exportHops follows a service from its exports to its import. It returns no hops if neither our controller
// nor an export of the service is in this cluster.
func exportHops(v *survey.Survey, key model.Key) []Hop {
	exports := v.Exports
	if key.Name == "" || (!exports.HasRun && exports.Exports[key] == nil) {
		return nil
	}
	export := "none in this cluster"
	if exports.Exports[key] != nil {
		export = exports.StatusOf(key).String()
	}
	onHub := "not checked; " + survey.NameTheHub
	switch {
	case exports.OnHub != nil:
		onHub = describeExporters(exports.HubExports(key))
	case v.Only != "":
		onHub = "not checked, as you may not read it"
	case exports.HubErr != nil:
		onHub = "not checked; " + exports.HubErr.Error()
	}
	imported := "none"
	if v.Services[key].Import != nil {
		imported = fmt.Sprintf("present, with slices: %d", len(v.Services[key].Slices))
	}
	return []Hop{{"Export", export}, {"Hub", onHub}, {"Import", imported}}
}

func describeExporters(exports []*hub.Object) string {
	var exporters []string
	for _, object := range exports {
		switch {
		case object.Damage != nil:
			exporters = append(exporters, fmt.Sprintf("%s (unreadable: %v)", object.Member, object.Damage))
		case object.Restricted:
			exporters = append(exporters, fmt.Sprintf("%s (slices: %d; only to %s)", object.Member, len(object.Export.Slices), object.Export.To))
		default:
			exporters = append(exporters, fmt.Sprintf("%s (slices: %d)", object.Member, len(object.Export.Slices)))
		}
	}
	if len(exporters) == 0 {
		return "no cluster's export"
	}
	return "exported by " + strings.Join(exporters, ", ")
}

// membersHop gives the traffic decision's reason for each cluster.
func membersHop(verdicts []traffic.Verdict) Hop {
	var sentences []string
	for _, verdict := range verdicts {
		sentences = append(sentences, verdict.String())
	}
	return Hop{"Members", strings.Join(sentences, "; ")}
}

// probesHop gives the result of this cluster's probes of each other source cluster. It returns no hop if there are no results.
func probesHop(v *survey.Survey, verdicts []traffic.Verdict) []Hop {
	probes := v.Exports.Probes()
	var sentences []string
	for _, verdict := range verdicts {
		probe, known := probes[verdict.Cluster]
		if known {
			sentences = append(sentences, verdict.Cluster+" is "+probe.Describe())
		}
	}
	if len(sentences) == 0 {
		return nil
	}
	return []Hop{{"Probes", strings.Join(sentences, "; ")}}
}

// undrainShownFor is how long an undrain may still be the answer to why traffic moved. It outlasts a weekend.
const undrainShownFor = 7 * 24 * time.Hour

// drainHops says who has drained, or has lately undrained, each source cluster or its export of the service, and when and why.
func drainHops(v *survey.Survey, key model.Key, verdicts []traffic.Verdict) (hops []Hop) {
	for _, order := range v.Exports.Orders() {
		affects := func(verdict traffic.Verdict) bool {
			return order.Scope == hub.DrainScope(verdict.Cluster) || order.Scope == hub.ScopeOf(verdict.Cluster, key)
		}
		if (order.Drained || time.Since(order.Note.Time()) < undrainShownFor) && slices.ContainsFunc(verdicts, affects) {
			hops = append(hops, Hop{"Drain", fmt.Sprintf("%s was %s", order.Scope, order.Describe())})
		}
	}
	return hops
}

// choiceHop says since when the clusters that get the traffic have had it. It returns no hop unless the controller's record is up to date.
func choiceHop(v *survey.Survey, key model.Key, verdicts []traffic.Verdict) []Hop {
	var serving []string
	for _, verdict := range verdicts {
		if verdict.Reason.Serves() {
			serving = append(serving, verdict.Cluster)
		}
	}
	choice, isRecorded := imported.ChoiceOf(v.Objects[key])
	if !isRecorded || !slices.Equal(choice.Clusters, serving) {
		return nil
	}
	detail := "traffic has gone to " + traffic.JoinClusters(serving)
	if choice.Since.IsZero() {
		return []Hop{{"Choice", detail + " since before the controller began to record it"}}
	}
	detail += fmt.Sprintf(" since %s (%s ago)", choice.Since.Format(time.RFC3339), duration.HumanDuration(max(0, time.Since(choice.Since))))
	if choice.Cause != "" {
		detail += "; it moved " + choice.Move()
	}
	return []Hop{{"Choice", detail}}
}
