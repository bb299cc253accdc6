package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// pollEvery is how often a command reads the cluster state while it waits for the controller.
const pollEvery = 250 * time.Millisecond

// errTimedOut is returned by awaitController, whose callers say what was being waited for.
var errTimedOut = errors.New("timed out")

// describeState names the cluster state in a plan.
func describeState(controller survey.Controller) string {
	return "ConfigMap " + controller.Namespace + "/" + marks.ClusterState
}

// checkTakesOrders returns an error unless a command can leave an order for the controller in the cluster state.
func checkTakesOrders(controller survey.Controller) error {
	switch {
	case !controller.HasRun:
		return errors.New("this needs our controller, and its Lease was not found in this cluster")
	case controller.Stored == nil:
		return fmt.Errorf("the controller takes its orders from the %s, which is not in use or cannot be read: "+
			"check that the controller runs, and is of the same release as this command", describeState(controller))
	}
	return nil
}

// editState changes the data of the cluster state, and reads it again if the controller has written it meanwhile.
func editState(ctx context.Context, t install.Target, edit func(controller survey.Controller, data map[string]string) error) error {
	return kube.RetryLostRaces(func() error {
		controller, err := survey.ReadController(ctx, t)
		if err := cmp.Or(err, checkTakesOrders(controller)); err != nil {
			return err
		}
		data := maps.Collect(maps.All(controller.Stored.Data))
		if err := edit(controller, data); err != nil {
			return err
		}
		controller.Stored.Data = data
		_, err = t.Cluster.CoreV1().ConfigMaps(controller.Namespace).Update(ctx, controller.Stored, metav1.UpdateOptions{})
		return err
	})
}

// awaitController reads the cluster state until isDone is true or returns an error, or until the timeout has passed.
func awaitController(ctx context.Context, t install.Target, timeout time.Duration, isDone func(survey.Controller) (bool, error)) error {
	// The requests use the outer context, so that the timeout never cuts one off and is not mistaken for a network error.
	err := wait.PollUntilContextTimeout(ctx, pollEvery, timeout, true, func(context.Context) (bool, error) {
		controller, err := survey.ReadController(ctx, t)
		if err != nil {
			return false, err
		}
		return isDone(controller)
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return errTimedOut
	}
	return err
}
