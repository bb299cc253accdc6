package survey

import (
	"context"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/hub"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// NameTheHub is the fix for a hub that a command does not know.
const NameTheHub = "name the hub with --hub-context or --hub-kubeconfig, and --hub-namespace"

// readHub reads the hub that the command knows. Without one it tries the controller's namespace, as a cluster can be its own hub.
// It returns nil if it finds no hub.
func readHub(ctx context.Context, s install.Target, controller Controller) (*hub.State, error) {
	client := s.Hub
	if client == nil && controller.HasRun && s.HubErr == nil {
		client = s.Cluster.In(controller.Namespace)
	}
	if client == nil {
		return nil, nil
	}
	state, err := hub.ReadState(ctx, client)
	// If the controller's namespace is closed to the user or has no members, the hub is taken to be another cluster.
	if s.Hub == nil && (apierrors.IsForbidden(err) || (err == nil && len(state.Members) == 0)) {
		return nil, nil
	}
	return state, err
}
