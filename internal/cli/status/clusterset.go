package status

import (
	"maps"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
)

// Service is one that some member exports.
type Service struct {
	model.Key
	Type      string     `json:"type"`
	Prefer    string     `json:"prefer,omitempty"`
	Exporters []Exporter `json:"exporters"`
}

// Exporter is one member's part in a service.
type Exporter struct {
	Cluster  string            `json:"cluster"`
	State    model.MemberState `json:"state"`
	Ready    int               `json:"readyEndpoints"`
	Weight   *int              `json:"weight,omitempty"`
	Serves   bool              `json:"serves"` // some member's clients
	ExportTo model.Audience    `json:"exportTo,omitempty"`
}

// Clusterset lists the services on a hub that the selection takes. It goes by the hub alone, so it knows of no probe and no `drain --here`.
func Clusterset(state *hub.State, selection Selection) []Service {
	exports := map[model.Key]map[string]*hub.Object{}
	ready := map[hub.Subject]int{}
	for _, object := range state.Objects {
		ready[hub.SubjectOf(object.Member, object.Service)] += object.Ready
		if object.Kind != hub.KindExport || object.Damage != nil {
			continue
		}
		if exports[object.Service] == nil {
			exports[object.Service] = map[string]*hub.Object{}
		}
		exports[object.Service][object.Member] = object.Later(exports[object.Service][object.Member])
	}
	previews := survey.Previews(state, "")
	all := []Service{}
	for _, key := range slices.SortedFunc(maps.Keys(previews), model.Key.Compare) {
		preview := previews[key].Whole
		if preview.Import == nil || !selection.has(key, preview.Import.Labels) {
			continue
		}
		service := Service{Key: key, Type: typeOf(preview.Import), Prefer: preview.Import.Traffic.Prefer}
		serving := survey.Servers(previews[key])
		for _, id := range slices.Sorted(maps.Keys(exports[key])) {
			exporter := Exporter{
				Cluster:  id,
				State:    preview.Import.Members.State(id),
				Ready:    ready[hub.SubjectOf(id, key)],
				Serves:   serving[id] != "",
				ExportTo: exports[key][id].Export.To,
			}
			if len(preview.Import.Weights) > 0 {
				exporter.Weight = new(preview.Import.Weights.Of(id))
			}
			service.Exporters = append(service.Exporters, exporter)
		}
		all = append(all, service)
	}
	return all
}

// Cells gives the exporters as "east:2,west:1(drained)", their weights, and those that serve.
func (s Service) Cells() (ready, weights, servedBy string) {
	summary := Import{Ready: map[string]int{}, Members: model.Members{}}
	weighted := model.Weights{}
	var serving []string
	for _, exporter := range s.Exporters {
		summary.Ready[exporter.Cluster] = exporter.Ready
		if exporter.State != model.MemberLive {
			summary.Members[exporter.Cluster] = exporter.State
		}
		if exporter.Weight != nil {
			weighted[exporter.Cluster] = *exporter.Weight
		}
		if exporter.Serves {
			serving = append(serving, exporter.Cluster)
		}
	}
	return summary.ReadyText(), weighted.String(), strings.Join(serving, ",")
}
