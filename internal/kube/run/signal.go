package run

import "context"

// Signal wakes a job that has nothing to do until then. However often it is raised meanwhile, the job wakes once.
type Signal chan struct{}

// NewSignal returns one that has not been raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never waits.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Await returns once it has been raised. It reports false if ctx has ended.
func (s Signal) Await(ctx context.Context) bool {
	select {
	case <-ctx.Done():
	case <-s:
	}
	return ctx.Err() == nil
}
