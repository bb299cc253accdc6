package traffic

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/model"
)

// hasBackend reports whether the slice has an endpoint that kube-proxy would send new connections to.
func (d Decision) hasBackend(slice *model.Slice) bool {
	if !d.service.Import.Traffic.NodeOnly {
		return d.hasReady(slice)
	}
	return slice.In(d.importer) && slices.ContainsFunc(slice.Endpoints, func(endpoint model.Endpoint) bool {
		return endpoint.Ready && endpoint.Place.Node() != ""
	})
}

// ReachesSomeEndpoint reports whether any traffic goes to a ready endpoint in a cluster whose pods are thought to answer.
func (d Decision) ReachesSomeEndpoint() bool {
	imp, imported := d.service.Import, d.importedRoutes()
	return slices.ContainsFunc(d.service.Slices, func(slice *model.Slice) bool {
		reason := d.reasonFor(slice, imported)
		// Only a derived Service's own cluster IP is known to go by internalTrafficPolicy.
		serves := reason.Serves() || (reason == OtherNodes && imp.Assigned().Mode != model.ModeService)
		return serves && !imp.StateOf(slice).IsDown()
	})
}

// NoBackend says why kube-proxy would have no backend for some port of one of the addresses, or returns "" if every port has one. whole is
// true if no port of any of the addresses has one.
func (d Decision) NoBackend(addrs []netip.Addr) (why string, whole bool) {
	switch {
	case len(addrs) == 0:
		return "", false
	case len(d.service.Import.Ports) == 0:
		return "the import has no ports", true
	case len(d.service.Slices) == 0:
		return "no EndpointSlice was imported for it", true
	}
	// served has an entry for each route that a slice lists, which is false if the route has no backend.
	served := map[route]bool{}
	for _, slice := range d.service.Slices {
		hasBackend := d.hasBackend(slice)
		for _, port := range slice.Ports {
			r := routeTo(slice.Family, port)
			served[r] = served[r] || (hasBackend && d.judge(slice, r).Serves())
		}
	}
	whole = true
	for _, addr := range addrs {
		family := model.FamilyOf(addr)
		for _, port := range d.service.Import.Ports {
			hasBackend, listed := served[routeTo(family, port)]
			if hasBackend {
				whole = false
			} else if why == "" {
				why = d.whyNoBackend(family, port, listed)
			}
		}
	}
	return why, whole
}

func (d Decision) whyNoBackend(family model.Family, port model.Port, listed bool) string {
	switch {
	case !listed:
		return fmt.Sprintf("no %s slice has a %s port named %s, as port %d needs", family, port.Protocol, model.Quote(port.Name), port.Number)
	case d.service.Import.Traffic.NodeOnly:
		return fmt.Sprintf("internalTrafficPolicy is Local, and no %s endpoint on this cluster's nodes is ready for port %d", family, port.Number)
	case d.service.Import.Traffic.Manual:
		return fmt.Sprintf("failover is manual, and the first tier that is not drained has no ready %s endpoint for port %d", family, port.Number)
	}
	return fmt.Sprintf("no %s endpoint is ready for port %d", family, port.Number)
}
