package reconcile

import (
	"errors"
	"fmt"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
)

const (
	retriesPerSecond = 2
	retryBurst       = 10
	retriesPerReward = 4
)

// lane retries the keys that fail for one cause, in turn. However many they are, the API server sees the same few retries a second.
// A retry that succeeds suggests that the cause has ended, and earns several more at once. So the lane then empties at full speed.
// client-go's rate limiters fix each key's delay when it fails, so they can keep retries few or recover quickly, but not both.
type lane struct {
	waiting workqueue.TypedDelayingInterface[model.Key]
	budget  *rate.Limiter
	earned  chan struct{}
	closed  chan struct{}
}

func newLane() *lane {
	fair := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[model.Key]{Queue: newRoundRobin()})
	return &lane{
		waiting: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[model.Key]{Queue: fair}),
		budget:  rate.NewLimiter(retriesPerSecond, retryBurst),
		earned:  make(chan struct{}, workers*retriesPerReward),
		closed:  make(chan struct{}),
	}
}

func (l *lane) reward() {
	for range retriesPerReward {
		select {
		case l.earned <- struct{}{}:
		default:
		}
	}
}

// run gives the keys their turns until the lane is closed. A key that no longer waits here uses none of the budget.
func (l *lane) run(giveTurn func(*lane, model.Key) bool) {
	for l.awaitBudget() {
		for taken := false; !taken; {
			key, closed := l.waiting.Get()
			if closed {
				return
			}
			l.waiting.Done(key)
			taken = giveTurn(l, key)
		}
	}
}

func (l *lane) awaitBudget() (open bool) {
	reservation := l.budget.Reserve()
	select {
	case <-time.After(reservation.Delay()):
	case <-l.earned:
		reservation.Cancel()
	case <-l.closed:
		return false
	}
	return true
}

func (l *lane) close() {
	close(l.closed)
	l.waiting.ShutDown()
}

// causeOf names the lane for an error. The names are few: none depends on the object that failed.
func causeOf(err error) string {
	status, fromServer := errors.AsType[*apierrors.StatusError](err)
	switch {
	case ReasonOf(err) != "":
		return ReasonOf(err)
	case kube.Outdated(err):
		return "outdated"
	case fromServer && status.ErrStatus.Details != nil:
		return fmt.Sprint(status.ErrStatus.Code, status.ErrStatus.Details.Kind)
	case fromServer:
		return fmt.Sprint(status.ErrStatus.Code)
	}
	return "no answer"
}
