package merge

import (
	"cmp"
	"fmt"

	"github.com/clusterset/clusterset/internal/hub/exported"

	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// socket is what a client connects to.
type socket struct {
	protocol string
	number   int32
}

func socketOf(port exported.Port) socket { return socket{port.Protocol, port.Number} }

// ownPort is a port of one export.
type ownPort struct {
	export *Export
	port   exported.Port
}

// clash is a port that is not in the import as its export has it, and the one that beat it.
type clash struct{ loser, winner *ownPort }

// unionOfPorts takes the exports oldest first, and also returns the first clash, or nil.
// A port loses to an earlier one with its name, or with its number and protocol.
// As in a Service, a port without a name can only be the sole port.
func unionOfPorts(exports []Export) (union []exported.Port, first *clash) {
	byName := map[string]*ownPort{}
	bySocket := map[socket]*ownPort{}
	for i := range exports {
		for _, port := range exports[i].Service.Ports {
			winner := cmp.Or(byName[port.Name], bySocket[socketOf(port)], byName[""])
			if winner == nil && port.Name == "" && len(union) > 0 {
				winner = byName[union[0].Name]
			}
			if winner == nil {
				union = append(union, port)
				won := &ownPort{&exports[i], port}
				byName[port.Name] = won
				bySocket[socketOf(port)] = won
			} else if first == nil && winner.port != port {
				first = &clash{&ownPort{&exports[i], port}, winner}
			}
		}
	}
	return union, first
}

// portConflict names the clash, if there is one, and otherwise the first export whose ports are not the oldest's.
func portConflict(exports []Export, found *clash) (Conflict, bool) {
	const reason = mcs.ServiceExportReasonPortConflict
	if found != nil {
		winner, loser := found.winner.export, found.loser.export
		message := fmt.Sprintf("ports: %s has %.200s and %s has %.200s; %s wins, as %s.",
			winner.Cluster, found.winner.port, loser.Cluster, found.loser.port, winner.Cluster, whyItWins(winner, loser))
		if socketOf(found.loser.port) != socketOf(found.winner.port) {
			message += fmt.Sprintf(" %s gets traffic only for the port numbers that both it and the import have.", loser.Cluster)
		}
		return Conflict{reason, message}, true
	}
	oldest := asSet(exports[0].Service.Ports)
	for _, other := range exports[1:] {
		own := asSet(other.Service.Ports)
		if own != oldest {
			const format = "ports: %s has %.200s and %s has %.200s; none clash, so the import has their union."
			return Conflict{reason, fmt.Sprintf(format, exports[0].Cluster, oldest, other.Cluster, own)}, true
		}
	}
	return Conflict{}, false
}

// Routes says which of the import's ports one cluster serves.
type Routes struct {
	// byName maps the cluster's name for a port to the import's port.
	byName map[string]exported.Port
	// AllLost says that the cluster's Service has ports, and that each has lost a conflict.
	AllLost bool
}

// RoutesTo returns the routes to an export. A cluster serves a port only if its own Service has that number and protocol.
func (r Result) RoutesTo(export Export) *Routes {
	imported := map[socket]exported.Port{}
	for _, port := range r.Service.Ports {
		imported[socketOf(port)] = port
	}
	routes := &Routes{byName: map[string]exported.Port{}}
	for _, own := range export.Service.Ports {
		port, served := imported[socketOf(own)]
		if served {
			routes.byName[own.Name] = port
		}
	}
	routes.AllLost = len(routes.byName) == 0 && len(export.Service.Ports) > 0
	return routes
}

// Apply returns a slice's ports as the import names them, without those that lost.
func (r *Routes) Apply(targets []exported.Port) (ports []exported.Port) {
	for _, target := range targets {
		port, served := r.byName[target.Name]
		if served && port.Protocol == target.Protocol {
			target.Name = port.Name
			ports = append(ports, target)
		}
	}
	return ports
}
