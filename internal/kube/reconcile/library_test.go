package reconcile

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/internal/model"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
)

// These tests give client-go and this package the same work. If client-go comes to do as well, one fails, and our code can go.

// startPlainLoop is the usual controller loop.
func startPlainLoop(t *testing.T, limiter workqueue.TypedRateLimiter[model.Key]) (s *scripted, add func(...model.Key)) {
	t.Helper()
	s = &scripted{results: map[model.Key]error{}, syncs: map[model.Key]int{}}
	queue := workqueue.NewTypedRateLimitingQueue(limiter)
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for key, closed := queue.Get(); !closed; key, closed = queue.Get() {
				if s.Sync(t.Context(), key) != nil {
					queue.AddRateLimited(key)
				} else {
					queue.Forget(key)
				}
				queue.Done(key)
			}
		})
	}
	t.Cleanup(running.Wait)
	t.Cleanup(queue.ShutDown)
	return s, func(keys ...model.Key) {
		for _, key := range keys {
			queue.Add(key)
		}
	}
}

func TestNoRateLimiterBothKeepsRetriesFewAndRecoversQuickly(t *testing.T) {
	type result struct{ fewRetries, quickRecovery bool }
	outage := func(s *scripted, add func(...model.Key)) result {
		crowd := numbered(300)
		s.set(errors.New("the connection broke"), crowd...)
		add(crowd...)
		time.Sleep(time.Minute)
		syncs, _ := s.count()
		s.set(nil, crowd...)
		time.Sleep(10 * time.Second)
		_, unfinished := s.count()
		return result{fewRetries: syncs-len(crowd) <= 140, quickRecovery: unfinished == 0}
	}
	synctest.Test(t, func(t *testing.T) {
		perKey := workqueue.NewTypedItemExponentialFailureRateLimiter[model.Key](firstRetry, longestRetry)
		if got := outage(startPlainLoop(t, perKey)); got != (result{quickRecovery: true}) {
			t.Errorf("with a back-off for each key: %+v", got)
		}
		shared := &workqueue.TypedBucketRateLimiter[model.Key]{Limiter: rate.NewLimiter(retriesPerSecond, retryBurst)}
		if got := outage(startPlainLoop(t, shared)); got != (result{fewRetries: true}) {
			t.Errorf("with one budget for all keys: %+v", got)
		}
		s := startScripted(t)
		if got := outage(s, s.queue.Add); got != (result{fewRetries: true, quickRecovery: true}) {
			t.Errorf("with lanes: %+v", got)
		}
	})
}

// eventSink lets client-go's broadcaster write to an eventServer. Each Event is new, so it only ever creates.
type eventSink struct {
	record.EventSink
	server *eventServer
}

func (s eventSink) Create(event *corev1.Event) (*corev1.Event, error) {
	return s.server.Create(context.Background(), event, metav1.CreateOptions{})
}

func TestTheLibrarysRecorderLosesEventsThatOursDelivers(t *testing.T) {
	for name, test := range map[string]struct {
		count   int
		refusal error
	}{"a burst": {3000, nil}, "a refusal that ends": {1, errDenied}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				reporter, ours := startReporter(t)
				theirs := &eventServer{stored: map[string]int{}}
				broadcaster := record.NewBroadcaster(record.WithContext(logr.NewContext(t.Context(), logr.Discard())))
				broadcaster.StartRecordingToSink(eventSink{server: theirs})
				recorder := broadcaster.NewRecorder(runtime.NewScheme(), corev1.EventSource{}).WithLogger(logr.Discard())

				ours.refuse(test.refusal)
				theirs.refuse(test.refusal)
				for i := range test.count {
					reporter.Report(thing(i), Problemf("Full", "full"))
					recorder.Event(new(thing(i)), corev1.EventTypeWarning, "Full", "full")
				}
				time.Sleep(time.Second)
				ours.refuse(nil)
				theirs.refuse(nil)
				time.Sleep(time.Minute)

				ours.expectOnce(t, test.count)
				theirs.mu.Lock()
				defer theirs.mu.Unlock()
				if theirs.requests == 0 || len(theirs.stored) == test.count {
					t.Errorf("client-go made %d requests, and delivered %d Events", theirs.requests, len(theirs.stored))
				}
			})
		})
	}
}
