package reconcile

import (
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/model"
)

// Grace is a grace period for each key. A sync waits for it before acting on a state that may soon pass.
type Grace struct {
	period time.Duration
	wake   func(model.Key, time.Duration)

	mu      sync.Mutex
	started map[model.Key]time.Time
}

// NewGrace returns a grace period of the given length. wake is a queue's AddAfter, which has a key synced when its period ends.
func NewGrace(period time.Duration, wake func(model.Key, time.Duration)) *Grace {
	return &Grace{period: period, wake: wake, started: map[model.Key]time.Time{}}
}

// Note says whether the key is in the state that the period is for. The period starts when the key enters that state.
func (g *Grace) Note(key model.Key, inState bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case !inState:
		delete(g.started, key)
	case g.started[key].IsZero():
		g.started[key] = time.Now()
	}
}

// StillWaiting reports whether the key's grace period is running. If it is, it has the key synced when the period ends.
func (g *Grace) StillWaiting(key model.Key) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	left := g.period - time.Since(g.started[key])
	if left > 0 {
		g.wake(key, left)
	}
	return left > 0
}
