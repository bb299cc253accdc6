package membership

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"
)

// PlanPrune returns the changes that remove what an earlier mode of allocation has left. The id is empty unless the operator has given
// it.
func PlanPrune(ctx context.Context, t install.Target, id string) ([]plan.Change, error) {
	v, err := survey.Take(ctx, t)
	if err != nil {
		return nil, err
	}
	if !v.ModeKnown() {
		return nil, errors.New("cannot tell which mode is in use, as a Corefile cannot be read, or was not found: " +
			"name it with --corefile, or wait until the old allocator has stopped")
	}
	if slices.ContainsFunc(v.Imports(), v.AwaitsChangeover) {
		return nil, errors.New("the new mode has not taken every import over yet: wait for its pods, or see `kubectl clusterset diagnose`")
	}
	if t.HubErr != nil {
		t.Warn("any holds on the hub stay: %v", t.HubErr)
	}
	if !v.Settings.Allocate {
		if _, err := survey.AwaitStopped(ctx, t.Cluster, marks.Lease); err != nil {
			return nil, err
		}
	}
	id = strings.ToLower(cmp.Or(id, v.Settings.ClusterID, t.JoinedID()))
	taken, err := isOthers(ctx, t, t.Hub, id)
	if err != nil {
		return nil, err
	}
	if taken {
		t.Hub = nil
	}
	left, err := v.FindLeftovers(ctx, t, id)
	if err != nil {
		return nil, err
	}
	objects, err := kube.List[*kube.ServiceImport](ctx, t.Cluster.Imports.Collection())
	if err != nil {
		return nil, err
	}
	changes := left.PlanRemoval(objects)
	if left.OnHub {
		endOfLedger, err := planEndOfLedger(ctx, v.Exports.HubState, id)
		if err != nil {
			return nil, err
		}
		changes = slices.Concat(changes, endOfLedger, v.Exports.HubState.PlanRelease(id))
	}
	return changes, nil
}
