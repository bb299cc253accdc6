package reconcile

import (
	"context"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/run"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	eventTimeout  = 5 * time.Second
	maxEventBytes = 1000
	resendEvery   = 2 * time.Second
	// maxUnsent bounds the memory that Events take while the API server refuses them.
	maxUnsent = 20_000
	// eventLifetime is how long an API server keeps an Event. An older one is not worth sending.
	eventLifetime = time.Hour
)

// Events puts Events on objects. Each problem is told only once, so its Event must not be lost.
// That rules out client-go's recorder, which drops an Event when a thousand are waiting or the server refuses it.
type Events struct {
	client  coreclient.EventsGetter
	replica string
	trouble func(error)

	untried, refused unsentQueue
}

type unsent struct {
	object          corev1.ObjectReference
	eventType       string
	reason, message string
	at              metav1.Time
}

// unsentQueue is a queue that drops what it has no room for.
type unsentQueue chan *unsent

func (queue unsentQueue) add(pending *unsent) {
	select {
	case queue <- pending:
	default:
	}
}

// NewEvents returns a recorder for the replica. It sends nothing until it is run.
func NewEvents(client coreclient.EventsGetter, replica string, log logs.Logger) *Events {
	return &Events{
		client:  client,
		replica: replica,
		trouble: log.Trouble("Cannot create Events, so they wait"),
		untried: make(unsentQueue, maxUnsent),
		refused: make(unsentQueue, maxUnsent),
	}
}

// Record puts an Event of the type Normal or Warning on the object. It does not wait.
func (e *Events) Record(object corev1.ObjectReference, eventType, reason, message string) {
	message = strings.ToValidUTF8(message[:min(len(message), maxEventBytes)], "")
	e.untried.add(&unsent{object, eventType, reason, message, metav1.Now()})
}

// Run sends Events until ctx ends.
func (e *Events) Run(ctx context.Context) { run.Together(ctx, e.sendUntried, e.resendRefused) }

func (e *Events) sendUntried(ctx context.Context) {
	for {
		select {
		case pending := <-e.untried:
			e.send(ctx, pending)
		case <-ctx.Done():
			return
		}
	}
}

// resendRefused tries one Event in each round, and all the others only if the server takes that one.
func (e *Events) resendRefused(ctx context.Context) {
	for run.Sleep(ctx, resendEvery) {
		accepting := false
		for range len(e.refused) {
			pending := <-e.refused
			if time.Since(pending.at.Time) > eventLifetime {
				continue
			}
			if e.send(ctx, pending) {
				accepting = true
				e.trouble(nil)
			}
			if !accepting || ctx.Err() != nil {
				break
			}
		}
	}
}

// send creates the Event, or else queues it to be sent again.
func (e *Events) send(ctx context.Context, pending *unsent) (done bool) {
	sendCtx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	_, err := e.client.Events(pending.object.Namespace).Create(sendCtx, e.event(pending), metav1.CreateOptions{})
	objectIsGoing := kube.Gone(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
	if err == nil || objectIsGoing {
		return true
	}
	e.refused.add(pending)
	if ctx.Err() == nil {
		e.trouble(kube.Cause(err))
	}
	return false
}

func (e *Events) event(pending *unsent) *corev1.Event {
	return &corev1.Event{
		ObjectMeta:          metav1.ObjectMeta{GenerateName: pending.object.Name[:min(len(pending.object.Name), 50)] + "-"},
		InvolvedObject:      pending.object,
		Type:                pending.eventType,
		Reason:              pending.reason,
		Message:             pending.message,
		Count:               1,
		FirstTimestamp:      pending.at,
		LastTimestamp:       pending.at,
		Source:              corev1.EventSource{Component: kube.UserAgent, Host: e.replica},
		ReportingController: kube.UserAgent,
		ReportingInstance:   e.replica,
	}
}
