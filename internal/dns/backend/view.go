package backend

import (
	"context"
	"time"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/dns/answer"
	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/dns/jobs"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/source"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
)

// longestPause bounds how long changes are gathered after a costly rebuild.
const longestPause = 100 * time.Millisecond

var changeDelay = promauto.NewHistogram(prometheus.HistogramOpts{
	Name:    "coredns_clusterset_change_delay_seconds",
	Help:    "Time from a change reaching this replica to its being answered.",
	Buckets: prometheus.ExponentialBuckets(0.0001, 2.5, 12),
})

var views jobs.Registry[viewKey, *View]

type viewKey struct {
	source  *runningSource
	filter  string
	options cache.Options
}

// View keeps a snapshot of a source, as seen through one block's filters.
type View struct {
	cache   *cache.Cache
	store   *source.Store
	log     logs.Logger
	readsID bool
}

// openView starts or joins a block's view. A new view already has the source's current content when it is returned.
func (b *Backend) openView(settings *config.Config, from *runningSource) *View {
	options := answer.NewZones(settings.Zones).CacheOptions(settings.ClusterID, settings.ClusterNames)
	return views.Hold(&b.holder, viewKey{from, settings.Filter.String(), options}, func() jobs.Job[*View] {
		view := &View{cache: cache.New(options), store: from.store, log: b.log, readsID: settings.ReadsID()}
		subscription := from.store.Subscribe(settings.Filter, model.Saved)
		if view.readsID {
			subscription = subscription.WithClusterID()
		}
		changes, known := subscription.Poll()
		if known {
			view.apply(changes)
		}
		follow := func(ctx context.Context) { view.follow(ctx, subscription) }
		return jobs.Job[*View]{Value: view, Run: follow, Close: subscription.Close}
	})
}

// Load returns the current snapshot. It takes no lock.
func (v *View) Load() *cache.Snapshot { return v.cache.Load() }

var obstacles = [...]answer.Reason{kube.AccessDenied: answer.AccessDenied, kube.CRDMissing: answer.CRDMissing}

// Obstacle says what keeps the source from syncing, if that is something for an operator to fix. It takes no lock.
func (v *View) Obstacle() answer.Reason { return obstacles[v.store.Health.Obstacle()] }

// MayYetSync reports whether the view is unsynced and could sync soon. Denied access may clear in seconds; a missing CRD will not.
func (v *View) MayYetSync() bool {
	return v.Load().Phase == model.Unsynced && v.Obstacle() != answer.CRDMissing
}

// AwaitSync returns once the view has synced or cannot, or else after the timeout.
func (v *View) AwaitSync(timeout time.Duration) {
	settled := func(context.Context) (bool, error) { return !v.MayYetSync(), nil }
	_ = wait.PollUntilContextTimeout(context.Background(), 10*time.Millisecond, timeout, true, settled)
}

// Current reports whether changes to the source are arriving, with nothing in their way.
func (v *View) Current() bool { return v.store.Health.Obstacle() == kube.Clear }

// Age returns how long ago the data was last known to be current.
func (v *View) Age() time.Duration { return v.store.Health.Age() }

// Clients finds pods and nodes by address, if a block has `locality`.
func (v *View) Clients() answer.Locator { return v.store.Clients }

// follow applies each change at once when idle. Pausing for as long as a rebuild
// took batches the changes under churn, and leaves queries at least half of a core.
func (v *View) follow(ctx context.Context, subscription *source.Subscription) {
	for {
		changes, open := subscription.Next(ctx)
		if !open {
			return
		}
		started := time.Now()
		v.apply(changes)
		run.Sleep(ctx, min(time.Since(started), longestPause))
	}
}

func (v *View) apply(changes source.Changes) {
	before := v.Load()
	if v.readsID {
		v.cache.SetClusterID(changes.ClusterID)
	}
	err := run.Catch(func() error {
		v.cache.Apply(changes.Phase, changes.Services, time.Now())
		return nil
	})
	if err != nil {
		v.log.Warningf("Some answers may be stale: %v", err)
	}
	after := v.Load()
	if before.Phase == model.Live && after != before {
		changeDelay.Observe(time.Since(changes.Since).Seconds())
	} else if after.Phase == model.Live && before.Phase != model.Live {
		v.log.Infof("Synced: %d imports, %d ready endpoints", after.Totals.ClusterSetIP+after.Totals.Headless, after.Totals.Ready)
	}
	for key := range changes.Services {
		v.reportDrops(before.Service(key), after.Service(key))
	}
}

// reportDrops logs the unusable parts that a service has now and did not have before.
func (v *View) reportDrops(before, after *cache.Service) {
	if after == nil || len(after.Dropped) == 0 {
		return
	}
	known := sets.New[string]()
	if before != nil {
		for _, drop := range before.Dropped {
			known.Insert(drop.Detail)
		}
	}
	for _, drop := range after.Dropped {
		if !known.Has(drop.Detail) {
			v.log.Warningf("ServiceImport %s: ignoring %s", after.Key, drop)
		}
	}
}
