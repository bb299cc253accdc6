// Package allocator decides which service holds which clusterset IP. Each way of giving one is a sub-package.
//
// Every replica runs it and watches the ledger; the one with the Lease writes. The Lease only saves wasted work:
// each write has a precondition on what its writer read, so any number of leaders, paused for any time, stay safe.
package allocator

import (
	"context"
	"time"

	"github.com/clusterset/clusterset/allocator/derived"
	"github.com/clusterset/clusterset/allocator/hubpool"
	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/allocator/internal/changeover"
	"github.com/clusterset/clusterset/allocator/internal/claim"
	"github.com/clusterset/clusterset/allocator/internal/mode"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/allocator/localpool"
	"github.com/clusterset/clusterset/allocator/standalone"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/model/pool"
	"github.com/clusterset/clusterset/internal/source"
)

// Options are the Corefile's settings for allocation.
type Options struct {
	// Pool is empty for `allocate service`.
	Pool       pool.Pool
	OptIn      bool
	Route      bool
	Quarantine time.Duration
	ClusterID  string
	Filter     source.Filter
	TTL        time.Duration // TTL is how long clients may cache an address.
}

// Waiting reports whether an allocator with these options owes the service an address.
func (o Options) Waiting(service model.Service) bool { return assignee.Of(service, o.OptIn).Waiting() }

// Assigns reports whether an allocator with these options looks after the service's addresses.
func (o Options) Assigns(service model.Service) bool {
	imp := assignee.Of(service, o.OptIn)
	return imp != nil && imp.Policy == assignee.Assign
}

// Allocator gives addresses to the imports of one cluster.
type Allocator struct {
	Options
	store        *source.Store
	cluster, hub *kube.Client
	lease        *Lease
	log          logs.Logger
}

// New returns an allocator for the store's imports. hub is nil unless the ledger is on a hub.
func New(options Options, store *source.Store, cluster, hub *kube.Client, lease *Lease, log logs.Logger) *Allocator {
	return &Allocator{Options: options, store: store, cluster: cluster, hub: hub, lease: lease, log: log}
}

// Run works until ctx ends.
func (a *Allocator) Run(ctx context.Context) {
	events := reconcile.NewEvents(a.cluster.CoreV1(), a.lease.Identity(), a.log)
	controller := newController(a.Options, a.store, assignee.ImportClient{Cluster: a.cluster}, events, a.log)
	current := a.newMode(controller.Env)
	controller.mode = current
	sweeper := changeover.Sweeper{Mode: current, Cluster: a.cluster, Derives: a.Route || len(a.Pool) == 0}
	jobs := []func(context.Context){
		events.Run,
		func(ctx context.Context) { controller.run(ctx, a.lease) },
		func(ctx context.Context) { sweeper.Run(ctx, a.lease) },
	}
	if a.Route {
		router := controller.newRouter(events)
		router.mode = derived.NewRouter(router.Env, a.cluster)
		jobs = append(jobs, router.mode.Run, reconcile.NewLoop(router.queue, readOnlyLeadership{a.lease}, router).Run)
	}
	run.Together(ctx, jobs...)
}

func (a *Allocator) newMode(env mode.Env) *changeover.Mode {
	switch {
	case len(a.Pool) == 0:
		return changeover.Wrap(env, model.ModeService, derived.New(env, a.cluster))
	case a.hub != nil:
		env.Imports.Mode = model.ModeHub
		return changeover.Wrap(env, model.ModeHub, hubpool.New(env, a.cluster, a.hub, a.lease))
	}
	env.Imports.Mode = model.ModePool
	return changeover.Wrap(env, model.ModePool, localpool.New(env, claim.Client{Cluster: a.cluster, Ledger: a.cluster}))
}

// Lease elects the replica that writes. It is apart from the Allocator so that leadership can outlive a change of settings.
type Lease = reconcile.Elector

// NewLease returns a candidate for the Lease in the client's namespace.
func NewLease(cluster *kube.Client, log logs.Logger) (lease *Lease) {
	outcome.Expose()
	key := model.Key{Namespace: cluster.Namespace, Name: marks.Lease}
	lease = reconcile.NewElector(cluster.CoordinationV1(), key, func(leading bool) {
		if leading {
			log.Infof("This replica, %s, now assigns addresses", lease.Identity())
			outcome.Leader.Inc()
		} else {
			log.Infof("This replica no longer assigns addresses")
			outcome.Leader.Dec()
		}
	})
	return lease
}

// Standalone gives addresses to imports that were read from manifests.
type Standalone struct {
	Options
	allocator *standalone.Allocator
}

// NewStandalone returns an allocator for the store's imports, which have their addresses when it returns.
// If an earlier Corefile's allocator still has the file, new imports wait until this one runs.
func NewStandalone(options Options, store *source.Store, file *ledger.File, log logs.Logger) *Standalone {
	outcome.Expose()
	return &Standalone{options, standalone.New(options.env(store, nil, log), file)}
}

// Run works until ctx ends.
func (s *Standalone) Run(ctx context.Context) { s.allocator.Run(ctx) }

func (o Options) env(store *source.Store, events *reconcile.Events, log logs.Logger) mode.Env {
	return mode.Env{
		Pool:       o.Pool,
		OptIn:      o.OptIn,
		Quarantine: o.Quarantine,
		ClusterID:  o.ClusterID,
		Filter:     o.Filter,
		TTL:        o.TTL,
		Source:     store,
		Reporter:   reconcile.NewReporter(events, log, outcome.CountFailure),
		Log:        log,
	}
}
