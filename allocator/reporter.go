package allocator

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/logs"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

const (
	eventTimeout  = 2 * time.Second
	maxEventBytes = 1000
)

// eventSink puts a warning on an import.
type eventSink func(ctx context.Context, imp *model.Import, reason, message string) error

func eventsTo(cluster *kube.Client, replica string) eventSink {
	return func(ctx context.Context, imp *model.Import, reason, message string) error {
		ctx, cancel := context.WithTimeout(ctx, eventTimeout)
		defer cancel()
		now := metav1.Now()
		_, err := cluster.CoreV1().Events(imp.Namespace).Create(ctx, &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{GenerateName: imp.Name[:min(len(imp.Name), 50)] + "-"},
			InvolvedObject: corev1.ObjectReference{
				APIVersion: imp.APIVersion, Kind: mcs.ServiceImportKindName,
				Namespace: imp.Namespace, Name: imp.Name, UID: types.UID(imp.UID),
			},
			Type: corev1.EventTypeWarning, Reason: reason, Message: strings.ToValidUTF8(message[:min(len(message), maxEventBytes)], ""),
			Source:         corev1.EventSource{Component: kube.UserAgent, Host: replica},
			FirstTimestamp: now, LastTimestamp: now, Count: 1,
		}, metav1.CreateOptions{})
		return err
	}
}

// reporter tells of each problem of each import once, in the log and by an Event, until the import has none.
type reporter struct {
	events eventSink // nil without a cluster
	log    logs.Logger

	mu           sync.Mutex
	told         map[model.Key][]string // reasons
	eventTrouble func(error)
}

func newReporter(events eventSink, log logs.Logger) *reporter {
	return &reporter{events: events, log: log, told: map[model.Key][]string{}, eventTrouble: log.Trouble("Cannot create Events on imports")}
}

// report passes over whatever in err is not a problem.
func (r *reporter) report(ctx context.Context, t *tenant, err error) {
	for _, cause := range causes(err) {
		p, ok := errors.AsType[*problem](cause)
		if !ok || !r.isNews(t.key, p.reason) {
			continue
		}
		if outcome, counted := outcomeOfReason[p.reason]; counted {
			outcomes.WithLabelValues(outcome).Inc()
		}
		r.log.Warningf("ServiceImport %s: %s: %s", t.key, p.reason, p.message)
		if r.events != nil && t.imp != nil {
			err := r.events(ctx, t.imp, p.reason, p.message)
			r.mu.Lock()
			r.eventTrouble(kube.Cause(err))
			r.mu.Unlock()
		}
	}
}

func (r *reporter) isNews(key model.Key, reason string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.Contains(r.told[key], reason) {
		return false
	}
	r.told[key] = append(r.told[key], reason)
	return true
}

// forget lets the import's next problem be told, even if it is an old one.
func (r *reporter) forget(key model.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.told, key)
}
