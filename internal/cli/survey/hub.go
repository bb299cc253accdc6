package survey

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// NameTheHub is the fix for a hub that a command does not know.
const NameTheHub = "name the hub with --hub-context or --hub-kubeconfig, and --hub-namespace"

// readHub reads the hub that is known or, without one, the namespace of a controller that may be its own hub. It may return nil.
func readHub(ctx context.Context, s install.Target, controller Controller) (*hub.State, error) {
	client := s.Hub
	if client == nil && controller.HasRun && s.HubErr == nil {
		client = s.Cluster.In(controller.Namespace)
	}
	if client == nil {
		return nil, nil
	}
	state, err := hub.ReadState(ctx, client)
	if s.Hub == nil && (apierrors.IsForbidden(err) || (err == nil && len(state.Members) == 0)) { // the hub is another cluster
		return nil, nil
	}
	return state, err
}

// describeExporters lists the members that export a service, or is "".
func describeExporters(state *hub.State, service model.Key) string {
	var exporters []string
	for _, object := range state.ExportsOf(service) {
		switch {
		case object.Damage != nil:
			exporters = append(exporters, fmt.Sprintf("%s (unreadable: %v)", object.Member, object.Damage))
		case object.Restricted:
			exporters = append(exporters, fmt.Sprintf("%s (slices: %d; only to %s)", object.Member, len(object.Export.Slices), object.Export.To))
		default:
			exporters = append(exporters, fmt.Sprintf("%s (slices: %d)", object.Member, len(object.Export.Slices)))
		}
	}
	if len(exporters) == 0 {
		return ""
	}
	return "exported by " + strings.Join(exporters, ", ")
}

func hasReadableExport(state *hub.State, service model.Key) bool {
	return slices.ContainsFunc(state.ExportsOf(service), func(object *hub.Object) bool { return object.Damage == nil })
}
