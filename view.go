package clusterset

import (
	"context"
	"slices"
	"time"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/run"
	"github.com/clusterset/clusterset/internal/source"
)

// longestPause bounds how long changes are gathered after a costly rebuild.
const longestPause = 100 * time.Millisecond

// view keeps a snapshot of a source, as seen through one block's filters.
type view struct {
	*cache.Cache
	*source.Health
	changes *source.Subscription
}

// newView returns a view that already has whatever the store does.
func newView(store *source.Store, filter source.Filter, options cache.Options) *view {
	v := &view{cache.New(options), store.Health, store.Subscribe(filter, model.Saved)}
	if changes, ok := v.changes.Poll(); ok {
		v.apply(changes)
	}
	return v
}

// run applies each change at once when idle. Resting as long as a rebuild took
// batches the changes under churn, and leaves queries at least half of a core.
func (v *view) run(ctx context.Context) {
	defer v.changes.Close()
	for changes, ok := v.changes.Next(ctx); ok; changes, ok = v.changes.Next(ctx) {
		started := time.Now()
		v.apply(changes)
		run.Sleep(ctx, min(time.Since(started), longestPause))
	}
}

func (v *view) apply(changes source.Changes) {
	defer func() {
		if cause := recover(); cause != nil { // a bug here must not take cluster DNS down
			log.Warningf("Internal error, so some answers may be stale: %v", cause)
		}
	}()
	before := v.Load()
	v.Apply(changes.Phase, changes.Services, time.Now())
	after := v.Load()
	if before.Phase == model.Live && after != before {
		changeDelay.Observe(time.Since(changes.Since).Seconds())
	} else if after.Phase == model.Live && before.Phase != model.Live {
		log.Infof("Synced: %d imports, %d ready endpoints", after.Totals.ClusterSetIP+after.Totals.Headless, after.Totals.Ready)
	}
	for key := range changes.Services {
		reportDrops(before.Service(key), after.Service(key))
	}
}

// reportDrops logs what a service has newly lost.
func reportDrops(before, after *cache.Service) {
	if after == nil {
		return
	}
	for _, drop := range after.Dropped {
		if before == nil || !slices.ContainsFunc(before.Dropped, func(old model.Drop) bool { return old.Detail == drop.Detail }) {
			log.Warningf("ServiceImport %s: ignoring %s", after.Key, drop)
		}
	}
}
