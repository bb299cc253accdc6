package membership

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// DrainHere is an order to drain or undrain a subject for one cluster's clients. It needs no hub.
type DrainHere struct {
	install.Target
	Subject hub.Subject
	Drained bool
	Timeout time.Duration

	stored hub.Drain
}

// Plan returns the changes that store the order and wait for it. A repeated order is stored anew, so that it is checked anew.
func (d *DrainHere) Plan(v *survey.Survey) ([]plan.Change, error) {
	controller := v.Exports.Controller
	service, isService := d.Subject.Service()
	imported := slices.ContainsFunc(v.Services[service].Slices, func(slice *model.Slice) bool { return slice.In(d.Subject.Member()) })
	_, known := controller.Seen.Members[d.Subject.Member()]
	switch {
	case !controller.HasRun:
		return nil, errors.New("--here needs our controller, and its Lease was not found in this cluster")
	case controller.Seen.AppliedHere == nil:
		return nil, errors.New("--here needs a later release of this cluster's controller: upgrade it")
	case controller.DrainsHere.Drains[d.Subject].Drained:
	case known && isService && !imported:
		return nil, fmt.Errorf("this cluster imports no endpoints of %s: `kubectl clusterset status -A` lists what it does", d.Subject)
	case !known:
		return nil, fmt.Errorf(
			"this cluster's controller knows no member %s: `kubectl clusterset status` lists them",
			model.Quote(d.Subject.Member()),
		)
	}
	mark := hub.DrainMark{Subject: d.Subject, Drain: hub.Drain{Drained: d.Drained}}
	store := func(ctx context.Context) error { return kube.RetryLostRaces(func() error { return d.store(ctx) }) }
	return []plan.Change{
		{
			Action: "mark",
			Object: fmt.Sprintf("%s, in this cluster's Lease %s/%s", mark, controller.Namespace, marks.ControllerLease),
			Apply:  store,
		},
		{Action: "wait", Object: "until this cluster has applied that", Apply: d.await},
	}, nil
}

func (d *DrainHere) store(ctx context.Context) error {
	controller, err := survey.ReadController(ctx, d.Target)
	if err != nil {
		return err
	}
	if !controller.HasRun {
		return errors.New("the controller's Lease has been deleted")
	}
	orders := controller.DrainsHere
	d.stored = hub.Drain{Drained: d.Drained, Stamp: 1}
	for subject, earlier := range orders.Drains {
		d.stored.Stamp = max(d.stored.Stamp, earlier.Stamp+1)
		if !earlier.Drained && controller.Seen.AppliedHere[subject] == earlier { // so that they do not pile up
			delete(orders.Drains, subject)
		}
	}
	if len(orders.Drains) >= hub.MaxServiceDrains && d.Drained {
		return fmt.Errorf("this cluster has %d drains of its own, which is the limit: undrain some", len(orders.Drains))
	}
	orders.Drains[d.Subject] = d.stored
	patch := kube.MetadataPatch{ResourceVersion: controller.Version, Annotations: map[string]*string{marks.DrainsHere: new(orders.String())}}
	leases := d.Cluster.CoordinationV1().Leases(controller.Namespace)
	_, err = leases.Patch(ctx, marks.ControllerLease, types.MergePatchType, patch.Encode(), metav1.PatchOptions{})
	return err
}

func (d *DrainHere) await(ctx context.Context) error {
	const pollEvery = 250 * time.Millisecond
	for deadline := time.Now().Add(d.Timeout); ; {
		controller, err := survey.ReadController(ctx, d.Target)
		switch {
		case err != nil || controller.Seen.AppliedHere[d.Subject] == d.stored:
			return err
		case time.Now().After(deadline):
			return fmt.Errorf("it is stored, but after %s this cluster has not applied it: run `kubectl clusterset diagnose`", d.Timeout)
		case !run.Sleep(ctx, pollEvery):
			return ctx.Err()
		}
	}
}
