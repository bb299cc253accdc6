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

// Reporter tells of each problem of each object once, in the log and by an Event, until the object has none.
type Reporter struct {
	events   *Events // nil without a cluster
	log      logs.Logger
	onReason func(reason string)

	mu   sync.Mutex
	told map[model.Key]map[string][]string // messages, by reason
}

// NewReporter returns a reporter that has told nothing. onReason hears when an object first has a problem of a reason.
func NewReporter(events *Events, log logs.Logger, onReason func(reason string)) *Reporter {
	return &Reporter{events: events, log: log, onReason: onReason, told: map[model.Key]map[string][]string{}}
}

// Report tells of the Problems in err. An object without a UID does not exist, and so gets no Event.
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
			r.events.Warn(object, problem.Reason, problem.Message)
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

// Forget lets the object's next problem be told, even if it is an old one.
func (r *Reporter) Forget(key model.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.told, key)
}
