package allocator

import (
	"fmt"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/apimachinery/pkg/util/validation"
)

// route is an import's port that a Service can have.
type route struct {
	model.Port
	name        string // in the Service and the copies, which unlike an import must name every port if they have several
	appProtocol *string
}

// routesOf keeps the ports that Service validation accepts, and reports the first that it would not.
func routesOf(imp *model.Import) (routes []route, problem error) {
	for _, port := range imp.Ports {
		var fault string
		switch {
		case !slices.Contains([]string{"TCP", "UDP", "SCTP"}, port.Protocol):
			fault = "its protocol is not TCP, UDP or SCTP"
		case port.Name != "" && !model.IsLabel(port.Name):
			fault = "its name is not a DNS label"
		case slices.ContainsFunc(routes, func(r route) bool { return r.Number == port.Number && r.Protocol == port.Protocol }):
			fault = "an earlier port has its number and protocol"
		case slices.ContainsFunc(routes, func(r route) bool { return r.Name == port.Name && (r.Name != "" || r.Protocol == port.Protocol) }):
			fault = "an earlier port has its name"
		default:
			next := route{Port: port, name: port.Name}
			if len(validation.IsQualifiedName(port.AppProtocol)) == 0 {
				next.appProtocol = &port.AppProtocol
			}
			routes = append(routes, next)
		}
		if fault != "" && problem == nil {
			problem = lastingf(reasonUnroutablePort, "port %d, named %s, carries no traffic: %s", port.Number, model.Quote(port.Name), fault)
		}
	}
	for i := range routes {
		if routes[i].name == "" && len(routes) > 1 {
			routes[i].name = fmt.Sprintf("unnamed-%s-%d", strings.ToLower(routes[i].Protocol), routes[i].Number)
		}
	}
	return routes, problem
}
