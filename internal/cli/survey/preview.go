package survey

import (
	"maps"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/hub/merge"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/source"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Preview is the outlines of the imports that the controllers would make of one service.
type Preview struct {
	Whole model.Service // from all of its exports
	Views []View
}

// View is the import of some members that the same exports reach.
type View struct {
	Importers []string
	Service   model.Service
}

// Previews returns those of each service on a hub, if the subject were drained too. That may be "".
func Previews(state *hub.State, drained hub.Subject) map[model.Key]Preview {
	p := previewer{state: state, drained: drained, present: state.Present(), states: map[string]model.MemberState{}}
	byService := map[model.Key]map[string]*hubPart{}
	for _, object := range state.Objects {
		if object.Damage != nil {
			continue
		}
		if p.states[object.Member] == "" {
			p.states[object.Member] = state.StandingOf(object.Member).State()
		}
		if byService[object.Service] == nil {
			byService[object.Service] = map[string]*hubPart{}
		}
		if byService[object.Service][object.Member] == nil {
			byService[object.Service][object.Member] = &hubPart{slices: map[string]*hub.Object{}}
		}
		byService[object.Service][object.Member].add(object)
	}
	previews := map[model.Key]Preview{}
	for key, all := range byService {
		maps.DeleteFunc(all, func(_ string, e *hubPart) bool { return e.export == nil })
		if len(all) > 0 {
			previews[key] = p.preview(key, all)
		}
	}
	return previews
}

// hubPart is what the hub has of one member's part in a service.
type hubPart struct {
	export *hub.Object
	slices map[string]*hub.Object // slices is keyed by ID.
}

func (p *hubPart) add(object *hub.Object) {
	if object.Kind == hub.KindExport {
		p.export = object.Later(p.export)
	} else {
		p.slices[object.ID] = object.Later(p.slices[object.ID])
	}
}

type previewer struct {
	state   *hub.State
	drained hub.Subject
	present []string
	states  map[string]model.MemberState
}

func (p previewer) preview(key model.Key, all map[string]*hubPart) Preview {
	exporters := slices.Sorted(maps.Keys(all))
	importers := map[string][]string{} // by the exporters that reach them, with spaces between
	for _, id := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.present, exporters)))) {
		importer := p.state.Importer(id, key.Namespace)
		reaching := strings.Join(slices.DeleteFunc(slices.Clone(exporters), func(exporter string) bool {
			return importer.Ignores(exporter, all[exporter].export.Export.To) != ""
		}), " ")
		importers[reaching] = append(importers[reaching], id)
	}
	delete(importers, "")
	preview := Preview{Whole: p.outline(key, all, exporters)}
	for _, reaching := range slices.Sorted(maps.Keys(importers)) {
		view := View{Importers: importers[reaching], Service: preview.Whole}
		if some := strings.Fields(reaching); len(some) < len(exporters) {
			view.Service = p.outline(key, all, some)
		}
		preview.Views = append(preview.Views, view)
	}
	return preview
}

// outline returns the import that some members' exports come to.
func (p previewer) outline(key model.Key, all map[string]*hubPart, exporters []string) model.Service {
	var exports []merge.Export
	states := model.Members{}
	for _, member := range exporters {
		exports = append(exports, imported.ExportOf(member, all[member].export.Export, 0).Export)
		states[member] = p.stateOf(member, key)
	}
	result := merge.Merge(exports)
	var current []*imported.Slice
	for _, export := range exports {
		e := all[export.Cluster]
		for _, id := range e.export.Export.Slices {
			if e.slices[id] != nil {
				current = append(current, imported.ReadSlice(imported.SliceFor(e.slices[id], result.RoutesTo(export), "")))
			}
		}
	}
	imp := imported.ImportFor(key, result, states)
	metav1.SetMetaDataAnnotation(&imp.ObjectMeta, marks.Properties, propertiesOnHub(p.state, imp).String())
	return imported.Outline(source.ConvertImport(imp), current)
}

func (p previewer) stateOf(member string, key model.Key) model.MemberState {
	own := hub.SubjectOf(member, key)
	switch {
	case p.drained == own || p.drained == hub.Subject(member):
		return model.MemberDrained
	case p.state.DrainOf(own).Drained:
		return p.states[member].Drained()
	}
	return p.states[member]
}

// propertiesOnHub returns every member's values for the keys that an import's tiers name.
func propertiesOnHub(state *hub.State, imp *kube.ServiceImport) model.Properties {
	tiers, _ := model.ParseTiers(imp.Annotations[marks.Prefer])
	properties := model.Properties{}
	for _, tier := range tiers {
		values := map[string]string{}
		for id, member := range state.Members {
			if member.Properties[tier.Key] != "" {
				values[id] = member.Properties[tier.Key]
			}
		}
		if len(values) > 0 {
			properties[tier.Key] = values
		}
	}
	return properties
}
