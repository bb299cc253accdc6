// Package claim keeps a pool's claims in step with their assignees, which are imports or a hub's records.
// Three rules make that safe without relying on a leader:
//
//  1. An address is published only by a write with a precondition on the assignee's resourceVersion,
//     and only after that version has been recorded in the address's claim.
//  2. A claim is given up only on a live read of the assignee that was made after the claim was read, never while
//     the assignee is at the recorded version, and by a write with a precondition on the claim's own version.
//  3. A leader that creates a claim waits until its watch shows it, and yields to any better claim of the same service.
//
// By 1 and 2, a claim outlives every write that could publish its address. By 3, racing leaders choose the same address.
package claim

import (
	"context"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/allocator/internal/mode"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// maxSteps is more writes than a service needs to come to rest from any state.
const maxSteps = 12

// Config is what differs between a cluster's own ledger and a hub's.
type Config struct {
	API        API
	Assignees  assignee.Store
	Quarantine func() time.Duration
	// CheckNew, if set, returns a problem while no free address may be taken.
	CheckNew func() error
	// OnChange, if set, is called after each change to a claim.
	OnChange func(old, next *ledger.Claim)
	// OnSynced, if set, is called when the claims have first been listed.
	OnSynced func()
}

// Reconciler creates, publishes and releases the claims of one service at a time.
type Reconciler struct {
	Ledger *Ledger
	Finder *Finder

	env       mode.Env
	config    Config
	assignees assignee.Store
}

// NewReconciler returns a reconciler whose caches are empty until it is run.
func NewReconciler(env mode.Env, config Config) *Reconciler {
	r := &Reconciler{Finder: NewFinder(env.Pool), env: env, config: config, assignees: config.Assignees}
	r.Ledger = &Ledger{cache: kube.NewCache(r.claimChanged, byService), api: config.API}
	return r
}

func (r *Reconciler) claimChanged(old, next *ledger.Claim) {
	outcome.MeterClaim(r.env.Pool, old, -1)
	outcome.MeterClaim(r.env.Pool, next, 1)
	for _, claim := range kube.Present(old, next) {
		r.env.Schedule.Add(r.assignees.UsersOf(claim.Addr)...)
		if !claim.Foreign {
			r.env.Schedule.Add(claim.Owner)
		}
	}
	if r.config.OnChange != nil {
		r.config.OnChange(old, next)
	}
}

// Run watches the claims and the Service ranges until ctx ends.
func (r *Reconciler) Run(ctx context.Context) {
	outcome.MeterPool(r.env.Pool, 1)
	defer r.unmeter()
	reportClaims := r.Ledger.cache.Report
	if r.config.OnSynced != nil {
		reportClaims = mode.AfterFirstSync(reportClaims, r.config.OnSynced)
	}
	run.Together(ctx,
		r.config.API.Claims(r.env.Pool).Into(r.Ledger.cache, reportClaims),
		r.config.API.ServiceRanges().Into(r.Finder.serviceRanges, r.reportServiceRanges()),
	)
}

func (r *Reconciler) unmeter() {
	outcome.MeterPool(r.env.Pool, -1)
	for _, claim := range r.Ledger.All() {
		outcome.MeterClaim(r.env.Pool, claim, -1)
	}
}

// reportServiceRanges lets assignment go on unchecked where the ranges cannot be read.
func (r *Reconciler) reportServiceRanges() func(error) {
	trouble := r.env.Log.Trouble("Cannot check the pool against the cluster's Service ranges, which needs list and watch on servicecidrs")
	return func(err error) {
		if kube.Denied(err) || kube.NotServed(err) {
			trouble(err)
			err = nil
		}
		r.Finder.serviceRanges.Report(err)
	}
}

// LedgerErr says why the claims are not current, or is nil.
func (r *Reconciler) LedgerErr() error {
	err := r.Ledger.cache.Err()
	if apierrors.IsNotFound(err) {
		return reconcile.Problemf(outcome.ReasonNoLedger, "the API server has no networking.k8s.io/v1 IPAddress, "+
			"which `allocate CIDR` needs: use Kubernetes 1.33 or later, or `allocate service`")
	}
	return err
}

// ServiceRangesErr says why the Service ranges are not current, or is nil.
func (r *Reconciler) ServiceRangesErr() error { return r.Finder.serviceRanges.Err() }

// Sync makes one write at a time, planning each from the caches, until none is needed.
func (r *Reconciler) Sync(ctx context.Context, key model.Key) error {
	for range maxSteps {
		claims := r.Ledger.OwnedBy(key)
		next, problems := r.plan(r.assignees.Cached(key).OrGone(key), claims)
		if next.needsLiveRead {
			live, err := r.assignees.Live(ctx, key)
			if err != nil {
				return err
			}
			next, problems = r.plan(live.OrGone(key), claims)
		}
		if next.write == nil {
			return problems
		}
		if err := next.write(ctx); err != nil {
			return err
		}
	}
	return kube.ErrOutdated
}
