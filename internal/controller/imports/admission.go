package imports

import (
	"slices"

	"github.com/clusterset/clusterset/internal/controller/importcache"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/hub/imported"
)

// admission decides on one member's part in one service.
type admission struct {
	*Limits
	found  *gathered
	member string
	// size is that of the member's part, counting what has been admitted so far.
	size int
	shortfall
}

// grow changes the size of the part. If there is no room, it counts one more object as left out and reports false.
func (a *admission) grow(by int) bool {
	if by <= 0 || a.usage.Reserve(a.found.key, a.member, a.size+by, a.threshold) {
		a.size += by
		return true
	}
	if a.objects == 0 || by < a.need {
		a.need = by
	}
	a.objects++
	return false
}

// admitNew takes a service whole or not at all, since a few of its endpoints would get the traffic of them all.
func (a *admission) admitNew() {
	a.threshold = a.usage.Limit
	source, offered := a.found.sources[a.member], a.found.offered[a.member]
	var fresh []*hub.Object
	fits := a.grow(importcache.ExportSize(&source.Service))
	for n := 0; fits && n < len(offered); n++ {
		if object := a.hub.Decode(offered[n].record); object != nil {
			fresh = append(fresh, object)
			fits = a.grow(importcache.HubSliceSize(object.Slice))
		}
	}
	if !fits {
		a.objects, a.need = 1+len(offered), a.size+a.need
		delete(a.found.sources, a.member)
		return
	}
	a.found.fresh = append(a.found.fresh, fresh...)
}

// admitChanges lets a service that is already imported grow until its member uses 125% of the limit. Beyond that, its endpoints can be
// replaced, but their number cannot grow. The remembered export may be nil.
func (a *admission) admitChanges(remembered *imported.Export, current []*imported.Slice) {
	a.threshold = a.usage.Limit + a.usage.Limit/4
	offered := a.found.offered[a.member]
	staying := map[*imported.Slice]bool{}
	for _, slice := range a.found.kept {
		staying[slice] = true
	}
	for _, slice := range offered {
		staying[slice.current] = true
	}
	// New slices may always take the places of the endpoints in withdrawn slices.
	vacated := 0
	for _, slice := range current {
		if staying[slice] {
			a.size += importcache.SliceSize(slice)
		} else {
			vacated += slice.Endpoints
		}
	}
	if !slices.ContainsFunc(current, func(slice *imported.Slice) bool { return staying[slice] }) {
		// A service that has no slice left may always import one endpoint.
		vacated = max(vacated, 1)
	}
	a.admitExport(remembered)
	for _, slice := range offered {
		switch {
		case slice.current != nil:
			a.admitSlice(slice, max(1, slice.current.Endpoints))
		case a.objects > 0 && vacated <= 0:
			// Something has already failed to fit and no vacated place remains, so the slice is not even decoded.
			a.objects++
		default:
			vacated -= max(1, a.admitSlice(slice, vacated))
		}
	}
}

// admitExport falls back on the remembered export if the new one is larger and does not fit.
func (a *admission) admitExport(remembered *imported.Export) {
	source := a.found.sources[a.member]
	if remembered == nil {
		a.size += importcache.ExportSize(&source.Service)
		return
	}
	a.size += importcache.ExportSize(&remembered.Service)
	if !a.grow(importcache.ExportSize(&source.Service) - importcache.ExportSize(&remembered.Service)) {
		source.Service = remembered.Service
		a.found.sources[a.member] = source
	}
}

// admitSlice takes a slice whole if it fits, and otherwise with at most so many endpoints. It returns how many it has taken.
func (a *admission) admitSlice(slice offeredSlice, most int) int {
	object, earlierSize := a.hub.Decode(slice.record), 0
	if slice.current != nil {
		earlierSize = importcache.SliceSize(slice.current)
	}
	switch {
	case object == nil && slice.current != nil:
		a.found.keep(slice.current)
		return 0
	case object == nil:
		return 0
	case a.grow(importcache.HubSliceSize(object.Slice) - earlierSize):
	case most <= 0 && slice.current == nil:
		return 0
	default:
		object = trimmed(object, most, a.found.sources[a.member].Service.Ports)
	}
	a.found.fresh = append(a.found.fresh, object)
	return len(object.Slice.Endpoints)
}

// trimmed returns a copy of a slice with at most so many endpoints, of which the ready ones come first.
// It has only the ports that its Service has.
func trimmed(object *hub.Object, most int, ports []exported.Port) *hub.Object {
	var ready, others []exported.Endpoint
	for _, endpoint := range object.Slice.Endpoints {
		endpoint.Addresses = endpoint.Addresses[:1] // Proxies use no other.
		if endpoint.Ready {
			ready = append(ready, endpoint)
		} else {
			others = append(others, endpoint)
		}
	}
	content, cut := *object.Slice, *object
	content.Endpoints = slices.Clone(append(ready, others...)[:min(most, len(content.Endpoints))])
	content.Ports = slices.DeleteFunc(slices.Clone(content.Ports), func(port exported.Port) bool {
		return !slices.ContainsFunc(ports, func(known exported.Port) bool { return known.Name == port.Name })
	})
	cut.Slice, cut.SliceSum, cut.Ready = &content, content.Sum(), content.CountReady()
	return &cut
}
