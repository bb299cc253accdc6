package run

import "context"

// Signal wakes a waiting job. However often it is raised while the job is busy, the job wakes only once.
type Signal chan struct{}

// NewSignal returns a signal that has not been raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise wakes the job. It never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Await waits until the signal is raised. It reports false if ctx has ended.
func (s Signal) Await(ctx context.Context) bool {
	select {
	case <-ctx.Done():
	case <-s:
	}
	return ctx.Err() == nil
}
