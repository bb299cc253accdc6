package preview

import (
	"slices"

	"github.com/clusterset/clusterset/internal/cli/judge"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/traffic"
)

// Kept is a service whose traffic a drain would not move away, with the reason that the drained member would keep it.
type Kept struct {
	Service model.Key
	Reason  traffic.Reason
}

// KeptIfDrained lists the services for which some member's clients would still use the drained member after a drain.
func KeptIfDrained(state *hub.State, drained hub.DrainScope) (kept []Kept) {
	for _, service := range Services(state, drained) {
		if reason := service.Servers[drained.Member()]; reason != "" && covers(drained, service.Import.Key) {
			kept = append(kept, Kept{service.Import.Key, reason})
		}
	}
	return kept
}

// KeptIfDrainedHere is like KeptIfDrained for one cluster's clients. It goes by that cluster's imports, and so needs no hub.
func KeptIfDrainedHere(v *survey.Survey, drained hub.DrainScope) (kept []Kept) {
	id := drained.Member()
	for _, service := range v.Imports() {
		imp := *service.Import
		imp.Members = imp.Members.With(id, imp.Members[id]|model.MemberDrained)
		service.Import = &imp
		for _, verdict := range judge.Decide(v, service).Verdicts() {
			if verdict.Cluster == id && verdict.Reason.Serves() && covers(drained, imp.Key) {
				kept = append(kept, Kept{imp.Key, verdict.Reason})
			}
		}
	}
	return kept
}

// covers reports whether a drain is of the whole member, or of the given service.
func covers(drained hub.DrainScope, key model.Key) bool {
	service, isService := drained.Service()
	return !isService || service == key
}

// PartlyKnown lists the members whose Leases have no room for all their namespaces' accept-from, which a preview may then miss.
func PartlyKnown(state *hub.State) []string {
	return slices.DeleteFunc(state.Present(), func(id string) bool { return !state.Members[id].Accepts.Partial })
}
