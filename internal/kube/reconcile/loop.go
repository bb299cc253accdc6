// Package reconcile has what every controller needs around its own logic: the work queue, the retry policy, leader election, the leader's
// saved state, Events, and the one writer of slices. controller-runtime cannot run inside CoreDNS, so it is not used. One key is never
// synced by two workers at once, and only a leader syncs. Leadership only saves work: a paused leader may still write, so every write
// needs a resourceVersion precondition. All keys are synced again after each change of leader.
package reconcile

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
)

const (
	workers = 12
	// checkEvery is how often the loop looks for a change of leader, or of what blocks all work. A leader that is free to work looks only
	// every restEvery, or when it has a key to sync.
	checkEvery  = 100 * time.Millisecond
	restEvery   = time.Second
	repairEvery = 5 * time.Minute
	syncTimeout = 10 * time.Second
)

// Reconciler is a controller's own logic.
type Reconciler interface {
	// Blocked says what stops all work, if anything does. It only looks at caches.
	Blocked() error
	// Keys lists everything that a repair must sync.
	Keys() []model.Key
	// Sync brings one key into line, from any starting point.
	Sync(ctx context.Context, key model.Key) error
	// Synced is told how each sync ended, unless the loss of the Lease cut it off.
	Synced(key model.Key, err error)
	// Stalled is told of a key that waits because all work is blocked. Only the leader is told, or every replica if none can lead.
	Stalled(key model.Key, blocked error)
	// BlockedChanged is told when a new Problem comes to block all work.
	BlockedChanged(blocked error)
}

// Leadership is an Elector, as seen from the work that it guards.
type Leadership interface {
	// Term returns a context that ends with the leadership, or nil. An error says what keeps every replica from leading.
	Term() (context.Context, error)
	// SetBlocked says whether this replica is unable to work.
	SetBlocked(blocked bool)
}

// Loop syncs the keys of a Queue while this replica leads and nothing blocks it.
type Loop struct {
	queue      *Queue
	leadership Leadership
	reconciler Reconciler

	mu       sync.Mutex
	status   status
	checked  time.Time
	repaired time.Time
}

// status says whether this replica may work.
type status struct {
	// term is nil unless this replica leads.
	term    context.Context
	blocked error
	// noLeader is true if what blocks the work is that no replica can take the Lease.
	noLeader bool
}

// NewLoop returns a loop that does nothing until it is run.
func NewLoop(queue *Queue, leadership Leadership, reconciler Reconciler) *Loop {
	return &Loop{queue: queue, leadership: leadership, reconciler: reconciler, status: status{blocked: kube.ErrNotSynced}}
}

// Run works until ctx ends, and then shuts the queue down.
func (l *Loop) Run(ctx context.Context) {
	jobs := []func(context.Context){l.supervise, l.queue.run}
	for range workers {
		jobs = append(jobs, l.work)
	}
	run.Together(ctx, jobs...)
}

func (l *Loop) supervise(ctx context.Context) {
	for pause := checkEvery; run.Sleep(ctx, pause); {
		now := l.check(ctx)
		pause = checkEvery
		if now.term != nil && now.blocked == nil {
			pause = restEvery
		}
	}
}

// check returns a status that is at most checkEvery old. It starts a repair whenever that changes, and now and then besides.
func (l *Loop) check(ctx context.Context) status {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.checked) < checkEvery {
		return l.status
	}
	l.checked = time.Now()
	previous, next := l.status, l.assess()
	// A request that the shutdown has cut off is no problem to report.
	if ctx.Err() != nil {
		return previous
	}
	l.status = next
	newReason := ReasonOf(next.blocked) != ReasonOf(previous.blocked)
	if newReason && ReasonOf(next.blocked) != "" {
		l.reconciler.BlockedChanged(next.blocked)
	}
	changed := newReason || next.term != previous.term || (next.blocked == nil) != (previous.blocked == nil)
	if changed || time.Since(l.repaired) > repairEvery {
		l.repaired = time.Now()
		l.queue.Add(l.reconciler.Keys()...)
	}
	return next
}

func (l *Loop) assess() status {
	blocked := l.reconciler.Blocked()
	l.leadership.SetBlocked(blocked != nil)
	term, err := l.leadership.Term()
	if err != nil {
		return status{blocked: err, noLeader: true}
	}
	return status{term: term, blocked: blocked}
}

func (l *Loop) work(ctx context.Context) {
	for ctx.Err() == nil {
		key, open := l.queue.next()
		if !open {
			return
		}
		l.process(ctx, key)
		l.queue.work.Done(key)
	}
}

// process drops a key that cannot be worked on now. The next change of status brings it back.
func (l *Loop) process(ctx context.Context, key model.Key) {
	status := l.check(ctx)
	switch {
	case status.blocked == nil && status.term != nil:
		l.sync(ctx, status.term, key)
	case status.blocked != nil && (status.term != nil || status.noLeader):
		l.queue.forget(key)
		l.reconciler.Stalled(key, status.blocked)
	default:
		l.queue.forget(key)
	}
}

func (l *Loop) sync(ctx, term context.Context, key model.Key) {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	stopWatchingTerm := context.AfterFunc(term, cancel)
	defer stopWatchingTerm()

	err := run.Catch(func() error { return l.reconciler.Sync(ctx, key) })
	l.queue.noteSync(key)
	if term.Err() != nil || errors.Is(ctx.Err(), context.Canceled) {
		l.queue.forget(key)
		return
	}
	if errors.Is(err, ErrMore) {
		l.queue.AddChanged(key, Routine)
		return
	}
	l.reconciler.Synced(key, err)
	l.queue.settle(key, err)
}
