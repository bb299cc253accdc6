package status

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/preview"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
)

// Service is a service that some member exports.
type Service struct {
	model.Key
	Type      string     `json:"type"`
	Prefer    string     `json:"prefer,omitempty"`
	Exporters []Exporter `json:"exporters"`
}

// Exporter is one member's part in a service. Serves is true if the clients in any member send it traffic.
type Exporter struct {
	Cluster  string            `json:"cluster"`
	State    model.MemberState `json:"state"`
	Ready    int               `json:"readyEndpoints"`
	Weight   *int              `json:"weight,omitempty"`
	Serves   bool              `json:"serves"`
	ExportTo model.Audience    `json:"exportTo,omitempty"`
}

// Clusterset lists the services on a hub that the selection takes. It goes by the hub alone, so it knows of no check.
func Clusterset(state *hub.State, selection Selection) []Service {
	ready := map[hub.DrainScope]int{}
	for _, object := range state.Objects {
		ready[hub.ScopeOf(object.Member, object.Service)] += object.Ready
	}
	all := []Service{}
	for _, previewed := range preview.Services(state, "") {
		imp := previewed.Import
		if !selection.has(imp.Key, imp.Labels) {
			continue
		}
		service := Service{Key: imp.Key, Type: typeOf(imp), Prefer: imp.Traffic.Prefer}
		for _, id := range slices.Sorted(maps.Keys(previewed.Exports)) {
			exporter := Exporter{
				Cluster:  id,
				State:    imp.Members[id],
				Ready:    cmp.Or(imp.Frontends[id].Pods, ready[hub.ScopeOf(id, imp.Key)]),
				Serves:   previewed.Servers[id] != "",
				ExportTo: previewed.Exports[id].Export.To,
			}
			if len(imp.Weights) > 0 {
				exporter.Weight = new(imp.Weights.Of(id))
			}
			service.Exporters = append(service.Exporters, exporter)
		}
		all = append(all, service)
	}
	return all
}

// Cells returns a table's cells: the exporters as "east:2,west:1(drained)", their weights, and the exporters that get traffic.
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
