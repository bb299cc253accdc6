// Package heartbeat renews the member's Lease on the hub, which tells the other members that this one is alive.
//
// The Lease also carries all that the member says of itself: its inventory, where to probe it, its properties, and which drains and
// departures its traffic follows. It comes last in the controller's flow of data. Only a leader whose caches of its own cluster are
// current renews the Lease, so a member that can no longer see its own endpoints falls silent.
package heartbeat

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/internal/controller/export"
	"github.com/clusterset/clusterset/internal/controller/health"
	"github.com/clusterset/clusterset/internal/controller/hubaccess"
	"github.com/clusterset/clusterset/internal/controller/hubcache"
	"github.com/clusterset/clusterset/internal/controller/imports"
	"github.com/clusterset/clusterset/internal/controller/namespaces"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/version"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	renewTimeout = 4 * time.Second
	// tick is how often the heartbeat looks for news. It gathers a burst of withdrawals into one inventory.
	tick = 250 * time.Millisecond
)

// Sources are the parts of the controller that the Lease reports on.
type Sources struct {
	Namespaces *namespaces.Cache
	Hub        *hubcache.Cache
	Members    *health.Members
	Access     *hubaccess.Access
	Progress   *imports.Progress
	Exporter   *export.Exporter
	// ProbeAddrs returns the addresses at which other members can probe this one.
	ProbeAddrs func() []string
}

// Heartbeat keeps a member's Lease on the hub.
type Heartbeat struct {
	Sources
	log logs.Logger
	// owesInventory is true once the exporter has withdrawn something, which the other members remove only when an inventory confirms it.
	owesInventory atomic.Bool

	sent   hub.Status
	sentAt time.Time
}

// New returns a heartbeat that does nothing until it is run.
func New(sources Sources, log logs.Logger) *Heartbeat {
	h := &Heartbeat{Sources: sources, log: log}
	sources.Exporter.Withdrew.Add(func() { h.owesInventory.Store(true) })
	return h
}

// Run renews the Lease until ctx ends. working reports whether this replica leads and its caches of the cluster are current.
func (h *Heartbeat) Run(ctx context.Context, working func() bool) {
	trouble := h.log.Trouble("Cannot renew this cluster's Lease on the hub, so the other members will take it for silent")
	hadFault := false
	for run.Sleep(ctx, tick) {
		hasID := h.Access.Check()
		hadFault = h.Access.State().Fault != ""
		// The Lease does not wait for the list of exports, which may take long on a hub that is just back.
		if !working() || h.Hub.Leases.Err() != nil || !hasID {
			h.Access.NoteIdle()
			continue
		}
		status := h.nextStatus()
		if time.Since(h.sentAt) < h.Access.RenewalInterval()-tick && (hadFault || !h.hasNews(status)) {
			continue
		}
		err := h.renew(ctx, status)
		if kube.Outdated(err) || ctx.Err() != nil {
			continue
		}
		h.sent, h.sentAt = status, time.Now()
		h.Access.NoteRenewal(err)
		trouble(kube.Cause(err))
	}
	if errors.Is(context.Cause(ctx), kube.ErrMoved) && !hadFault && !h.sentAt.IsZero() {
		h.log.Trouble("Cannot tell the members on the old hub that this one has moved")(kube.Cause(h.sayMoved(ctx)))
	}
}

// hasNews reports whether the Lease should be renewed early.
func (h *Heartbeat) hasNews(status hub.Status) bool {
	appliedMore := !maps.Equal(status.Drains, h.sent.Drains) || !maps.Equal(status.Departures, h.sent.Departures)
	changed := !slices.Equal(status.Probes, h.sent.Probes) || !maps.Equal(status.Properties, h.sent.Properties) ||
		!status.Accepts.Equal(h.sent.Accepts) || !maps.Equal(status.States, h.sent.States)
	return appliedMore || changed || h.owesInventory.Load() || h.Members.SomeoneIsOverdue()
}

// nextStatus returns what the Lease should say. It searches the imports only for a drain or a departure that it has not yet reported.
func (h *Heartbeat) nextStatus() hub.Status {
	status := hub.Status{
		ClusterUID:     h.Namespaces.ClusterUID(),
		Instance:       h.Access.Instance(),
		Release:        version.Number,
		Timeout:        metav1.Duration{Duration: h.Members.Timeout},
		CredentialEnds: metav1.NewTime(credential.ClaimsOf(h.Hub.Client.Token()).Ends),
		Probes:         h.ProbeAddrs(),
		Accepts:        h.Namespaces.Accepts(),
		ChecksCopies:   true,
		Steers:         true,
		Drains:         map[hub.DrainScope]hub.Drain{},
		States:         model.Members{},
		Departures:     map[string]hub.Stamp{},
	}
	status.Properties, _ = h.Hub.OwnProperties()
	orders := h.Members.ServiceDrains()
	for member, memberHealth := range h.Members.All() {
		orders[hub.DrainScope(member)] = memberHealth.Drain
		if state := memberHealth.State(); state != model.MemberLive {
			status.States[member] = state
		}
		if memberHealth.Elsewhere {
			status.Elsewhere = append(status.Elsewhere, member)
		}
	}
	slices.Sort(status.Elsewhere)
	for scope, order := range orders {
		drain := h.sent.Drains[scope]
		if drain != order.WithoutNote() && h.Progress.HasApplied(scope) {
			drain = order.WithoutNote()
		}
		if drain.Stamp != 0 {
			status.Drains[scope] = drain
		}
	}
	for _, member := range h.Hub.Leases.List() {
		stamp := member.Departure()
		if stamp != 0 && (h.sent.Departures[member.ID] == stamp || h.Progress.HasApplied(hub.DrainScope(member.ID))) {
			status.Departures[member.ID] = stamp
		}
	}
	return status
}

// unmoved finds the traffic that each applied drain has failed to move. It reads many imports, so only a renewal calls it.
func (h *Heartbeat) unmoved(applied map[hub.DrainScope]hub.Drain) map[hub.DrainScope]hub.SomeServices {
	unmoved := map[hub.DrainScope]hub.SomeServices{}
	for scope, drain := range applied {
		if !drain.Drained {
			continue
		}
		if services := h.Progress.Unmoved(scope); len(services) > 0 {
			unmoved[scope] = hub.SomeOf(services)
		}
	}
	return unmoved
}

func (h *Heartbeat) renew(ctx context.Context, status hub.Status) error {
	key := h.Hub.Key(hub.MemberName(h.Hub.ClusterID))
	stored := h.Hub.Leases.Get(key)
	previous := cmp.Or(stored, &hub.MemberLease{})
	if previous.LaterFormat {
		return errors.New("it is of a later format: upgrade this controller, or delete it")
	}
	h.owesInventory.Store(false)
	status.Unmoved = h.unmoved(status.Drains)
	next := hub.MemberLease{ID: h.Hub.ClusterID, Status: status, Version: previous.Version}
	if h.Hub.OwnObjects.Err() == nil {
		next.Inventory = h.Exporter.Inventory(previous.Inventory)
	}
	sendCtx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	err := next.Store(sendCtx, h.Hub.Client)
	if apierrors.IsAlreadyExists(err) && h.Hub.Leases.Lacks(ctx, key) {
		unlabelled := errors.New("it has lost its labels: delete it")
		return cmp.Or(hub.Members(h.Hub.Client).CheckUnwatched(ctx, key.Name), unlabelled)
	}
	if err != nil && !kube.LostRace(err) {
		return err
	}
	// Whether this write won or another did, the Lease has changed. A watch that does not show that has stopped working.
	if h.Hub.Leases.AwaitChange(ctx, key, stored) != nil {
		h.Hub.Client.Relist()
	}
	return err
}

// sayMoved tells the members on the old hub that this one has left for another. Without that they would take it for silent.
func (h *Heartbeat) sayMoved(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewTimeout)
	defer cancel()
	leases, err := kube.List[*coordinationv1.Lease](ctx, hub.Members(h.Hub.Client).Named(hub.MemberName(h.Hub.ClusterID)))
	if len(leases) == 0 {
		return err
	}
	own := hub.ReadMember(leases[0])
	// If another replica renews the Lease now, that one will say it when it moves.
	if own.Instance != h.Access.Instance() {
		return nil
	}
	own.Moved = true
	return own.Store(ctx, h.Hub.Client)
}
