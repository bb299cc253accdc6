package reconcile

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/run"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
)

const (
	eventTimeout  = 5 * time.Second
	maxEventBytes = 1000
	resendEvery   = 2 * time.Second
	resendBatch   = 500       // half of what the broadcaster's queue holds
	maxUnsent     = 20_000    // bounds the memory that a denial of Events can take
	eventLifetime = time.Hour // for which an API server would have kept it
)

// Events puts warnings on objects, through client-go's broadcaster. That drops an Event when its queue is
// full or the server refuses it. So each is kept here until the server has it, and is offered again meanwhile.
type Events struct {
	client coreclient.EventsGetter
	source corev1.EventSource

	mu       sync.Mutex
	recorder record.EventRecorder  // nil unless running
	unsent   map[warning]time.Time // when it was first refused, or zero
	lastSend time.Time
	refusing bool // Events that were refused are likely to be again
	trouble  func(error)
}

type warning struct {
	object          corev1.ObjectReference
	reason, message string
}

// NewEvents returns a recorder for the replica. It sends nothing until it is run.
func NewEvents(client coreclient.EventsGetter, replica string, log logs.Logger) *Events {
	return &Events{
		client:  client,
		source:  corev1.EventSource{Component: kube.UserAgent, Host: replica},
		unsent:  map[warning]time.Time{},
		trouble: log.Trouble("Cannot create Events, so they wait"),
	}
}

// Warn puts a warning on the object. It does not wait.
func (e *Events) Warn(object corev1.ObjectReference, reason, message string) {
	message = strings.ToValidUTF8(message[:min(len(message), maxEventBytes)], "")
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.unsent) < maxUnsent {
		e.unsent[warning{object, reason, message}] = time.Time{}
	}
	if e.recorder != nil {
		e.recorder.Event(&object, corev1.EventTypeWarning, reason, message)
	}
}

// Run sends Events until ctx ends.
func (e *Events) Run(ctx context.Context) {
	// Callers say each thing once, so the broadcaster is told not to merge Events or take them for spam.
	const unlimited = 1 << 30
	options := record.CorrelatorOptions{MaxEvents: unlimited, BurstSize: unlimited}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(options))
	broadcaster.StartRecordingToSink(eventSink{ctx, e})
	e.setRecorder(broadcaster.NewRecorder(runtime.NewScheme(), e.source).WithLogger(klog.FromContext(ctx)))
	defer e.setRecorder(nil)
	for running := true; running; running = run.Sleep(ctx, resendEvery) {
		e.resend()
	}
}

func (e *Events) setRecorder(recorder record.EventRecorder) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.recorder = recorder
}

// resend offers unsent Events again once the broadcaster is idle. While the server refuses, it offers only one that it has refused.
func (e *Events) resend() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Since(e.lastSend) < resendEvery/2 {
		return
	}
	room := resendBatch
	probed := false
	for w, refusedAt := range e.unsent {
		refused := !refusedAt.IsZero()
		switch {
		case refused && time.Since(refusedAt) > eventLifetime:
			delete(e.unsent, w)
		case room == 0, refused && e.refusing && probed:
		default:
			room--
			probed = probed || refused
			e.recorder.Event(&w.object, corev1.EventTypeWarning, w.reason, w.message)
		}
	}
}

// send creates the Event, unless the server has it already.
func (e *Events) send(ctx context.Context, event *corev1.Event) {
	w := warning{event.InvolvedObject, event.Reason, event.Message}
	e.mu.Lock()
	_, unsent := e.unsent[w]
	wanted := unsent || len(e.unsent) >= maxUnsent
	e.mu.Unlock()
	if !wanted {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	event = event.DeepCopy()
	event.ObjectMeta = metav1.ObjectMeta{GenerateName: w.object.Name[:min(len(w.object.Name), 50)] + "-"}
	event.Count = 1
	_, err := e.client.Events(w.object.Namespace).Create(ctx, event, metav1.CreateOptions{})
	if kube.Gone(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		err = nil // the object is going, so nobody is left to tell
	}

	if !errors.Is(ctx.Err(), context.Canceled) {
		e.noteResult(w, err)
	}
}

// noteResult takes only a retry's success for the end of a refusal, which may hold in some namespaces and not in others.
func (e *Events) noteResult(w warning, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.lastSend = time.Now()
	refusedAt, kept := e.unsent[w]
	isRetry := !refusedAt.IsZero()
	if err != nil || isRetry {
		e.refusing = err != nil
		e.trouble(kube.Cause(err))
	}
	if err == nil {
		delete(e.unsent, w)
	} else if kept && !isRetry {
		e.unsent[w] = time.Now()
	}
}

// eventSink only ever creates, since the account may not patch Events. It hides failures from the broadcaster, as Events retries them.
type eventSink struct {
	ctx    context.Context
	events *Events
}

func (s eventSink) Create(event *corev1.Event) (*corev1.Event, error) {
	s.events.send(s.ctx, event)
	return event, nil
}

func (s eventSink) Update(event *corev1.Event) (*corev1.Event, error) { return s.Create(event) }

func (s eventSink) Patch(event *corev1.Event, _ []byte) (*corev1.Event, error) {
	return s.Create(event)
}
