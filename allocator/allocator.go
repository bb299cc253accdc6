// Package allocator decides which service holds which clusterset IP.
//
// Every replica runs it and watches the ledger; the one with the Lease writes. The Lease only saves wasted work:
// each write is conditional on what its writer read, so any number of leaders, paused for any time, stay safe.
package allocator

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/logs"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/pool"
	"github.com/clusterset/clusterset/internal/run"
	"github.com/clusterset/clusterset/internal/source"

	"k8s.io/client-go/util/workqueue"
)

const (
	workers     = 12
	checkEvery  = 100 * time.Millisecond // for a change of leader, or of what blocks all work
	repairEvery = 5 * time.Minute
	retryEvery  = 2 * time.Second // for a service that waits on something outside the plugin
	passTimeout = 10 * time.Second
)

// Options are the Corefile's settings for allocation.
type Options struct {
	Pool       pool.Pool // empty for `allocate service`
	OptIn      bool
	Quarantine time.Duration
	ClusterID  string
	Filter     source.Filter
}

// mode is one way of giving addresses.
type mode interface {
	// watch keeps the mode's mirrors current until ctx ends.
	watch(ctx context.Context)
	// blocked says what stops all work, if anything does.
	blocked(ctx context.Context, leading bool) error
	// owners lists the services that the mode has objects for.
	owners() []model.Key
	// reconcile brings one service into line.
	reconcile(ctx context.Context, key model.Key) error
}

// leadership is a Lease, seen from the work that it guards.
type leadership interface {
	// term returns a context that ends with the leadership, or nil and, if there is one, what keeps every replica from leading.
	term() (context.Context, error)
}

// Allocator gives addresses to the imports of one cluster.
type Allocator struct {
	Options
	log      logs.Logger
	store    *source.Store
	lease    leadership
	imports  *imports
	reporter *reporter
	wipes    *backoff // restores of an address that another controller erases
	drops    *backoff // drops of a hold that another cluster puts back
	failures *backoff
	mode     mode
	queue    workqueue.TypedRateLimitingInterface[model.Key]
	standing atomic.Pointer[standing]
}

// standing is whether this replica may work.
type standing struct {
	term    context.Context // nil unless leading
	blocked error
}

// errNotReady blocks work without being anything to tell a user.
var errNotReady = errors.New("not synced")

// New returns an allocator for the store's imports. hub is nil unless the ledger is on a hub.
func New(options Options, store *source.Store, cluster, hub *kube.Client, lease *Lease, log logs.Logger) *Allocator {
	a := newAllocator(options, store, lease, importClient{cluster}, eventsTo(cluster, lease.identity), log)
	switch {
	case len(options.Pool) == 0:
		a.mode = newServiceMode(a, cluster)
	case hub != nil:
		a.mode = newHubMode(a, cluster, hub)
	default:
		a.mode = newPoolMode(a, cluster)
	}
	return a
}

func newAllocator(options Options, store *source.Store, lease leadership, api importAPI, events eventSink, log logs.Logger) *Allocator {
	a := &Allocator{
		Options: options, log: log, store: store, lease: lease, reporter: newReporter(events, log),
		wipes: newWarBackoff(), drops: newWarBackoff(), failures: newFailureBackoff(),
	}
	a.imports = newImports(a, api)
	a.standing.Store(&standing{blocked: errNotReady})
	return a
}

// Run works until ctx ends.
func (a *Allocator) Run(ctx context.Context) {
	a.queue = workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[model.Key](10*time.Millisecond, retryEvery))
	context.AfterFunc(ctx, a.queue.ShutDown)
	jobs := []func(context.Context){a.imports.follow, a.mode.watch, a.supervise}
	for range workers {
		jobs = append(jobs, a.work)
	}
	run.Together(ctx, jobs...)
}

// supervise starts a repair pass whenever the replica's standing changes, and now and then besides.
func (a *Allocator) supervise(ctx context.Context) {
	for repaired := time.Now(); run.Sleep(ctx, checkEvery); {
		next := a.assess(ctx)
		if ctx.Err() != nil { // a request that the shutdown cut off is no trouble to report
			return
		}
		previous := a.standing.Swap(next)
		changed := reasonOf(next.blocked) != reasonOf(previous.blocked)
		if changed && reasonOf(next.blocked) != "" {
			a.log.Warningf("Not assigning addresses: %v", next.blocked)
		}
		if changed || next.term != previous.term || (next.blocked == nil) != (previous.blocked == nil) || time.Since(repaired) > repairEvery {
			repaired = time.Now()
			a.repair()
			a.wipes.prune()
			a.drops.prune()
			a.failures.prune()
		}
	}
}

func (a *Allocator) assess(ctx context.Context) *standing {
	term, err := a.lease.term()
	if err != nil {
		return &standing{blocked: err}
	}
	if a.imports.trouble() != nil || a.store.Health.Obstacle() != source.Clear { // the source has said why
		return &standing{term, errNotReady}
	}
	if err = a.mode.blocked(ctx, term != nil); err != nil && !errors.Is(err, errNotReady) {
		err = explain(err)
	}
	return &standing{term, err}
}

// repair restores the invariant: each import that should have addresses has them, each address in use is locked
// for a service that uses it, and nothing else is kept beyond its quarantine. Reconciling one service does so for that
// service from any starting point, so a repair is to reconcile every service that either side knows of.
func (a *Allocator) repair() {
	a.enqueue(a.imports.keys()...)
	a.enqueue(a.mode.owners()...)
}

func (a *Allocator) enqueue(keys ...model.Key) {
	for _, key := range keys {
		a.queue.Add(key)
	}
}

func (a *Allocator) work(ctx context.Context) {
	for {
		key, done := a.queue.Get()
		if done || ctx.Err() != nil {
			return
		}
		if err := a.process(ctx, key); err != nil {
			a.queue.AddRateLimited(key)
		} else {
			a.queue.Forget(key)
		}
		a.queue.Done(key)
	}
}

// process returns an error if the service is to be tried again.
func (a *Allocator) process(ctx context.Context, key model.Key) error {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	standing, tenant := a.standing.Load(), a.imports.cached(key)
	if standing.blocked != nil {
		// Without the Lease only a refused Lease is worth an Event: the leader tells of the rest.
		if _, denied := errors.AsType[leaseDenied](standing.blocked); tenant.waiting() && (standing.term != nil || denied) {
			a.reporter.report(ctx, tenant, standing.blocked)
		}
		return nil
	}
	if standing.term == nil {
		return nil
	}
	if pause := a.failures.pause(key, ""); pause > 0 {
		a.queue.AddAfter(key, pause)
		return nil
	}
	defer context.AfterFunc(standing.term, cancel)()

	err := a.reconcile(ctx, key)
	switch {
	case err == nil:
		a.reporter.forget(key)
	case kube.Outdated(err) || errors.Is(err, errOutdated):
		outcomes.WithLabelValues(outcomeConflict).Inc()
	case standing.term.Err() == nil && !errors.Is(ctx.Err(), context.Canceled):
		if hasAPIError(err) {
			a.failures.note(key, "")
		}
		a.reporter.report(context.WithoutCancel(ctx), tenant.or(key), explain(err)) // the pass's time may be up
	}
	if isLasting(err) {
		return nil
	}
	return err
}

func (a *Allocator) reconcile(ctx context.Context, key model.Key) (err error) {
	defer func() {
		if cause := recover(); cause != nil { // one bad import must not take cluster DNS down
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	return a.mode.reconcile(ctx, key)
}
