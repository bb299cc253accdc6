package reconcile

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/internal/model"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var errDenied = apierrors.NewForbidden(schema.GroupResource{Resource: "things"}, "", errors.New("no"))

// scripted is a Reconciler, and its own Leadership. A key's sync ends as the test has set.
type scripted struct {
	queue *Queue

	mu      sync.Mutex
	results map[model.Key]error
	syncs   map[model.Key]int
	total   int
}

func (s *scripted) Term() (context.Context, error) { return context.Background(), nil }
func (s *scripted) SetBlocked(bool)                {}
func (s *scripted) Blocked() error                 { return nil }
func (s *scripted) Keys() []model.Key              { return nil }
func (s *scripted) Synced(model.Key, error)        {}
func (s *scripted) Stalled(model.Key, error)       {}
func (s *scripted) BlockedChanged(error)           {}

func (s *scripted) Sync(_ context.Context, key model.Key) error {
	time.Sleep(20 * time.Millisecond)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.total++
	s.syncs[key]++
	err := s.results[key]
	if err == nil {
		delete(s.results, key)
	}
	if errors.Is(err, errDenied) {
		// The writes of a failed sync queue its key again in this way.
		s.queue.Add(key)
	}
	if key.Name == "panics" && s.syncs[key] == 1 {
		panic("bug")
	}
	return err
}

func startScripted(t *testing.T) *scripted {
	t.Helper()
	s := &scripted{queue: NewBatchingQueue(), results: map[model.Key]error{}, syncs: map[model.Key]int{}}
	var running sync.WaitGroup
	running.Go(func() { NewLoop(s.queue, s, s).Run(t.Context()) })
	t.Cleanup(running.Wait)
	time.Sleep(time.Second)
	return s
}

func (s *scripted) set(result error, keys ...model.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		s.results[key] = result
	}
}

func (s *scripted) count() (syncs, unfinished int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.total, len(s.results)
}

func numbered(count int) (keys []model.Key) {
	for i := range count {
		keys = append(keys, model.Key{Namespace: fmt.Sprint(i), Name: "a"})
	}
	return keys
}

func TestACrowdWithOneCauseIsRetriedSlowlyAndRecoversQuickly(t *testing.T) {
	for name, cause := range map[string]error{"a failed request": errDenied, "a problem": Problemf("Full", "full")} {
		for _, size := range []int{300, 5000} {
			t.Run(fmt.Sprint(name, " of ", size), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					s := startScripted(t)
					crowd := numbered(size)
					s.set(cause, crowd...)
					s.queue.Add(crowd...)
					time.Sleep(time.Minute)
					syncs, _ := s.count()
					if syncs-size > 140 {
						t.Errorf("%d retries in the first minute", syncs-size)
					}
					s.set(nil, crowd...)
					time.Sleep(10 * time.Second)
					_, unfinished := s.count()
					if unfinished > 0 {
						t.Errorf("%d keys still wait", unfinished)
					}
				})
			})
		}
	}
}

func TestACrowdDoesNotHoldUpAnotherKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t)
		crowd := numbered(300)
		s.set(errDenied, crowd...)
		s.queue.Add(crowd...)
		time.Sleep(time.Minute)

		unlucky := model.Key{Name: "unlucky"}
		s.set(errors.New("the connection broke"), unlucky)
		s.queue.Add(unlucky)
		time.Sleep(time.Second)
		s.set(nil, unlucky, crowd[0])
		s.queue.AddChanged(crowd[0], Routine)
		time.Sleep(longestRetry + time.Second)
		_, unfinished := s.count()
		if unfinished != len(crowd)-1 {
			t.Error("a key with another cause, or with a changed input, waits for the crowd")
		}
	})
}

func TestACrowdThatStaysBlockedDoesNotHoldUpAnotherNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t)
		var all []model.Key
		for i := range 600 {
			all = append(all, model.Key{Namespace: []string{"blocked", "mended"}[i/300], Name: fmt.Sprint(i)})
		}
		s.set(errDenied, all...)
		s.queue.Add(all...)
		time.Sleep(time.Minute)

		s.set(nil, all[300:]...)
		time.Sleep(30 * time.Second)
		_, unfinished := s.count()
		if unfinished != 300 {
			t.Errorf("%d keys of the mended namespace still wait", unfinished-300)
		}
	})
}

func TestWhenAKeyIsSyncedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t)
		lasting, later, panics := model.Key{Name: "lasting"}, model.Key{Name: "later"}, model.Key{Name: "panics"}
		s.set(Lastingf("Wrong", "wrong"), lasting)
		s.set(&Problem{Reason: "Wait", RetryAfter: 25 * time.Second}, later)
		s.queue.Add(lasting, later, panics)
		time.Sleep(time.Minute)
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.syncs[lasting] != 1 || s.syncs[later] != 3 || s.syncs[panics] != 2 {
			t.Errorf("got the syncs %v", s.syncs)
		}
	})
}

func TestChangesAreGatheredOnlyWhileTheyOutrunTheSyncs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t)
		key := model.Key{Name: "busy"}
		syncsFor100Changes := func(every time.Duration) int {
			before, _ := s.count()
			for range 100 {
				s.set(nil, key)
				s.queue.AddChanged(key, Routine)
				time.Sleep(every)
			}
			time.Sleep(time.Second)
			after, unfinished := s.count()
			if unfinished > 0 {
				t.Errorf("the last of the changes every %s was not synced", every)
			}
			return after - before
		}
		outrunning, spaced := syncsFor100Changes(11*time.Millisecond), syncsFor100Changes(21*time.Millisecond)
		if outrunning > 12 || spaced != 100 {
			t.Errorf("%d syncs for changes that outrun them, and %d for others", outrunning, spaced)
		}
	})
}

func TestTheDamperPausesFromTheThirdWriteAndForgets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		damper := NewDamper()
		key := model.Key{Name: "a"}
		var pauses []time.Duration
		for range 10 {
			damper.Note(key, "topic")
			pauses = append(pauses, damper.Pause(key, "topic"))
		}
		if fmt.Sprint(pauses) != "[0s 0s 5s 10s 20s 40s 1m20s 2m40s 5m0s 5m0s]" || damper.Pause(key, "another") != 0 {
			t.Errorf("got the pauses %v", pauses)
		}
		time.Sleep(longestDamperPause + damperMemory + time.Second)
		damper.Note(key, "topic")
		if damper.Pause(key, "topic") != 0 {
			t.Error("an old row still counts")
		}
	})
}
