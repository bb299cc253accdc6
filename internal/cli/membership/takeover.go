package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub/clusterstate"
)

// PlanTakeOver returns the changes that let a controller go on after it has seen another cluster use its ID.
func PlanTakeOver(ctx context.Context, t install.Target, timeout time.Duration) ([]plan.Change, error) {
	controller, err := survey.ReadController(ctx, t)
	if err := cmp.Or(err, checkTakesOrders(controller)); err != nil || controller.Seen.Rival == nil {
		return nil, err
	}
	rival, id := controller.Seen.Rival, controller.Seen.ClusterID
	t.Warn("this cluster's exports will replace all that the hub has of %s, in every member", id)
	order := func(ctx context.Context) error {
		return editState(ctx, t, func(_ survey.Controller, data map[string]string) error {
			data[clusterstate.TakeOverKey] = rival.Token
			return nil
		})
	}
	await := func(ctx context.Context) error { return awaitTakeOver(ctx, t, *rival, timeout) }
	return []plan.Change{
		{Action: "mark", Object: fmt.Sprintf("this cluster as %s, in its %s", id, describeState(controller)), Apply: order},
		{Action: "wait", Object: "until its controller has renewed the member's Lease on the hub", Apply: await},
	}, nil
}

func awaitTakeOver(ctx context.Context, t install.Target, rival clusterstate.Rival, timeout time.Duration) error {
	err := awaitController(ctx, t, timeout, func(controller survey.Controller) (bool, error) {
		switch now := controller.Seen.Rival; {
		case now == nil || *now == rival:
			return now == nil && controller.Seen.Format != 0, nil
		case now.IsCopy:
			return false, errors.New("the other cluster still renews the member's Lease, so this one stays stopped: " +
				"stop the other's controller first")
		}
		return false, fmt.Errorf("the hub knows another cluster by this ID, so this one stays stopped: "+
			"if that one is gone for good, run `kubectl clusterset invite %s --replace` on the hub", controller.Seen.ClusterID)
	})
	if errors.Is(err, errTimedOut) {
		return fmt.Errorf("the order is stored, but after %s the controller does not have the ID: run `kubectl clusterset diagnose`", timeout)
	}
	return err
}
