package explain

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/traffic"
)

// Hop is one stage on the way from an export to an answer.
type Hop struct {
	Stage  string `json:"stage"`
	Detail string `json:"detail"`
}

// exportHops follows a service from its exports to its import. There are none where our controller is not in use.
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
		onHub = cmp.Or(exports.Exporters(key), "no cluster's export")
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

// membersHop gives the traffic decision's reason for each cluster.
func membersHop(verdicts []traffic.Verdict) Hop {
	var sentences []string
	for _, verdict := range verdicts {
		sentences = append(sentences, verdict.String())
	}
	return Hop{"Members", strings.Join(sentences, "; ")}
}

// probesHop says how each other source cluster can be reached from here. It returns none if no controller of ours knows.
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
