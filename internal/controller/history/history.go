// Package history tells whoever is on call why traffic has moved, in the log and by Events.
//
// It only observes, and never waits for the API server, so it cannot delay a failover.
// The log has every change. The Events have a budget, so that neither a link that flaps nor a large failover floods the cluster.
package history

import (
	"fmt"
	"sync"

	"github.com/clusterset/clusterset/internal/controller/health"
	"github.com/clusterset/clusterset/internal/controller/importcache"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// These are the reasons of the Events.
const (
	ReasonMemberChanged    = "MemberStateChanged"
	ReasonMemberRemoved    = "MemberRemoved"
	ReasonServiceDrained   = "ServiceDrained"
	ReasonServiceUndrained = "ServiceUndrained"
	ReasonTrafficMoved     = "TrafficMoved"
)

// Recorder reports the changes that the leader sees.
type Recorder struct {
	members *health.Members
	imports *importcache.Cache
	stored  *reconcile.StateMap
	events  *reconcile.Events
	log     logs.Logger
	// The members' changes and the drains have a budget of their own, so that the moves of many services cannot crowd out their cause.
	causeBudget, moveBudget *budget

	mu sync.Mutex
	// reported is the cluster state as of the latest report, by this replica or by the leader before it.
	reported clusterstate.State
}

// New returns a recorder that reports the moves of services by itself, and the members' states when it is given them.
func New(
	members *health.Members,
	imports *importcache.Cache,
	stored *reconcile.StateMap,
	events *reconcile.Events,
	log logs.Logger,
) *Recorder {
	r := &Recorder{members: members, imports: imports, stored: stored, events: events, log: log}
	r.causeBudget, r.moveBudget = newBudget(), newBudget()
	imports.ChoiceChanged.Add(r.reportMove)
	return r
}

// Adopt takes the state that another leader has saved. That leader has reported it, so this one reports only what differs.
func (r *Recorder) Adopt(state clusterstate.State) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reported = state
}

// Report reports how a state that the leader is about to save differs from the one before.
// Going by the saved states means that a change of leader neither loses a report nor repeats one.
func (r *Recorder) Report(now clusterstate.State) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.reported
	r.reported = now
	for member, memberHealth := range now.Members {
		if earlier := before.Members[member]; !isSameState(earlier, memberHealth) {
			r.reportMember(member, earlier, memberHealth, now.Probes[member])
		}
	}
	for member := range before.Members {
		if _, remains := now.Members[member]; !remains {
			r.reportCause(member, corev1.EventTypeNormal, ReasonMemberRemoved, "The member "+member+" is no longer in this cluster's clusterset.")
		}
	}
	r.reportServiceDrains(before.ServiceDrains, now.ServiceDrains, false)
	r.reportServiceDrains(before.ServiceDrainsHere, now.ServiceDrainsHere, true)
}

func (r *Recorder) reportMember(member string, before, now hub.Health, probe clusterstate.Probe) {
	causes := change{before, now, r.members.DrainHere(hub.DrainScope(member)), probe, r.members.Timeout}.causes()
	const format = "The member %s is %s, and was %s: %s. Services affected: %d."
	message := fmt.Sprintf(format, member, now.State(), before.State(), causes, len(r.imports.Showing(member)))
	eventType := corev1.EventTypeNormal
	if now.Silent || now.State().IsDown() {
		eventType = corev1.EventTypeWarning
	}
	r.reportCause(member, eventType, ReasonMemberChanged, message)
}

// reportCause logs a change of a member or a drain, and puts its Event on the cluster state.
func (r *Recorder) reportCause(subject, eventType, reason, message string) {
	r.log.Infof("%s", message)
	if message, isAllowed := r.causeBudget.spend(subject, message); isAllowed {
		r.events.Record(r.stored.Reference(), eventType, reason, message)
	}
}

func (r *Recorder) reportServiceDrains(before, now map[hub.DrainScope]hub.Drain, here bool) {
	for scope, order := range now {
		if order.Drained == before[scope].Drained {
			continue
		}
		reason := ReasonServiceUndrained
		if order.Drained {
			reason = ReasonServiceDrained
		}
		message := fmt.Sprintf("The service %s was %s.", scope, clusterstate.Order{Drain: order, Here: here}.Describe())
		r.reportCause(string(scope), corev1.EventTypeNormal, reason, message)
	}
}

// reportMove reports a new choice of clusters for a service with an order. The choices of all other services follow from
// the members' states and from their own pods, so an Event for each would only repeat those.
func (r *Recorder) reportMove(imp *kube.ServiceImport) {
	choice, _ := imported.ChoiceOf(imp)
	if choice.Cause == "" || imp.Annotations[marks.Prefer] == "" || !r.stored.Leading() {
		return
	}
	key := kube.KeyOf(imp)
	message := fmt.Sprintf("The traffic of %s moved %s.", key, choice.Move())
	r.log.Infof("%s", message)
	if message, isAllowed := r.moveBudget.spend(key.String(), message); isAllowed {
		object := kube.Reference(imp.APIVersion, mcs.ServiceImportKindName, key, string(imp.UID))
		r.events.Record(object, corev1.EventTypeNormal, ReasonTrafficMoved, message)
	}
}
