// Package run has the small things that background jobs share.
package run

import (
	"context"
	"sync"
	"time"
)

// Together runs the jobs side by side and returns when all have.
func Together(ctx context.Context, jobs ...func(context.Context)) {
	var running sync.WaitGroup
	for _, job := range jobs {
		running.Go(func() { job(ctx) })
	}
	running.Wait()
}

// Sleep waits for the duration. It reports false if ctx has ended.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}

// Turn lets one job at a time do something. Unlike a mutex, it can be given up on.
type Turn chan struct{}

// NewTurn returns a free turn.
func NewTurn() Turn { return make(Turn, 1) }

// Do waits for the turn and runs the job in it, unless ctx ends first.
func (t Turn) Do(ctx context.Context, job func(context.Context)) {
	select {
	case t <- struct{}{}:
		defer func() { <-t }()
		job(ctx)
	case <-ctx.Done():
	}
}

// Try runs the job if the turn is free, and reports whether it was.
func (t Turn) Try(job func()) bool {
	select {
	case t <- struct{}{}:
		defer func() { <-t }()
		job()
		return true
	default:
		return false
	}
}
