package reconcile

import (
	"time"

	"github.com/clusterset/clusterset/internal/model"
)

const (
	// A key whose input changed again during churnAfter syncs in a row then gathers its changes for churnPause at a time.
	churnAfter = 2
	churnPause = 100 * time.Millisecond
)

// churn is the state of a key whose input changed again during its last sync.
type churn struct {
	// times counts such syncs in a row, and at is when the last of them ended.
	times int
	at    time.Time
}

// NewBatchingQueue returns a queue that gathers the changes of a key whose input changes faster than it is synced.
// Any other key never waits. It suits a controller whose own writes are not among its inputs.
func NewBatchingQueue() *Queue {
	q := NewQueue()
	q.batching = true
	return q
}

// noteSync counts the sync that has just ended, if the key's input changed during it.
func (q *Queue) noteSync(key model.Key) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.batching && q.changed[key] {
		q.churning[key] = churn{q.churning[key].times + 1, time.Now()}
	} else {
		delete(q.churning, key)
	}
}

// postpone reports whether the key is gathering changes, and if so queues it for the end of the pause. The caller holds the mutex.
func (q *Queue) postpone(key model.Key) bool {
	last := q.churning[key]
	left := churnPause - time.Since(last.at)
	if last.times < churnAfter || left <= 0 {
		return false
	}
	q.work.AddAfter(key, left)
	return true
}
