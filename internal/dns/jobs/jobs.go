// Package jobs lets background work outlive a reload.
// CoreDNS starts the new Corefile before it stops the old one, so a job that both hold under one key carries on, with its watches, its
// snapshot or its Lease. A job runs until its last holder releases it, and is started again if it panics.
package jobs

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/run"

	"github.com/go-logr/logr"
)

// stopPatience bounds the wait for jobs to end, which a hung API server or disk could otherwise make endless.
const stopPatience = 3 * time.Second

// mu guards every registry and holder. Jobs are taken and released only at a start, a reload or a stop.
var mu sync.Mutex

// Job is a value that its holders share, and the work that goes with it.
type Job[V any] struct {
	Value V
	// Run is the job's work, and may be nil. It is started again if it panics.
	Run func(context.Context)
	// Close may be nil. It is called after this job, and all the others that are released with it, have stopped.
	Close func()
}

// Registry is the running jobs of one kind. The zero Registry is empty.
type Registry[K comparable, V any] struct {
	running map[K]*entry[V]
}

type entry[V any] struct {
	value V
	*process
}

// process is the part of a job that does not depend on its kind.
type process struct {
	holders    int
	cancel     context.CancelFunc
	done       chan struct{}
	close      func()
	unregister func()
}

// Holder keeps jobs running until it is released.
type Holder struct {
	Log  logs.Logger
	held []*process
}

// Hold returns the value of the job with that key. If there is no such job, create makes one, and it starts.
func (r *Registry[K, V]) Hold(holder *Holder, key K, create func() Job[V]) V {
	value, _ := r.TryHold(holder, key, func() (Job[V], error) { return create(), nil })
	return value
}

// TryHold is Hold for a job that may fail to start.
func (r *Registry[K, V]) TryHold(holder *Holder, key K, create func() (Job[V], error)) (V, error) {
	mu.Lock()
	defer mu.Unlock()
	if r.running[key] == nil {
		job, err := create()
		if err != nil {
			return job.Value, err
		}
		if r.running == nil {
			r.running = map[K]*entry[V]{}
		}
		started := start(job.Run, holder.Log)
		started.close = job.Close
		started.unregister = func() { delete(r.running, key) }
		r.running[key] = &entry[V]{job.Value, started}
	}
	running := r.running[key]
	running.holders++
	holder.held = append(holder.held, running.process)
	return running.value, nil
}

func start(work func(context.Context), log logs.Logger) *process {
	// A logger in the context keeps client-go from using the global one, which the kubernetes plugin replaces at each reload.
	// It discards, because jobs report their own failures.
	ctx := logr.NewContext(context.Background(), logr.Discard())
	ctx, cancel := context.WithCancel(ctx)
	p := &process{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		if work != nil {
			run.Restarting(ctx, work, func(err error) { log.Warningf("Restarting a background job: %v", err) })
		}
	}()
	return p
}

// Release lets go of the holder's jobs, and stops those that nobody else holds. It is safe to repeat.
func (h *Holder) Release() {
	stopping := h.drop()
	patience, cancel := context.WithTimeout(context.Background(), stopPatience)
	defer cancel()
	for _, p := range stopping {
		select {
		case <-p.done:
		case <-patience.Done():
		}
	}
	for _, p := range slices.Backward(stopping) {
		if p.close != nil {
			p.close()
		}
	}
}

func (h *Holder) drop() (stopping []*process) {
	mu.Lock()
	defer mu.Unlock()
	for _, p := range h.held {
		p.holders--
		if p.holders == 0 {
			p.cancel()
			p.unregister()
			stopping = append(stopping, p)
		}
	}
	h.held = nil
	return stopping
}
