package survey

import (
	"cmp"
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/traffic"
)

// Kept is a service whose traffic a drain would not move away.
type Kept struct {
	Service model.Key
	Reason  traffic.Reason
}

// KeptIfDrained lists the services that would still send traffic to a subject's member if it were drained, from any member's clients.
func KeptIfDrained(state *hub.State, subject hub.Subject) (kept []Kept) {
	previews := Previews(state, subject)
	for _, key := range slices.SortedFunc(maps.Keys(previews), model.Key.Compare) {
		reason := Servers(previews[key])[subject.Member()]
		if reason != "" && concerns(subject, key) {
			kept = append(kept, Kept{key, reason})
		}
	}
	return kept
}

func concerns(subject hub.Subject, key model.Key) bool {
	service, isService := subject.Service()
	return !isService || service == key
}

// Servers returns the clusters that get some member's traffic for a service, each with the reason.
func Servers(preview Preview) map[string]traffic.Reason {
	servers := map[string]traffic.Reason{}
	for _, view := range preview.Views {
		imp, importers := view.Service.Import, view.Importers
		if imp == nil {
			continue
		}
		if !imp.Traffic.NeedsClusterID() && !imp.Traffic.NodeOnly { // then all decide the same
			importers = importers[:1]
		}
		for _, importer := range importers {
			addServers(servers, traffic.Decide(view.Service, importer))
		}
	}
	return servers
}

// KeptIfDrainedHere is KeptIfDrained for this cluster's clients, without the hub.
func (v *Survey) KeptIfDrainedHere(subject hub.Subject) (kept []Kept) {
	id := subject.Member()
	for _, service := range v.Imports() {
		imp := *service.Import
		imp.Members = maps.Collect(maps.All(imp.Members))
		imp.Members[id] = imp.Members.State(id).Drained()
		service.Import = &imp
		servers := map[string]traffic.Reason{}
		addServers(servers, v.Decide(service))
		if servers[id] != "" && concerns(subject, imp.Key) {
			kept = append(kept, Kept{imp.Key, servers[id]})
		}
	}
	return kept
}

func addServers(servers map[string]traffic.Reason, decision traffic.Decision) {
	for _, verdict := range decision.Verdicts() {
		if verdict.Reason.Serves() {
			servers[verdict.Cluster] = cmp.Or(servers[verdict.Cluster], verdict.Reason)
		}
	}
}
