package reconcile

import (
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/model"
)

// Grace is a period that each key gets before a sync acts on some state of it, in case that state passes.
type Grace struct {
	period time.Duration
	wake   func(model.Key, time.Duration)

	mu      sync.Mutex
	started map[model.Key]time.Time
}

// NewGrace takes a queue's AddAfter, by which it has a key synced at the end of its period.
func NewGrace(period time.Duration, wake func(model.Key, time.Duration)) *Grace {
	return &Grace{period: period, wake: wake, started: map[model.Key]time.Time{}}
}

// Note says whether the key is in that state now. Its period starts when it enters the state.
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

// Lasts reports whether the key's period has started and is not over.
func (g *Grace) Lasts(key model.Key) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	left := g.period - time.Since(g.started[key])
	if left > 0 {
		g.wake(key, left)
	}
	return left > 0
}
