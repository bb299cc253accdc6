package survey

import (
	"fmt"
	"slices"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/traffic"
)

// Ignored returns a verdict on each export of a service that is on the hub, and does not reach this cluster.
func (e *Exports) Ignored(key model.Key) (verdicts []traffic.Verdict) {
	if e.OnHub == nil || e.Seen.ClusterID == "" {
		return nil
	}
	importer := e.OnHub.Importer(e.Seen.ClusterID, key.Namespace)
	for _, object := range e.OnHub.ExportsOf(key) {
		if object.Damage != nil {
			continue
		}
		reason := importer.Ignores(object.Member, object.Export.To)
		if reason != "" {
			verdicts = append(verdicts, traffic.Verdict{Cluster: object.Member, State: e.OnHub.StandingOf(object.Member).State(), Reason: reason})
		}
	}
	return verdicts
}

// whyAllIgnored explains a service none of whose exports reaches this cluster.
func (e *Exports) whyAllIgnored(key model.Key) Trouble {
	ignored := e.Ignored(key)
	if len(ignored) == 0 || len(ignored) < len(e.OnHub.ExportsOf(key)) || e.Exports[key] != nil {
		return Trouble{}
	}
	first := ignored[0]
	trouble := Trouble{Why: "it is exported, but no export reaches this cluster: " + first.String()}
	if first.Reason == traffic.NotAccepted {
		trouble.Fix = fmt.Sprintf("only if %s may serve every name in the namespace %s, add it to that Namespace's annotation %s",
			first.Cluster, key.Namespace, marks.AcceptFrom)
	} else {
		trouble.Fix = fmt.Sprintf("ask its owner in %s to add cluster=%s to the export's %s", first.Cluster, e.Seen.ClusterID, marks.ExportTo)
	}
	return trouble
}

// WhyOwnPodsUnused explains a service for which this cluster's export has lost every port to another cluster's.
func (v *Survey) WhyOwnPodsUnused(key model.Key) Trouble {
	service := v.Services[key]
	isLost := func(slice *model.Slice) bool { return slice.In(v.importer()) && slice.PortsLost }
	if service.Import == nil || len(service.Import.Ports) == 0 || !slices.ContainsFunc(service.Slices, isLost) {
		return Trouble{}
	}
	return Trouble{
		Why: "it has lost all its ports to an older export, so even this cluster's clients go only to other clusters' pods",
		Fix: fmt.Sprintf("if they are one service, give the Services the same ports; if not, annotate the other export with %s, "+
			"or list in this Namespace's %s every cluster that its services should come from", marks.ExportTo, marks.AcceptFrom),
	}
}

// PartlyKnown lists the members that have more namespaces with an accept-from than their Leases can tell of.
func PartlyKnown(state *hub.State) []string {
	return slices.DeleteFunc(state.Present(), func(id string) bool { return !state.Members[id].Accepts.Partial })
}
