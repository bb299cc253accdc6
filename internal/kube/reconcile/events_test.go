package reconcile

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/internal/kube/logs"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
)

// eventServer counts the Events that it is sent. It can refuse those of the namespace default.
type eventServer struct {
	coreclient.EventInterface

	mu       sync.Mutex
	refusal  error
	requests int
	stored   map[string]int
}

func (s *eventServer) Events(string) coreclient.EventInterface { return s }

func (s *eventServer) Create(_ context.Context, event *corev1.Event, _ metav1.CreateOptions) (*corev1.Event, error) {
	time.Sleep(time.Millisecond)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests++
	if s.refusal != nil && event.InvolvedObject.Namespace == "default" {
		return nil, s.refusal
	}
	s.stored[fmt.Sprint(event.InvolvedObject.Name, event.Reason, event.Message)]++
	return event, nil
}

func (s *eventServer) refuse(err error) (requests int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusal = err
	return s.requests
}

func (s *eventServer) expectOnce(t *testing.T, count int) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.stored) != count {
		t.Errorf("%d Events, want %d", len(s.stored), count)
	}
	for event, times := range s.stored {
		if times != 1 {
			t.Fatalf("%s was stored %d times", event, times)
		}
	}
}

func startReporter(t *testing.T) (*Reporter, *eventServer) {
	t.Helper()
	server := &eventServer{stored: map[string]int{}}
	events := NewEvents(server, "replica", logs.Logger{})
	var running sync.WaitGroup
	running.Go(func() { events.Run(logr.NewContext(t.Context(), logr.Discard())) })
	t.Cleanup(running.Wait)
	synctest.Wait()
	return NewReporter(events, logs.Logger{}, func(string) {}), server
}

func thing(number int) corev1.ObjectReference {
	return corev1.ObjectReference{Kind: "Thing", Namespace: "default", Name: fmt.Sprint("thing-", number), UID: "uid"}
}

func TestRefusedEventsWaitWithoutFloodingTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reporter, server := startReporter(t)
		server.refuse(errDenied)
		for i := range 300 {
			reporter.Report(thing(i), Problemf("Full", "full"))
		}
		time.Sleep(time.Minute)
		retries := server.refuse(nil) - 300
		if retries > 30 {
			t.Errorf("%d retries in a minute", retries)
		}
		time.Sleep(10 * time.Second)
		server.expectOnce(t, 300)
	})
}

func TestEventsThatStayRefusedHoldUpNoOthersAndExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reporter, server := startReporter(t)
		server.refuse(errDenied)
		for i := range 300 {
			reporter.Report(thing(i), Problemf("Full", "full"))
		}
		time.Sleep(time.Minute)

		before := server.refuse(errDenied)
		elsewhere := thing(0)
		elsewhere.Namespace = "other"
		reporter.Report(elsewhere, Problemf("Full", "full"))
		time.Sleep(time.Second)
		server.expectOnce(t, 1)
		time.Sleep(time.Minute)
		requests := server.refuse(errDenied) - before
		if requests > 32 {
			t.Errorf("%d requests in the minute after an Event that was accepted", requests)
		}

		time.Sleep(eventLifetime)
		server.refuse(nil)
		time.Sleep(time.Minute)
		server.expectOnce(t, 1)
	})
}

func TestEachProblemIsToldOnceEvenIfAnotherHasItsReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reporter, server := startReporter(t)
		for i := range 100 {
			reporter.Report(thing(0), errors.Join(Problemf("Full", "no IPv4"), Problemf("Full", "no IPv6"), errors.New("no problem")))
			reporter.Report(thing(1), Problemf("Failed", "from port %d", i))
		}
		time.Sleep(time.Minute)
		server.expectOnce(t, 2+maxMessagesPerReason)
	})
}

func TestABurstOfEventsIsDeliveredWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 3000
		reporter, server := startReporter(t)
		for i := range count {
			reporter.Report(thing(i), Problemf("Full", "full"))
		}
		time.Sleep(time.Minute)
		server.expectOnce(t, count)
	})
}
