package reconcile

import (
	"container/list"
	"slices"
	"sync"

	"github.com/clusterset/clusterset/internal/model"
)

// Priority says which of the waiting keys are synced first.
type Priority int

// These are the priorities, from the lowest.
const (
	// Routine is for an addition, a retry or a repair.
	Routine Priority = iota
	// Removal is for a change that may have withdrawn an endpoint.
	Removal
	// Failover is for a change in a member's state.
	Failover
)

// fairEvery gives one turn in this many to the lowest priority that has keys waiting, so that churn cannot starve it.
const fairEvery = 20

// byPriority is a workqueue.Queue with a line for each priority. A key keeps its priority until it is reset.
type byPriority struct {
	lines  [Failover + 1]list.List
	places map[model.Key]place
	turns  int

	// The mutex guards raised. The work queue's own lock guards the fields above.
	mu     sync.Mutex
	raised map[model.Key]Priority
}

type place struct {
	line    *list.List
	element *list.Element
}

func newByPriority() *byPriority {
	return &byPriority{places: map[model.Key]place{}, raised: map[model.Key]Priority{}}
}

// raise increases a key's priority, which takes effect when the key is next added.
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
