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

// retryGroup retries the keys that fail for one cause, in turn. However many they are, the API server sees the same few retries a second.
// A retry that succeeds suggests that the cause has ended, and earns several more at once. So the group then empties at full speed.
// client-go's rate limiters fix each key's delay when it fails, so they can keep retries few or recover quickly, but not both.
type retryGroup struct {
	waiting workqueue.TypedDelayingInterface[model.Key]
	budget  *rate.Limiter
	earned  chan struct{}
	closed  chan struct{}
}

func newRetryGroup() *retryGroup {
	fair := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[model.Key]{Queue: newRoundRobin()})
	return &retryGroup{
		waiting: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[model.Key]{Queue: fair}),
		budget:  rate.NewLimiter(retriesPerSecond, retryBurst),
		earned:  make(chan struct{}, workers*retriesPerReward),
		closed:  make(chan struct{}),
	}
}

func (g *retryGroup) reward() {
	for range retriesPerReward {
		select {
		case g.earned <- struct{}{}:
		default:
		}
	}
}

// run lets the keys retry in turn, until the group is closed. A key that has since succeeded uses none of the budget.
func (g *retryGroup) run(giveTurn func(*retryGroup, model.Key) bool) {
	for g.awaitBudget() {
		for taken := false; !taken; {
			key, closed := g.waiting.Get()
			if closed {
				return
			}
			g.waiting.Done(key)
			taken = giveTurn(g, key)
		}
	}
}

func (g *retryGroup) awaitBudget() (open bool) {
	reservation := g.budget.Reserve()
	select {
	case <-time.After(reservation.Delay()):
	case <-g.earned:
		reservation.Cancel()
	case <-g.closed:
		return false
	}
	return true
}

func (g *retryGroup) close() {
	close(g.closed)
	g.waiting.ShutDown()
}

// causeOf names the retry group for an error. There are few names, since none depends on the object that failed.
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
