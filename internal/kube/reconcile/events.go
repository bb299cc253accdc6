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

// Events puts warnings on objects. Each problem is told only once, so its Event must not be lost.
// That rules out client-go's recorder, which drops an Event when a thousand are waiting or the server refuses it.
type Events struct {
	client  coreclient.EventsGetter
	replica string
	trouble func(error)

	untried, refused warnings
}

type warning struct {
	object          corev1.ObjectReference
	reason, message string
	at              metav1.Time
}

// warnings is a queue that drops what it has no room for.
type warnings chan *warning

func (queue warnings) add(w *warning) {
	select {
	case queue <- w:
	default:
	}
}

// NewEvents returns a recorder for the replica. It sends nothing until it is run.
func NewEvents(client coreclient.EventsGetter, replica string, log logs.Logger) *Events {
	return &Events{
		client:  client,
		replica: replica,
		trouble: log.Trouble("Cannot create Events, so they wait"),
		untried: make(warnings, maxUnsent),
		refused: make(warnings, maxUnsent),
	}
}

// Warn puts a warning on the object. It does not wait.
func (e *Events) Warn(object corev1.ObjectReference, reason, message string) {
	message = strings.ToValidUTF8(message[:min(len(message), maxEventBytes)], "")
	e.untried.add(&warning{object, reason, message, metav1.Now()})
}

// Run sends Events until ctx ends.
func (e *Events) Run(ctx context.Context) { run.Together(ctx, e.sendUntried, e.resendRefused) }

func (e *Events) sendUntried(ctx context.Context) {
	for {
		select {
		case w := <-e.untried:
			e.send(ctx, w)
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
			w := <-e.refused
			if time.Since(w.at.Time) > eventLifetime {
				continue
			}
			if e.send(ctx, w) {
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
func (e *Events) send(ctx context.Context, w *warning) (done bool) {
	sendCtx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	_, err := e.client.Events(w.object.Namespace).Create(sendCtx, e.event(w), metav1.CreateOptions{})
	objectIsGoing := kube.Gone(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
	if err == nil || objectIsGoing {
		return true
	}
	e.refused.add(w)
	if ctx.Err() == nil {
		e.trouble(kube.Cause(err))
	}
	return false
}

func (e *Events) event(w *warning) *corev1.Event {
	return &corev1.Event{
		ObjectMeta:          metav1.ObjectMeta{GenerateName: w.object.Name[:min(len(w.object.Name), 50)] + "-"},
		InvolvedObject:      w.object,
		Type:                corev1.EventTypeWarning,
		Reason:              w.reason,
		Message:             w.message,
		Count:               1,
		FirstTimestamp:      w.at,
		LastTimestamp:       w.at,
		Source:              corev1.EventSource{Component: kube.UserAgent, Host: e.replica},
		ReportingController: kube.UserAgent,
		ReportingInstance:   e.replica,
	}
}
