package membership

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model/marks"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// PlanTakeOver returns the changes that let a controller go on after it has seen another cluster use its ID.
func PlanTakeOver(ctx context.Context, t install.Target, timeout time.Duration) ([]plan.Change, error) {
	controller, err := survey.ReadController(ctx, t)
	switch {
	case err != nil:
		return nil, err
	case !controller.HasRun:
		return nil, errors.New("the Lease of our controller was not found in this cluster, so there is nothing to take an ID over")
	case controller.Seen.Rival == nil:
		return nil, nil
	}
	rival, id := controller.Seen.Rival, controller.Seen.ClusterID
	t.Warn("this cluster's exports will replace all that the hub has of %s, in every member", id)
	order := func(ctx context.Context) error {
		patch := kube.MetadataPatch{Annotations: map[string]*string{marks.TakeOver: &rival.Token}}.Encode()
		leases := t.Cluster.CoordinationV1().Leases(controller.Namespace)
		_, err := leases.Patch(ctx, marks.ControllerLease, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	}
	await := func(ctx context.Context) error { return awaitTakeOver(ctx, t, *rival, timeout) }
	return []plan.Change{
		{
			Action: "mark",
			Object: fmt.Sprintf("this cluster as %s, in its Lease %s/%s", id, controller.Namespace, marks.ControllerLease),
			Apply:  order,
		},
		{Action: "wait", Object: "until its controller has renewed the member's Lease on the hub", Apply: await},
	}, nil
}

func awaitTakeOver(ctx context.Context, t install.Target, rival hub.Rival, timeout time.Duration) error {
	const pollEvery = 250 * time.Millisecond
	for deadline := time.Now().Add(timeout); ; {
		controller, err := survey.ReadController(ctx, t)
		switch now := controller.Seen.Rival; {
		case err != nil || (controller.HasRun && now == nil):
			return err
		case now != nil && *now != rival && now.IsCopy:
			return errors.New("the other cluster still renews the member's Lease, so this one stays stopped: stop the other's controller first")
		case now != nil && *now != rival:
			return fmt.Errorf("the hub knows another cluster by this ID, so this one stays stopped: "+
				"if that one is gone for good, run `kubectl clusterset invite %s --replace` on the hub", controller.Seen.ClusterID)
		case time.Now().After(deadline):
			return fmt.Errorf("the order is stored, but after %s the controller does not have the ID: run `kubectl clusterset diagnose`", timeout)
		case !run.Sleep(ctx, pollEvery):
			return ctx.Err()
		}
	}
}
