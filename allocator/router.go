package allocator

import (
	"context"
	"slices"

	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
)

// router is the loop for `route`. It is separate from the loop that assigns, so that routing follows the endpoints while a hub is down.
type router struct{ *controller }

// newRouter returns a router that shares the controller's imports, and still needs its mode.
func (c *controller) newRouter(events *reconcile.Events) router {
	r := router{&controller{Env: c.Env, queue: reconcile.NewQueue()}}
	r.Schedule = r.queue
	r.Reporter = reconcile.NewReporter(events, c.Log, outcome.CountFailure)
	c.router = r.controller
	return r
}

func (r router) Sync(ctx context.Context, key model.Key) error { return r.mode.Sync(ctx, key) }

func (r router) Stalled(key model.Key, blocked error) {
	imp := r.Imports.Cached(key)
	if imp != nil && slices.ContainsFunc(imp.Addrs, r.Pool.Contains) && reconcile.ReasonOf(blocked) != "" {
		r.Reporter.Report(imp.Reference(), explain(blocked))
	}
}

func (r router) BlockedChanged(blocked error) { r.Log.Warningf("Not routing addresses: %v", blocked) }

// readOnlyLeadership lets a loop work while the replica leads, and gives it no say in whether it does.
type readOnlyLeadership struct{ *Lease }

func (readOnlyLeadership) SetBlocked(bool) {}
