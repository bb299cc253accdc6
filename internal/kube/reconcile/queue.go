package reconcile

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/client-go/util/workqueue"
)

// A key's own wait between retries doubles from firstRetry to longestRetry.
const (
	firstRetry   = 10 * time.Millisecond
	longestRetry = 2 * time.Second
)

// Queue holds the keys that need a sync. It has one retry policy:
//
//   - A key that fails backs off by itself, and then waits in the retry group of its cause.
//   - A key whose request failed is synced only in its turn, or when its input changes.
//     Otherwise the writes of a failed sync would bring it straight back.
//   - A lasting Problem is not retried at all.
type Queue struct {
	work     workqueue.TypedDelayingInterface[model.Key]
	order    *byPriority
	backoff  workqueue.TypedRateLimiter[model.Key]
	batching bool

	mu       sync.Mutex
	failures map[model.Key]*failure
	// changed has the keys whose input has changed since their last sync began.
	changed  map[model.Key]bool
	churning map[model.Key]churn
	// groups is keyed by the cause of the failure. It is nil once the queue is shut down.
	groups   map[string]*retryGroup
	retrying sync.WaitGroup
}

// failure is the state of a key whose last sync failed.
type failure struct {
	group *retryGroup
	// waitsForTurn is true if only a change to the key's input may have it synced before its turn.
	waitsForTurn bool
	hasTurn      bool
}

// NewQueue returns an empty queue. A Loop must run it, or its goroutines are never stopped.
func NewQueue() *Queue {
	order := newByPriority()
	ordered := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[model.Key]{Queue: order})
	return &Queue{
		work:     workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[model.Key]{Queue: ordered}),
		order:    order,
		backoff:  workqueue.NewTypedItemExponentialFailureRateLimiter[model.Key](firstRetry, longestRetry),
		failures: map[model.Key]*failure{},
		changed:  map[model.Key]bool{},
		churning: map[model.Key]churn{},
		groups:   map[string]*retryGroup{},
	}
}

// Add asks for a sync of each key. A key whose request has failed still waits for its turn.
func (q *Queue) Add(keys ...model.Key) {
	for _, key := range keys {
		q.work.Add(key)
	}
}

// AddChanged asks for a sync of a key whose input has changed, which is worth a try even if the key is failing.
// The key keeps the priority until a sync has dealt with that change.
func (q *Queue) AddChanged(key model.Key, priority Priority) {
	q.mu.Lock()
	q.changed[key] = true
	q.order.raise(key, priority)
	q.mu.Unlock()
	q.work.Add(key)
}

// AddAfter asks for a sync once the delay is over.
func (q *Queue) AddAfter(key model.Key, delay time.Duration) { q.work.AddAfter(key, delay) }

// run shuts the queue down when ctx ends.
func (q *Queue) run(ctx context.Context) {
	<-ctx.Done()
	q.work.ShutDown()
	q.mu.Lock()
	for _, group := range q.groups {
		group.close()
	}
	q.groups = nil
	q.mu.Unlock()
	q.retrying.Wait()
}

// next waits for a key that may be synced now.
func (q *Queue) next() (key model.Key, open bool) {
	for {
		key, closed := q.work.Get()
		if closed || q.admit(key) {
			return key, !closed
		}
		q.work.Done(key)
	}
}

// admit reports whether a key that has come off the queue may be synced now.
func (q *Queue) admit(key model.Key) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.order.of(key) < Failover && q.postpone(key) {
		return false
	}
	changed := q.changed[key]
	delete(q.changed, key)
	failed := q.failures[key]
	return changed || failed == nil || !failed.waitsForTurn || failed.hasTurn
}

func (q *Queue) forget(key model.Key) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.failures, key)
	q.backoff.Forget(key)
	q.demote(key)
}

// demote resets a key's priority, unless its input has changed again. The caller holds the mutex.
func (q *Queue) demote(key model.Key) {
	if !q.changed[key] {
		q.order.reset(key)
	}
}

// settle decides when a key is synced next, given how its sync ended.
func (q *Queue) settle(key model.Key, result error) {
	var retry error
	for _, err := range Split(result) {
		problem, isProblem := errors.AsType[*Problem](err)
		switch {
		case isProblem && problem.RetryAfter > 0:
			q.AddAfter(key, problem.RetryAfter)
		case isProblem && problem.Lasting:
		case retry == nil || !isProblem:
			retry = err
		}
	}
	if retry == nil {
		q.succeed(key)
	} else {
		q.fail(key, retry)
	}
}

func (q *Queue) succeed(key model.Key) {
	q.mu.Lock()
	failed := q.failures[key]
	retried := failed != nil && failed.hasTurn
	q.mu.Unlock()
	if retried {
		failed.group.reward()
	}
	q.forget(key)
}

func (q *Queue) fail(key model.Key, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.groups == nil {
		return
	}
	// A key that only lost a race keeps its priority, since the winning write queues it again at once.
	if !kube.Outdated(err) {
		q.demote(key)
	}
	cause := causeOf(err)
	if q.groups[cause] == nil {
		created := newRetryGroup()
		q.groups[cause] = created
		q.retrying.Go(func() { created.run(q.giveTurn) })
	}
	requestFailed := ReasonOf(err) == "" && !kube.Outdated(err)
	q.failures[key] = &failure{group: q.groups[cause], waitsForTurn: requestFailed}
	q.groups[cause].waiting.AddAfter(key, q.backoff.When(key))
}

// giveTurn queues a key for its retry. It reports false if the key no longer waits in that group.
func (q *Queue) giveTurn(from *retryGroup, key model.Key) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	failed := q.failures[key]
	if failed == nil || failed.group != from {
		return false
	}
	failed.hasTurn = true
	q.work.Add(key)
	return true
}
