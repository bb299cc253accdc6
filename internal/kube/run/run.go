// Package run starts, stops and wakes background jobs.
// It passes a job's panic to the caller or reports it, so that a bug in one job does not end the process that serves the cluster's DNS.
package run

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"
)

// Together runs the jobs concurrently, and returns when all of them have returned.
// If one panics, it stops the others and panics in its caller's goroutine, where the panic can be caught.
func Together(ctx context.Context, jobs ...func(context.Context)) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	panics := make(chan *Panic, len(jobs))
	var running sync.WaitGroup
	for _, job := range jobs {
		running.Go(func() {
			caught := catch(func() { job(ctx) })
			if caught != nil {
				panics <- caught
				stop()
			}
		})
	}
	running.Wait()
	if len(panics) > 0 {
		panic(<-panics)
	}
}

// Panic is a panic that was caught.
type Panic struct {
	cause string
	stack []byte
}

func (p *Panic) Error() string { return fmt.Sprintf("internal error: %s; %.2000s", p.cause, p.stack) }

// Catch calls work, and returns a panic in it as an error. A bug of ours must not take cluster DNS down.
func Catch(work func() error) (err error) {
	caught := catch(func() { err = work() })
	if caught != nil {
		return caught
	}
	return err
}

func catch(work func()) (caught *Panic) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case *Panic:
			caught = cause
		default:
			caught = &Panic{fmt.Sprint(cause), debug.Stack()}
		}
	}()
	work()
	return nil
}

// restartPause keeps a job that panics at once from spinning.
const restartPause = 2 * time.Second

// Restarting runs the job until it returns. After a panic it calls report, and starts the job again.
func Restarting(ctx context.Context, job func(context.Context), report func(error)) {
	for {
		caught := catch(func() { job(ctx) })
		if caught == nil {
			return
		}
		report(caught)
		if !Sleep(ctx, restartPause) {
			return
		}
	}
}

// Sleep waits for the duration. It reports false if ctx has ended.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}
