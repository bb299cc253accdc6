package imported

import (
	"slices"
	"sync"

	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/model"
)

// readyPlaceholders has as many ready endpoints as a slice can hold.
var readyPlaceholders = sync.OnceValue(func() []model.Endpoint {
	return slices.Repeat([]model.Endpoint{{Ready: true, Place: model.PlaceOf("some-node", "")}}, exported.MaxEndpointsPerSlice)
})

// Outline returns an import and its slices in the form that traffic.Decide takes.
// The decision only counts ready endpoints, so each slice gets that many placeholders in place of its real ones.
func Outline(imp *model.Import, summaries []*Slice) model.Service {
	service := model.Service{Import: imp}
	for _, from := range summaries {
		slice := &model.Slice{
			Key:       from.Key,
			Service:   from.Service.Name,
			Cluster:   from.Member,
			Family:    from.Family,
			Ports:     from.ModelPorts(),
			PortsLost: from.PortsLost,
			Failing:   from.Failing.Addrs,
			Endpoints: readyPlaceholders()[:min(from.Ready, len(readyPlaceholders()))],
		}
		if from.Ready == 0 {
			slice.Endpoints = []model.Endpoint{{}}
		}
		service.Slices = append(service.Slices, slice)
	}
	return service
}
