package allocator

import (
	"maps"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/model"
)

// backoff spaces out a write that has to be made again and again, because it fails or because someone keeps undoing it.
type backoff struct {
	free           int // repeats before the first pause
	first, longest time.Duration

	mu   sync.Mutex
	rows map[model.Key]row
}

// row is a run of writes for one service.
type row struct {
	subject string // a write about something else starts a new row
	count   int
	next    time.Time // of the earliest next write
}

// rowMemory is how long after its pause a row ends.
const rowMemory = time.Minute

const (
	firstWarPause   = 5 * time.Second
	longestWarPause = 5 * time.Minute
)

// newWarBackoff keeps the allocator out of a write war.
func newWarBackoff() *backoff {
	return &backoff{free: 3, first: firstWarPause, longest: longestWarPause, rows: map[model.Key]row{}}
}

// newFailureBackoff holds even when a failed pass's own writes bring the service straight back to the queue.
func newFailureBackoff() *backoff {
	return &backoff{free: 2, first: 50 * time.Millisecond, longest: retryEvery, rows: map[model.Key]row{}}
}

// note counts a write.
func (b *backoff) note(key model.Key, subject string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := b.rows[key]
	if r.subject != subject || time.Since(r.next) > rowMemory {
		r = row{subject: subject}
	}
	r.count++
	r.next = time.Now()
	if excess := r.count - b.free; excess >= 0 {
		r.next = r.next.Add(min(b.first<<min(excess, 10), b.longest))
	}
	b.rows[key] = r
}

// pause returns how long the next write must wait.
func (b *backoff) pause(key model.Key, subject string) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r := b.rows[key]; r.subject == subject {
		return max(0, time.Until(r.next))
	}
	return 0
}

// prune forgets the rows that have ended.
func (b *backoff) prune() {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.rows, func(_ model.Key, r row) bool { return time.Since(r.next) > rowMemory })
}
