package cli

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/controller/imports"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"

	coordinationv1 "k8s.io/api/coordination/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

// planExports removes the controller's slices, and withdraws the cluster's exports from the hub.
// The ServiceExports are the users', and stay.
func (r *removal) planExports(ctx context.Context) error {
	imported, err := kube.List[*discoveryv1.EndpointSlice](ctx, r.Cluster.ImportedSlices())
	if err != nil {
		return err
	}
	for _, slice := range imported {
		if imports.IsOurSlice(slice) {
			r.delete("EndpointSlice", slice, r.Cluster.DiscoveryV1().EndpointSlices(slice.Namespace).Delete)
		}
	}
	exports, err := survey.TakeExports(ctx, r.Target)
	switch {
	case err != nil:
		return err
	case exports.OnHub == nil && exports.HasRun:
		r.out.Warn("other clusters keep this one's exports unless you pass --hub-context and --cluster-id, or run `forget` on the hub")
		return nil
	case exports.OnHub == nil:
		return nil
	}
	members := slices.Collect(maps.Keys(exports.OnHub.Members))
	ownHubAlone := r.Hub == nil && len(members) == 1 && cmp.Or(r.clusterID, members[0]) == members[0]
	if ownHubAlone { // nobody is left to tell
		r.clusterID = members[0]
	}
	if r.clusterID == "" {
		return errors.New("withdrawing this cluster's exports from the hub takes --cluster-id")
	}
	r.deletions = append(r.deletions, withdraw(exports.OnHub, r.clusterID, false)...)
	if ownHubAlone && exports.OnHub.Drains[r.clusterID] != nil {
		r.deletions = append(r.deletions, deleteHubLease(exports.Hub, hub.DrainName(r.clusterID)))
	}
	if ownHubAlone {
		r.deletions = append(r.deletions, deleteHubLease(exports.Hub, hub.MemberName(r.clusterID)))
	}
	return nil
}

func isControllers(lease *coordinationv1.Lease) bool { return lease.Name == marks.ControllerLease }
