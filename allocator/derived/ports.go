package derived

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
)

// maxPorts bounds a derived Service, which costs the plugin and every kube-proxy far more for each port than an import does.
const maxPorts = 1000

// port is an import's port that a Service can have.
type port struct {
	model.Port
	// name is the port's name in the Service and the copies. Unlike an import, those must name every port if they have several.
	name        string
	appProtocol *string
}

// servicePorts keeps the ports that Service validation accepts, and reports the first that it would not.
func servicePorts(imp *model.Import) (ports []port, problem error) {
	numbers, names := sets.New[model.Port](), sets.New[model.Port]()
	for _, candidate := range imp.Ports {
		if len(ports) == maxPorts {
			problem = reconcile.Lastingf(outcome.ReasonUnroutablePort,
				"port %d and those after it carry no traffic, as they are past the limit of %d", candidate.Number, maxPorts)
			break
		}
		number := model.Port{Number: candidate.Number, Protocol: candidate.Protocol}
		name := model.Port{Name: candidate.Name}
		// Each protocol may have one unnamed port.
		if candidate.Name == "" {
			name.Protocol = candidate.Protocol
		}
		fault := faultOf(candidate, numbers.Has(number), names.Has(name))
		if fault != "" && problem == nil {
			problem = reconcile.Lastingf(outcome.ReasonUnroutablePort,
				"port %d, named %s, carries no traffic: %s", candidate.Number, model.Quote(candidate.Name), fault)
		}
		if fault != "" {
			continue
		}
		numbers.Insert(number)
		names.Insert(name)
		accepted := port{Port: candidate, name: candidate.Name}
		if len(validation.IsQualifiedName(candidate.AppProtocol)) == 0 {
			accepted.appProtocol = &candidate.AppProtocol
		}
		ports = append(ports, accepted)
	}
	for i := range ports {
		if ports[i].name == "" && len(ports) > 1 {
			ports[i].name = fmt.Sprintf("unnamed-%s-%d", strings.ToLower(ports[i].Protocol), ports[i].Number)
		}
	}
	return ports, problem
}

// shortenNames renames the ports whose names are longer than room. A new name keeps the start of the old one, by which Istio tells
// the protocol, and ends in the port's number. Where not even that fits, it is the port's position.
func shortenNames(ports []port, room int) {
	taken := sets.New[string]()
	for _, p := range ports {
		taken.Insert(p.name)
	}
	for i, p := range ports {
		if len(p.name) <= room {
			continue
		}
		suffix := fmt.Sprint("-", strings.ToLower(p.Protocol[:1]), p.Number)
		name := strings.TrimPrefix(strings.TrimRight(p.name[:max(0, room-len(suffix))], "-")+suffix, "-")
		if len(name) > room {
			name = strconv.FormatInt(int64(i), 36)
		}
		for position := 0; taken.Has(name); position++ {
			name = strconv.FormatInt(int64(position), 36)
		}
		ports[i].name = name
		taken.Insert(name)
	}
}

// faultOf says why a Service could not have the port beside the earlier ones, or is "".
func faultOf(candidate model.Port, numberTaken, nameTaken bool) string {
	switch {
	case !slices.Contains([]string{"TCP", "UDP", "SCTP"}, candidate.Protocol):
		return "its protocol is not TCP, UDP or SCTP"
	case candidate.Name != "" && !model.IsLabel(candidate.Name):
		return "its name is not a DNS label"
	case numberTaken:
		return "an earlier port has its number and protocol"
	case nameTaken:
		return "an earlier port has its name"
	}
	return ""
}

// portIndex finds a Service's ports as slices name them, so that the work for a slice grows with its own ports only.
type portIndex struct {
	ports []port
	// position has each port's index in ports, by its name and protocol.
	position    map[model.Port]int
	longestName int
}

func indexPorts(ports []port) portIndex {
	index := portIndex{ports: ports, position: make(map[model.Port]int, len(ports))}
	for i, p := range ports {
		index.position[model.Port{Name: p.Name, Protocol: p.Protocol}] = i
		index.longestName = max(index.longestName, len(p.name))
	}
	return index
}

// hasAny reports whether the Service has any of a slice's ports.
func (index portIndex) hasAny(offered []model.Port) bool {
	return slices.ContainsFunc(offered, func(port model.Port) bool {
		_, known := index.position[model.Port{Name: port.Name, Protocol: port.Protocol}]
		return known
	})
}

// targets returns those of a slice's ports that the Service has, in the Service's order. Of two with one name the first counts.
func (index portIndex) targets(offered []model.Port) (targets []discoveryv1.EndpointPort) {
	numbers := map[int]uint16{}
	for _, target := range slices.Backward(offered) {
		i, known := index.position[model.Port{Name: target.Name, Protocol: target.Protocol}]
		if known {
			numbers[i] = target.Number
		}
	}
	for _, i := range slices.Sorted(maps.Keys(numbers)) {
		p := &index.ports[i]
		targets = append(targets, discoveryv1.EndpointPort{
			Name:        &p.name,
			Protocol:    new(corev1.Protocol(p.Protocol)),
			Port:        new(int32(numbers[i])),
			AppProtocol: p.appProtocol,
		})
	}
	return targets
}
