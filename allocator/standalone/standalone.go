// Package standalone is `allocate CIDR...` for imports that were read from manifests. Nothing is written back to them,
// so the ledger file alone says what was assigned. With one writer, each pass simply works the whole ledger out again.
// DNS is given an address only after the ledger that has it was stored.
package standalone

import (
	"context"
	"maps"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/mode"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/source"
)

const (
	retryEvery  = 2 * time.Second
	repairEvery = 5 * time.Minute
)

// Allocator keeps the ledger file and the imports in step.
type Allocator struct {
	env      mode.Env
	file     *ledger.File
	trouble  func(error)
	services map[model.Key]model.Service
}

// New makes a first pass at once, unless another allocator still has the file.
func New(env mode.Env, file *ledger.File) *Allocator {
	a := &Allocator{
		env:      env,
		file:     file,
		trouble:  env.Log.Trouble("Cannot write the ledger, so new imports wait for their addresses"),
		services: map[model.Key]model.Service{},
	}
	hadTurn := file.Writer.Try(func() {
		subscription := env.Source.Subscribe(env.Filter, model.Live)
		defer subscription.Close()
		changes, _ := subscription.Poll()
		a.pass(changes)
	})
	if !hadTurn {
		a.publish()
	}
	return a
}

// Run works until ctx ends.
func (a *Allocator) Run(ctx context.Context) { a.file.Writer.Do(ctx, a.follow) }

func (a *Allocator) follow(ctx context.Context) {
	subscription := a.env.Source.Subscribe(a.env.Filter, model.Live)
	defer subscription.Close()
	outcome.MeterPool(a.env.Pool, 1)
	defer outcome.MeterPool(a.env.Pool, -1)

	// A subscription's first batch has every service.
	clear(a.services)
	changes, _ := subscription.Poll()
	for ctx.Err() == nil {
		nextDue := a.pass(changes)
		changes = a.await(ctx, subscription, nextDue)
	}
}

// await returns the next changes, or none if the time is up first.
func (a *Allocator) await(ctx context.Context, subscription *source.Subscription, timeout time.Duration) source.Changes {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	a.meter(1)
	defer a.meter(-1)
	changes, _ := subscription.Next(ctx)
	return changes
}

// pass works the ledger out and stores it. It returns the time until the next pass is due, if nothing changes.
func (a *Allocator) pass(changes source.Changes) (nextDue time.Duration) {
	maps.Copy(a.services, changes.Services)
	maps.DeleteFunc(a.services, func(_ model.Key, service model.Service) bool { return service.Import == nil })
	plan := newPlan(a.env, a.services, a.file.Claims())
	nextDue = plan.workOut()

	err := a.file.Store(plan.claims)
	a.trouble(err)
	a.publish()
	if err != nil {
		return retryEvery
	}
	for _, result := range plan.outcomes {
		result.Count()
		if result == outcome.Assigned && !changes.Since.IsZero() {
			outcome.ObserveAssignment(changes.Since)
		}
	}
	return nextDue
}

// publish lets DNS answer with what is stored.
func (a *Allocator) publish() {
	// A reload may have moved the ledger to where it cannot be written yet. DNS then keeps the answers that it has.
	if a.file.Claims() == nil {
		return
	}
	var claims []*ledger.Claim
	for _, claim := range a.file.Claims() {
		claims = append(claims, &claim)
	}
	a.env.Source.ReplaceClaims(ledger.HeldAddrs(claims))
}

func (a *Allocator) meter(sign float64) {
	for _, claim := range a.file.Claims() {
		outcome.MeterClaim(a.env.Pool, &claim, sign)
	}
}
