package run

import "context"

// Turn lets one job run at a time. Unlike with a mutex, a job stops waiting when its context ends.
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
