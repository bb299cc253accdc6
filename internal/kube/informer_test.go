package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/internal/model"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// These tests are about time, so they run the real Reflector in virtual time against a model of a server. test/e2e uses a real one.

func TestMain(m *testing.M) {
	// One of the default handlers sleeps by a process-wide clock, which virtual time confuses.
	utilruntime.ErrorHandlers = nil
	m.Run()
}

// recoveryPromise is what docs/failures.md says.
const recoveryPromise = 10 * time.Second

// fault is what a server does with a request in place of answering it.
type fault func(ctx context.Context) error

func failWith(err error) fault { return func(context.Context) error { return err } }

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func throttle(ctx context.Context) error {
	noteRetryAfter(ctx, &http.Response{Header: http.Header{"Retry-After": {"5"}}})
	return apierrors.NewTooManyRequests("busy", 0)
}

var outages = map[string]fault{
	"refused":     failWith(fmt.Errorf("dial: %w", syscall.ECONNREFUSED)),
	"denied":      failWith(apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))),
	"not served":  failWith(apierrors.NewGenericServerResponse(404, "GET", schema.GroupResource{}, "", "", 0, true)),
	"unavailable": failWith(apierrors.NewServiceUnavailable("starting")),
	"throttled":   throttle,
	"hung":        hang,
}

// server has one object, whose resourceVersion is its only content.
type server struct {
	mu              sync.Mutex
	version         int
	fault           fault
	delay           time.Duration
	watchers        []*watch.RaceFreeFakeWatcher
	requests, lists int
}

func (s *server) object() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "one", ResourceVersion: fmt.Sprint(s.version)}}
}

func (s *server) receive(ctx context.Context, isList bool) error {
	s.mu.Lock()
	s.requests++
	if isList {
		s.lists++
	}
	fault, delay := s.fault, s.delay
	s.mu.Unlock()
	if fault != nil {
		return fault(ctx)
	}
	select {
	case <-time.After(delay):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *server) list(ctx context.Context, each func(runtime.Object) error) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	if err := s.receive(ctx, true); err != nil {
		return "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return fmt.Sprint(s.version), each(s.object())
}

func (s *server) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if err := s.receive(ctx, isStreamingList(options)); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	watcher := watch.NewRaceFreeFake()
	s.watchers = append(s.watchers, watcher)
	if isStreamingList(options) {
		end := s.object()
		end.Annotations = map[string]string{metav1.InitialEventsAnnotationKey: "true"}
		watcher.Add(s.object())
		watcher.Action(watch.Bookmark, end)
	} else if Newer(fmt.Sprint(s.version), options.ResourceVersion) {
		watcher.Modify(s.object())
	}
	return watcher, nil
}

// breakDown starts a fault, and changes the object without telling the watchers.
// The open watches end if endWatches is true, and otherwise fall silent.
func (s *server) breakDown(fault fault, endWatches bool, version int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, watcher := range s.watchers {
		if endWatches {
			watcher.Stop()
		}
	}
	s.fault, s.version, s.watchers = fault, version, nil
	s.requests, s.lists = 0, 0
}

func (s *server) mend() (requests, lists int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = nil
	return s.requests, s.lists
}

// start runs two informers on one client, as a read-only replica does.
func (s *server) start(t *testing.T) (caches []*Cache[string]) {
	t.Helper()
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	watches := &openWatches{}
	for range 2 {
		cache := NewCache[string](nil)
		caches = append(caches, cache)
		version := func(object *corev1.ConfigMap) *string { return &object.ResourceVersion }
		running.Go(func() {
			runReflector(logr.NewContext(t.Context(), logr.Discard()), newListWatch(s, watches, cache.Report), sinkFor(cache, version))
		})
	}
	return caches
}

func expectCurrent(t *testing.T, caches []*Cache[string], version string) {
	t.Helper()
	synctest.Wait()
	for _, cache := range caches {
		got := cache.Get(model.Key{Name: "one"})
		if cache.Err() != nil || got == nil || *got != version {
			t.Fatalf("the cache lacks version %s, or has the error %v", version, cache.Err())
		}
	}
}

func TestInformersRecoverWithinTenSeconds(t *testing.T) {
	for name, fault := range outages {
		for _, lasts := range []time.Duration{7 * time.Second, 61 * time.Second, 67 * time.Second, 10 * time.Minute} {
			for _, fromStart := range []bool{false, true} {
				t.Run(fmt.Sprint(name, " for ", lasts, ", from the start ", fromStart), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						s := &server{version: 1}
						if fromStart {
							s.fault = fault
						}
						caches := s.start(t)
						time.Sleep(2 * time.Second)
						s.breakDown(fault, true, 2)
						time.Sleep(lasts)
						if caches[0].Err() == nil || errors.Is(caches[0].Err(), ErrNotSynced) {
							t.Errorf("the fault is not reported: %v", caches[0].Err())
						}
						s.mend()
						time.Sleep(recoveryPromise)
						expectCurrent(t, caches, "2")
					})
				})
			}
		}
	}
}

func TestAQuietMinuteTakesAtMostTwoRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{version: 1}
		caches := s.start(t)
		time.Sleep(time.Second)
		for minute := range 60 {
			before, _ := s.mend()
			time.Sleep(time.Minute)
			after, lists := s.mend()
			if after-before > 2 || lists != 2 {
				t.Fatalf("%d requests in minute %d, and %d lists so far", after-before, minute, lists)
			}
		}
		expectCurrent(t, caches, "1")
	})
}

func TestRetryAfterIsHonouredWithoutANewList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{version: 1}
		caches := s.start(t)
		time.Sleep(2 * time.Second)
		s.breakDown(throttle, true, 2)
		time.Sleep(19 * time.Second)
		requests, _ := s.mend()
		time.Sleep(recoveryPromise)
		expectCurrent(t, caches, "2")
		_, lists := s.mend()
		if requests != 2*4 || lists != 0 {
			t.Errorf("%d requests while throttled, and %d lists", requests, lists)
		}
	})
}

func TestABusyServerThatQueuesOneRequestAndRefusesTheNextGetsNoNewList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{version: 1}
		caches := s.start(t)
		time.Sleep(2 * time.Second)
		s.breakDown(hang, true, 2)
		time.Sleep(time.Second)
		s.breakDown(throttle, true, 2)
		time.Sleep(replyTimeout)
		s.mend()
		time.Sleep(recoveryPromise)
		expectCurrent(t, caches, "2")
		_, lists := s.mend()
		if lists != 0 {
			t.Errorf("%d lists", lists)
		}
	})
}

func TestWatchesThatAGatewaySwallowsAreNoticed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{version: 1}
		caches := s.start(t)
		time.Sleep(2 * time.Second)
		s.breakDown(hang, false, 2)
		time.Sleep(renewEvery + replyTimeout)
		if caches[0].Err() == nil && caches[1].Err() == nil {
			t.Error("the hang is not reported")
		}
		s.mend()
		time.Sleep(recoveryPromise)
		expectCurrent(t, caches, "2")
	})
}

func TestAServerThatIsSlowToAnswerIsWaitedFor(t *testing.T) {
	for _, delay := range []time.Duration{7 * time.Second, 13 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			s := &server{version: 1, delay: delay}
			caches := s.start(t)
			time.Sleep(delay + time.Second)
			expectCurrent(t, caches, "1")

			_, listsAtStart := s.mend()
			time.Sleep(10 * time.Minute)
			_, lists := s.mend()
			s.mu.Lock()
			defer s.mu.Unlock()
			const renewals = int(10 * time.Minute / renewEvery)
			if lists != listsAtStart || len(s.watchers) > len(caches)*(1+renewals) {
				t.Errorf("with a delay of %s: %d more lists, and %d watches for %d renewals", delay, lists-listsAtStart, len(s.watchers), renewals)
			}
		})
	}
}

func TestAServerThatComesBackFromABackupIsListedAgain(t *testing.T) {
	for name, fault := range outages {
		// A server that throttles has not been away, so it cannot have been restored.
		if name == "throttled" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &server{version: 100}
				caches := s.start(t)
				time.Sleep(2 * time.Second)
				s.breakDown(fault, true, 50)
				time.Sleep(time.Second)
				s.mend()
				time.Sleep(recoveryPromise)
				expectCurrent(t, caches, "50")
			})
		})
	}
}
