package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/model"
)

// DrainHere is an order to drain or undrain a member, or one of its services, for this cluster's clients alone. It needs no hub.
type DrainHere struct {
	install.Target
	Scope   hub.DrainScope
	Drained bool
	// NewNote is called once the operator has confirmed the order, so that the note has the right time.
	NewNote func(context.Context) hub.DrainNote
	Timeout time.Duration

	stored hub.Drain
}

// Plan returns the changes that store the order and wait for it. A repeated order is stored anew, so that it is checked anew.
func (d *DrainHere) Plan(v *survey.Survey) ([]plan.Change, error) {
	controller := v.Exports.Controller
	service, isService := d.Scope.Service()
	hasPart := slices.ContainsFunc(v.Services[service].Slices, func(slice *model.Slice) bool { return slice.In(d.Scope.Member()) }) ||
		slices.Contains(imported.NamedByManualOrder(v.Objects[service]), d.Scope.Member())
	_, known := controller.Seen.Members[d.Scope.Member()]
	switch err := checkTakesOrders(controller); {
	case err != nil:
		return nil, err
	case controller.DrainsHere.Drains[d.Scope].Drained:
	case known && isService && !hasPart:
		return nil, fmt.Errorf("this cluster imports no endpoints of %s: `kubectl clusterset status -A` lists what it does", d.Scope)
	case !known:
		return nil, fmt.Errorf(
			"this cluster's controller knows no member %s: `kubectl clusterset status` lists them",
			model.Quote(d.Scope.Member()),
		)
	}
	mark := hub.DrainMark{Scope: d.Scope, Drain: hub.Drain{Drained: d.Drained}}
	store := func(ctx context.Context) error {
		note := d.NewNote(ctx)
		return editState(ctx, d.Target, func(controller survey.Controller, data map[string]string) error {
			return d.addOrder(controller, data, note)
		})
	}
	return []plan.Change{
		{Action: "mark", Object: fmt.Sprintf("%s, in this cluster's %s", mark, describeState(controller)), Apply: store},
		{Action: "wait", Object: "until this cluster has applied that", Apply: d.await},
	}, nil
}

func (d *DrainHere) addOrder(controller survey.Controller, data map[string]string, note hub.DrainNote) error {
	orders := controller.DrainsHere
	d.stored = hub.Drain{Drained: d.Drained, Stamp: orders.LatestStamp() + 1, Note: note}
	if earlier := orders.Drains[d.Scope]; earlier.IsRepeatedBy(d.Drained, note) {
		d.stored.Note = cmp.Or(earlier.Note, note)
	}
	for scope, earlier := range orders.Drains {
		// An undrain that has been applied is dropped, so that the orders do not pile up.
		if !earlier.Drained && controller.Seen.AppliedHere[scope].WithoutNote() == earlier.WithoutNote() {
			delete(orders.Drains, scope)
		}
	}
	if len(orders.Drains) >= hub.MaxServiceDrains && d.Drained {
		return fmt.Errorf("this cluster has %d drains of its own, which is the limit: undrain some", len(orders.Drains))
	}
	orders.Drains[d.Scope] = d.stored
	data[clusterstate.DrainsKey] = orders.String()
	return nil
}

func (d *DrainHere) await(ctx context.Context) error {
	err := awaitController(ctx, d.Target, d.Timeout, func(controller survey.Controller) (bool, error) {
		return controller.Seen.AppliedHere[d.Scope].WithoutNote() == d.stored.WithoutNote(), nil
	})
	if errors.Is(err, errTimedOut) {
		return fmt.Errorf("it is stored, but after %s this cluster has not applied it: run `kubectl clusterset diagnose`", d.Timeout)
	}
	return err
}
