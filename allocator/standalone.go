package allocator

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/ledger"
	"github.com/clusterset/clusterset/internal/logs"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/source"
)

// Standalone gives addresses to imports that were read from manifests. Nothing is written back to them,
// so the ledger alone says what was assigned. With one writer, each pass simply works the whole ledger out again.
type Standalone struct {
	Options
	store    *source.Store
	file     *ledger.File
	reporter *reporter
	trouble  func(error)
	services map[model.Key]model.Service
}

// NewStandalone returns an allocator for the store's imports, which have their addresses when it returns.
// If an earlier Corefile's allocator still has the file, new imports wait until this one runs.
func NewStandalone(options Options, store *source.Store, file *ledger.File, log logs.Logger) *Standalone {
	s := &Standalone{
		Options: options, store: store, file: file, reporter: newReporter(nil, log),
		trouble: log.Trouble("Cannot write the ledger, so new imports wait for their addresses"), services: map[model.Key]model.Service{},
	}
	exposeOutcomes()
	primed := file.Writer.Try(func() {
		subscription := store.Subscribe(s.Filter, model.Live)
		defer subscription.Close()
		changes, _ := subscription.Poll()
		s.pass(context.Background(), changes)
	})
	if !primed {
		s.publish()
	}
	return s
}

// Run works until ctx ends.
func (s *Standalone) Run(ctx context.Context) { s.file.Writer.Do(ctx, s.follow) }

func (s *Standalone) follow(ctx context.Context) {
	subscription := s.store.Subscribe(s.Filter, model.Live)
	defer subscription.Close()
	clear(s.services) // the first batch has them all
	poolMeter{s.Pool}.size(1)
	defer poolMeter{s.Pool}.size(-1)
	for changes, _ := subscription.Poll(); ctx.Err() == nil; {
		waitCtx, cancel := context.WithTimeout(ctx, s.pass(ctx, changes))
		s.meter(1)
		changes, _ = subscription.Next(waitCtx)
		s.meter(-1)
		cancel()
	}
}

// pass returns how long it is until the next is due, if nothing changes.
func (s *Standalone) pass(ctx context.Context, changes source.Changes) (wait time.Duration) {
	maps.Copy(s.services, changes.Services)
	maps.DeleteFunc(s.services, func(_ model.Key, service model.Service) bool { return service.Import == nil })
	draft := newDraft(s)
	keys := slices.SortedFunc(maps.Keys(s.services), model.Key.Compare)
	for _, key := range keys {
		draft.adopt(key)
	}
	for _, key := range keys {
		draft.keep(key)
	}
	wait = draft.release()
	for _, key := range keys {
		t := tenantOf(s.services[key], s.OptIn)
		if err := errors.Join(draft.assign(t), draft.sharing(t)); err != nil {
			s.reporter.report(ctx, t, err)
		} else {
			s.reporter.forget(key)
		}
	}

	err := s.file.Store(draft.claims)
	if s.trouble(err); err != nil {
		wait = retryEvery
	} else {
		for _, outcome := range draft.outcomes {
			if outcomes.WithLabelValues(outcome).Inc(); outcome == outcomeAssigned && !changes.Since.IsZero() {
				assignSeconds.Observe(time.Since(changes.Since).Seconds())
			}
		}
	}
	s.publish()
	return wait
}

// publish lets DNS answer with what is stored.
func (s *Standalone) publish() {
	if s.file.Claims() == nil { // a reload has moved the ledger to where it cannot be written yet
		return
	}
	var claims []*ledger.Claim
	for _, claim := range s.file.Claims() {
		claims = append(claims, &claim)
	}
	s.store.ReplaceClaims(ledger.HeldAddrs(claims))
}

func (s *Standalone) meter(sign float64) {
	for _, claim := range s.file.Claims() {
		poolMeter{s.Pool}.claim(&claim, sign)
	}
}
