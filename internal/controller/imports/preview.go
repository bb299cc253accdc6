package imports

import (
	"github.com/clusterset/clusterset/internal/controller/merge"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Preview returns the outline of each service that a controller would make from a hub, if the subject were drained too. That may be "".
func Preview(state *hub.State, drained hub.Subject) map[model.Key]model.Service {
	byService := map[model.Key][]*hub.Object{}
	standings := map[string]model.MemberState{}
	for _, object := range state.Objects {
		if standings[object.Member] == "" {
			standings[object.Member] = state.StandingOf(object.Member).State()
		}
		if object.Damage == nil {
			byService[object.Service] = append(byService[object.Service], object)
		}
	}
	services := map[model.Key]model.Service{}
	for key, objects := range byService {
		exports := map[string]*hub.Object{}
		var merged []merge.Export
		for _, object := range objects {
			if object.Kind == hub.KindExport {
				exports[object.Member] = object
				merged = append(merged, stampedExportOf(object).Export)
			}
		}
		if len(merged) == 0 {
			continue
		}
		result := merge.Merge(merged)
		var imported []*importedSlice
		for _, object := range objects {
			export := exports[object.Member]
			if object.Kind == hub.KindSlice && export != nil && export.Export.Lists(object.ID) {
				routes := result.RoutesTo(stampedExportOf(export).Export)
				imported = append(imported, readSlice(sliceFor(object, routes)))
			}
		}
		states := model.Members{}
		for _, member := range result.Clusters {
			own := hub.SubjectOf(member, key)
			switch {
			case drained == own || drained == hub.Subject(member):
				states[member] = model.MemberDrained
			case state.DrainOf(own).Drained:
				states[member] = standings[member].Drained()
			default:
				states[member] = standings[member]
			}
		}
		imp := importFor(key, result, states)
		metav1.SetMetaDataAnnotation(&imp.ObjectMeta, marks.Properties, propertiesOnHub(state, imp).String())
		services[key] = outline(imp, imported)
	}
	return services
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
