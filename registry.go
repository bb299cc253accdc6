package clusterset

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
)

// stopPatience bounds the wait for jobs to end, which a hung API server or disk could otherwise make endless.
const stopPatience = 3 * time.Second

// jobs holds the process's background work. On a reload the new instance starts before the old one stops,
// so a job that both ask for under one key carries on, with its watches, its snapshot or its Lease.
var jobs = registry{running: map[string]*job{}}

// root is every job's context. It keeps client-go from the global logger, which the kubernetes plugin
// replaces at each reload. The jobs report their own failures.
var root = logr.NewContext(context.Background(), logr.Discard())

type registry struct {
	mu      sync.Mutex
	running map[string]*job
}

type job struct {
	value   any // what start returned, for those who share it
	holders map[*instance]bool
	cancel  context.CancelFunc
	done    chan struct{}
}

// share returns the value of the job with that key, and keeps the job running for as long as holder is.
// If there is no such job, start makes the value and returns the work to run with it.
func share[T any](holder *instance, key string, start func() (T, func(context.Context), error)) (T, error) {
	jobs.mu.Lock()
	defer jobs.mu.Unlock()
	if running := jobs.running[key]; running != nil {
		running.holders[holder] = true
		return running.value.(T), nil //nolint:forcetypeassert // a key starts with its kind of job
	}
	value, work, err := start()
	if err != nil {
		return value, err
	}
	ctx, cancel := context.WithCancel(root)
	started := &job{value, map[*instance]bool{holder: true}, cancel, make(chan struct{})}
	jobs.running[key] = started
	go func() {
		defer close(started.done)
		work(ctx)
	}()
	return value, nil
}

// keep is share for work that has no value and cannot fail to start.
func keep(holder *instance, key string, work func(context.Context)) {
	_, _ = share(holder, key, func() (struct{}, func(context.Context), error) { return struct{}{}, work, nil })
}

// release ends the holds of the instances that are gone, and stops the jobs that nobody holds then.
func (r *registry) release(gone func(*instance) bool) {
	r.mu.Lock()
	var stopping []*job
	for _, key := range slices.Collect(maps.Keys(r.running)) {
		job := r.running[key]
		if maps.DeleteFunc(job.holders, func(holder *instance, _ bool) bool { return gone(holder) }); len(job.holders) == 0 {
			job.cancel()
			stopping = append(stopping, job)
			delete(r.running, key)
		}
	}
	r.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), stopPatience)
	defer cancel()
	for _, job := range stopping {
		select {
		case <-job.done:
		case <-ctx.Done():
		}
	}
}
