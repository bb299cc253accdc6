package reconcile

import (
	"errors"
	"slices"
	"sync"

	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
)

// maxMessagesPerReason keeps an error whose text differs at each try from flooding the log.
const maxMessagesPerReason = 4

// Reporter reports each problem of each object once, in the log and by an Event. It reports it again only after the object has had none.
type Reporter struct {
	// events is nil if there is no cluster to send them to.
	events   *Events
	log      logs.Logger
	onReason func(reason string)

	mu sync.Mutex
	// told has the messages that have been reported for each object, by reason.
	told map[model.Key]map[string][]string
}

// NewReporter returns a reporter that has reported nothing. It calls onReason the first time that an object has a problem of each reason.
func NewReporter(events *Events, log logs.Logger, onReason func(reason string)) *Reporter {
	return &Reporter{events: events, log: log, onReason: onReason, told: map[model.Key]map[string][]string{}}
}

// Report reports the Problems in err. An object without a UID does not exist, and so gets no Event.
func (r *Reporter) Report(object corev1.ObjectReference, err error) {
	key := model.Key{Namespace: object.Namespace, Name: object.Name}
	for _, one := range Split(err) {
		problem, ok := errors.AsType[*Problem](one)
		if !ok || !r.isNews(key, problem) {
			continue
		}
		if !problem.Logged {
			r.log.Warningf("%s %s: %s: %s", object.Kind, key, problem.Reason, problem.Message)
		}
		if r.events != nil && object.UID != "" {
			r.events.Record(object, corev1.EventTypeWarning, problem.Reason, problem.Message)
		}
	}
}

func (r *Reporter) isNews(key model.Key, problem *Problem) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	messages := r.told[key][problem.Reason]
	if len(messages) == maxMessagesPerReason || slices.Contains(messages, problem.Message) {
		return false
	}
	if len(messages) == 0 {
		r.onReason(problem.Reason)
	}
	if r.told[key] == nil {
		r.told[key] = map[string][]string{}
	}
	r.told[key][problem.Reason] = append(messages, problem.Message)
	return true
}

// Forget says that an object has no problem now, so that its next one is reported even if it has been before.
func (r *Reporter) Forget(key model.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.told, key)
}
