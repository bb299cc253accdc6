package imports

import (
	"github.com/clusterset/clusterset/internal/controller/merge"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/source"
)

// outline returns an import and its slices as the plugin reads them, as far as traffic.Decide looks.
// One endpoint stands for all of a slice's.
func outline(imp *kube.ServiceImport, imported []*importedSlice) model.Service {
	service := model.Service{Import: source.ConvertImport(imp)}
	for _, from := range imported {
		slice := &model.Slice{
			Key:       from.Key,
			Service:   imp.Name,
			Cluster:   from.member,
			Family:    from.family,
			PortsLost: from.portsLost,
			Endpoints: []model.Endpoint{{Ready: from.ready > 0, Place: model.PlaceOf("some-node", "")}},
		}
		for _, port := range from.ports {
			slice.Ports = append(slice.Ports, model.Port{Name: port.Name, Protocol: port.Protocol})
		}
		service.Slices = append(service.Slices, slice)
	}
	return service
}

// Preview returns the outline of each service that a controller would make from a hub's objects, with the members in some states.
func Preview(objects []*hub.Object, states model.Members) map[model.Key]model.Service {
	byService := map[model.Key][]*hub.Object{}
	for _, object := range objects {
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
		services[key] = outline(importFor(key, result.Service, states), imported)
	}
	return services
}
