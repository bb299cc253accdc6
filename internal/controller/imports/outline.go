package imports

import (
	"slices"
	"sync"

	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/source"
)

// readyStandIns has as many endpoints as a slice can.
var readyStandIns = sync.OnceValue(func() []model.Endpoint {
	return slices.Repeat([]model.Endpoint{{Ready: true, Place: model.PlaceOf("some-node", "")}}, exported.MaxEndpointsPerSlice)
})

// outline returns an import and its slices as the plugin reads them, as far as traffic.Decide looks.
// Its endpoints are only as many stand-ins as are ready.
func outline(imp *kube.ServiceImport, imported []*importedSlice) model.Service {
	service := model.Service{Import: source.ConvertImport(imp)}
	for _, from := range imported {
		slice := &model.Slice{
			Key:       from.Key,
			Service:   imp.Name,
			Cluster:   from.member,
			Family:    from.family,
			Ports:     from.modelPorts(),
			PortsLost: from.portsLost,
			Endpoints: readyStandIns()[:min(from.ready, len(readyStandIns()))],
		}
		if from.ready == 0 {
			slice.Endpoints = []model.Endpoint{{}}
		}
		service.Slices = append(service.Slices, slice)
	}
	return service
}

func (s *importedSlice) modelPorts() (ports []model.Port) {
	for _, port := range s.ports {
		ports = append(ports, model.Port{Name: port.Name, Protocol: port.Protocol})
	}
	return ports
}
