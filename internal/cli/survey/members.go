package survey

import (
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/controller/imports"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/traffic"
)

// Kept is a service whose traffic a drain would not move away.
type Kept struct {
	Service model.Key
	Reason  traffic.Reason
}

// KeptIfDrained lists the services that would still send traffic to a member if it were drained, from any member's clients.
func KeptIfDrained(state *hub.State, id string) (kept []Kept) {
	states := model.Members{}
	for _, object := range state.Objects {
		if states[object.Member] == "" {
			states[object.Member] = state.StandingOf(object.Member).State()
		}
	}
	states[id] = model.MemberDrained
	importers := append(state.Present(), id)
	services := imports.Preview(state.Objects, states)
	for _, key := range slices.SortedFunc(maps.Keys(services), model.Key.Compare) {
		reason, keeps := whyKept(services[key], id, importers)
		if keeps {
			kept = append(kept, Kept{key, reason})
		}
	}
	return kept
}

func whyKept(service model.Service, id string, importers []string) (traffic.Reason, bool) {
	for _, importer := range importers {
		reason, keeps := keepsTraffic(traffic.Decide(service, importer), id)
		if keeps {
			return reason, true
		}
	}
	return "", false
}

// KeptIfDrainedHere lists the imports that would still send this cluster's traffic to a member if it were drained here.
func (v *Survey) KeptIfDrainedHere(id string) (kept []Kept) {
	for _, service := range v.Imports() {
		drained := *service.Import
		drained.Members = model.Members{id: model.MemberDrained}
		for member, state := range service.Import.Members {
			if member != id || state == model.MemberSilent || state == model.MemberUnreachable {
				drained.Members[member] = state
			}
		}
		service.Import = &drained
		reason, keeps := keepsTraffic(v.Decide(service), id)
		if keeps {
			kept = append(kept, Kept{drained.Key, reason})
		}
	}
	return kept
}

func keepsTraffic(decision traffic.Decision, id string) (traffic.Reason, bool) {
	for _, verdict := range decision.Verdicts() {
		if verdict.Cluster == id && verdict.Reason.Serves() {
			return verdict.Reason, true
		}
	}
	return "", false
}
