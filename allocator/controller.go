package allocator

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/allocator/internal/mode"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/source"
)

// mostDuplicates bounds how many imports with one address are synced because another import gets or loses it.
// The periodic sync of all imports deals with the rest.
const mostDuplicates = 10

// controller is the reconcile.Reconciler that all the modes share. It follows the imports, and tells users what goes wrong.
//
// Its invariant: each import that should have addresses has them, each address in use is locked for a service that uses it,
// and nothing else is kept beyond its quarantine. A sync restores that for one service, so a repair is a sync of them all.
type controller struct {
	mode.Env
	mode  mode.Mode
	queue *reconcile.Queue
	// router is told of the imports' changes too. It is nil without `route`.
	router *controller
}

// newController returns a controller that still needs its mode.
func newController(options Options, store *source.Store, api assignee.ImportAPI, events *reconcile.Events, log logs.Logger) *controller {
	c := &controller{Env: options.env(store, events, log), queue: reconcile.NewQueue()}
	c.Schedule = c.queue
	c.Imports = assignee.NewImports(api, c.importChanged)
	return c
}

func (c *controller) run(ctx context.Context, leadership reconcile.Leadership) {
	followImports := func(ctx context.Context) { c.Imports.Follow(ctx, c.Source, c.Filter, c.OptIn) }
	run.Together(ctx, followImports, c.mode.Run, reconcile.NewLoop(c.queue, leadership, c).Run)
}

func (c *controller) importChanged(old, next *assignee.Assignee) {
	if c.router != nil {
		c.router.importChanged(old, next)
	}
	if old != nil && (next == nil || next.Import.UID != old.Import.UID) {
		c.Reporter.Forget(old.Key)
	}
	if waitsAsBefore(old, next) {
		return
	}
	addrsChanged := old == nil || next == nil || !slices.Equal(old.Addrs, next.Addrs)
	for _, imp := range kube.Present(old, next) {
		c.queue.AddChanged(imp.Key, priorityOf(old, next))
		if !addrsChanged {
			continue
		}
		for _, addr := range imp.Addrs {
			users := c.Imports.UsersOf(addr)
			c.queue.Add(users[:min(len(users), mostDuplicates)]...)
		}
	}
}

func priorityOf(old, next *assignee.Assignee) reconcile.Priority {
	if old == nil || next == nil {
		return reconcile.Routine
	}
	isReplaced := func(slice *model.Slice) bool { return !slices.Contains(next.Service.Slices, slice) }
	switch {
	case !maps.Equal(old.Import.Members, next.Import.Members):
		return reconcile.Failover
	case slices.ContainsFunc(old.Service.Slices, isReplaced):
		return reconcile.Removal
	}
	return reconcile.Routine
}

// waitsAsBefore reports whether only the slices of an import without an address have changed.
// That cannot help it to get one, and many such imports must keep to the shared rate of retries however their pods change.
func waitsAsBefore(old, next *assignee.Assignee) bool {
	if !old.Waiting() || !next.Waiting() || old.Import != next.Import {
		return false
	}
	return len(old.Service.Addrs()) == 0 && len(next.Service.Addrs()) == 0
}

func (c *controller) Blocked() error {
	// The source has already logged why it is not current.
	if c.Imports.Err() != nil || c.Source.Health.Obstacle() != kube.Clear {
		return kube.ErrNotSynced
	}
	err := c.mode.Blocked()
	if errors.Is(err, kube.ErrNotSynced) {
		return err
	}
	return explain(err)
}

func (c *controller) Keys() []model.Key { return slices.Concat(c.Imports.Keys(), c.mode.Keys()) }

func (c *controller) Sync(ctx context.Context, key model.Key) error {
	return errors.Join(c.mode.Sync(ctx, key), ignoredSettings(c.Imports.Cached(key)))
}

// ignoredSettings returns a problem for each setting of an import's that has no effect, so that the import, which may be nil,
// gets an Event. The source has logged those already, but it writes nothing to the cluster.
func ignoredSettings(imp *assignee.Assignee) (problems error) {
	if imp == nil || imp.Service.Hidden {
		return nil
	}
	for _, drop := range imp.Import.Dropped {
		if drop.Reason == model.DropField {
			problem := reconcile.Lastingf(outcome.ReasonIgnored, "ignoring %s", drop)
			problem.Logged = true
			problems = errors.Join(problems, problem)
		}
	}
	return problems
}

func (c *controller) Synced(key model.Key, err error) {
	if err == nil {
		c.Reporter.Forget(key)
		return
	}
	if kube.Outdated(err) {
		outcome.Conflict.Count()
	}
	c.Reporter.Report(c.Imports.Cached(key).OrGone(key).Reference(), explain(err))
}

func (c *controller) Stalled(key model.Key, blocked error) {
	imp := c.Imports.Cached(key)
	if imp.Waiting() && reconcile.ReasonOf(blocked) != "" {
		c.Reporter.Report(imp.Reference(), explain(blocked))
	}
}

func (c *controller) BlockedChanged(blocked error) {
	c.Log.Warningf("Not assigning addresses: %v", blocked)
}

func explain(err error) error {
	if reconcile.ReasonOf(err) == reconcile.ReasonNoNamespace {
		return reconcile.Problemf(outcome.ReasonFailed, "%v", err)
	}
	return reconcile.Explain(err, outcome.ReasonFailed, "the access that this allocation mode needs")
}
