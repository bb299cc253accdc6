package reconcile

import (
	"container/list"
	"slices"
	"sync"

	"github.com/clusterset/clusterset/internal/model"
)

// Priority says which of the waiting keys are synced first.
type Priority int

// The priorities, from the lowest.
const (
	Routine  Priority = iota // an addition, a retry or a repair
	Removal                  // some endpoint may have been withdrawn
	Failover                 // a member's state has changed
)

// fairEvery gives one turn in so many to the lowest priority that waits, so that no churn can starve it.
const fairEvery = 20

// byPriority is a workqueue.Queue with a line for each priority. A key keeps its priority until it is reset.
type byPriority struct {
	lines  [Failover + 1]list.List
	places map[model.Key]place
	turns  int

	mu     sync.Mutex // the workqueue's own lock guards the rest
	raised map[model.Key]Priority
}

type place struct {
	line    *list.List
	element *list.Element
}

func newByPriority() *byPriority {
	return &byPriority{places: map[model.Key]place{}, raised: map[model.Key]Priority{}}
}

// raise takes effect when the key is next added.
func (b *byPriority) raise(key model.Key, priority Priority) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if priority > b.raised[key] {
		b.raised[key] = priority
	}
}

func (b *byPriority) reset(key model.Key) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.raised, key)
}

func (b *byPriority) of(key model.Key) Priority {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.raised[key]
}

func (b *byPriority) Len() int { return len(b.places) }

func (b *byPriority) Push(key model.Key) {
	line := &b.lines[b.of(key)]
	b.places[key] = place{line, line.PushBack(key)}
}

// Touch is called for a key that is added while it waits.
func (b *byPriority) Touch(key model.Key) {
	at := b.places[key]
	if at.line != &b.lines[b.of(key)] {
		at.line.Remove(at.element)
		b.Push(key)
	}
}

func (b *byPriority) Pop() model.Key {
	b.turns++
	order := []Priority{Failover, Removal, Routine}
	if b.turns%fairEvery == 0 {
		slices.Reverse(order)
	}
	first := slices.IndexFunc(order, func(priority Priority) bool { return b.lines[priority].Len() > 0 })
	line := &b.lines[order[first]]
	key, _ := line.Remove(line.Front()).(model.Key)
	delete(b.places, key)
	return key
}
