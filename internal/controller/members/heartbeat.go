package members

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model/version"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// MinTimeout is the shortest --member-timeout. It bounds how often one member can make the others renew.
	MinTimeout = 3 * time.Second

	renewalsPerTimeout = 4
	longestInterval    = 5 * time.Second
	renewTimeout       = 4 * time.Second
	tidyEvery          = 2 * time.Second
	tick               = 250 * time.Millisecond // gathers a burst of withdrawals into one inventory
)

func renewalInterval(timeout time.Duration) time.Duration {
	return min(max(timeout, MinTimeout)/renewalsPerTimeout, longestInterval)
}

// Self is the member whose Lease a Heartbeat renews.
type Self struct {
	Working    func() bool   // this replica leads, and its caches of the cluster are current
	ClusterUID func() string // "" until it is known
	Inventory  func(previous *hub.Inventory) *hub.Inventory
	Imports    func(member string) bool // some import has the member's export
	Applied    func(member string) bool // the imports show the member's state, or its departure
	Changed    func()                   // hears when the ID is found to be taken, or is free again
}

// Heartbeat keeps a member's Lease on the hub.
type Heartbeat struct {
	view      *View
	self      Self
	announced atomic.Bool

	status  hub.Status // as last sent
	renewed time.Time  // when that was
	tidied  time.Time

	mu       sync.Mutex
	taken    time.Time // when another cluster last had the ID
	renewErr error
}

// NewHeartbeat returns one that does nothing until it is run.
func NewHeartbeat(view *View, self Self) *Heartbeat { return &Heartbeat{view: view, self: self} }

// Announce asks for a renewal now, as the other members are owed a new inventory.
func (h *Heartbeat) Announce() { h.announced.Store(true) }

// HubErr says why nothing may be written to the hub, or is nil.
func (h *Heartbeat) HubErr() error { return cmp.Or(h.view.Err(), h.checkID()) }

// State says how the member stands with the hub.
func (h *Heartbeat) State() *credential.State {
	hubErr := h.HubErr()
	token := h.view.Hub.Token()
	h.mu.Lock()
	defer h.mu.Unlock()
	return &credential.State{Fault: credential.FaultOf(cmp.Or(hubErr, h.renewErr), token), Claims: credential.ClaimsOf(token)}
}

// checkID lets the first cluster keep an ID. If the hub loses that one's Lease, it has a timeout in which to put it back.
func (h *Heartbeat) checkID() error {
	stored := h.view.LeaseOf(h.view.self)
	own := h.self.ClusterUID()
	h.mu.Lock()
	defer h.mu.Unlock()
	if stored != nil && stored.ClusterUID != "" && own != "" && stored.ClusterUID != own {
		h.taken = time.Now()
		return credential.ErrIDTaken
	}
	if stored == nil && time.Since(h.taken) < h.view.timeout {
		return credential.ErrIDTaken
	}
	return nil
}

// Run renews the Lease until ctx ends, and logs each fault with its fix.
func (h *Heartbeat) Run(ctx context.Context) {
	trouble := h.view.log.Trouble("Cannot renew this cluster's Lease on the hub, so the other members will take it for silent")
	var fault credential.Fault
	for run.Sleep(ctx, tick) {
		fault = h.reportFault(fault)
		if h.self.Working() && time.Since(h.tidied) > tidyEvery {
			h.tidied = time.Now()
			h.forgetStrangers()
		}
		// The Lease does not wait for the list of exports, which may take long on a hub that is just back.
		if !h.self.Working() || h.view.Leases.Err() != nil || h.checkID() != nil {
			h.noteResult(nil)
			continue
		}
		status := h.nextStatus()
		if !h.isDue(status) {
			continue
		}
		err := h.renew(ctx, status)
		if kube.Outdated(err) || ctx.Err() != nil {
			continue
		}
		h.status = status
		h.renewed = time.Now()
		h.noteResult(err)
		trouble(kube.Cause(err))
	}
}

func (h *Heartbeat) reportFault(previous credential.Fault) credential.Fault {
	fault := h.State().Fault
	if fault == previous {
		return fault
	}
	if fault != "" && fault != credential.Unreachable { // the watch or the renewal has said that, with the cause
		what, fix := fault.Explain()
		h.view.log.Warningf("Cannot use the hub: %s; %s", what, fix)
	}
	if fault == credential.IDTaken || previous == credential.IDTaken {
		h.self.Changed()
	}
	return fault
}

// noteResult starts the watches afresh at the first refusal. The hub checks an open watch's credential only at its start.
func (h *Heartbeat) noteResult(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if kube.Denied(err) && !kube.Denied(h.renewErr) {
		h.view.Relist()
	}
	h.renewErr = err
}

func (h *Heartbeat) isDue(status hub.Status) bool {
	shortest := h.view.timeout
	for _, member := range h.view.Leases.List() {
		shortest = min(shortest, cmp.Or(member.Timeout.Duration, hub.DefaultTimeout))
	}
	if time.Since(h.renewed) >= renewalInterval(shortest)-tick {
		return true
	}
	appliedMore := !maps.Equal(status.Drains, h.status.Drains) || !maps.Equal(status.Departures, h.status.Departures)
	return h.State().Fault == "" && (appliedMore || h.announced.Load() || h.view.Roster.Overdue())
}

// nextStatus looks through the imports only for a drain or a departure that it has not yet reported.
func (h *Heartbeat) nextStatus() hub.Status {
	status := hub.Status{
		ClusterUID:     h.self.ClusterUID(),
		Release:        version.Number,
		Timeout:        metav1.Duration{Duration: h.view.timeout},
		CredentialEnds: metav1.NewTime(h.State().Claims.Ends),
		Drains:         map[string]hub.Drain{},
		Departures:     map[string]hub.Stamp{},
	}
	for member, record := range h.view.Roster.Records() {
		drain := h.status.Drains[member]
		if drain != record.Drain && h.self.Applied(member) {
			drain = record.Drain
		}
		if drain.Stamp != 0 {
			status.Drains[member] = drain
		}
	}
	for _, member := range h.view.Leases.List() {
		stamp := member.Departure()
		if stamp != 0 && (h.status.Departures[member.ID] == stamp || h.self.Applied(member.ID)) {
			status.Departures[member.ID] = stamp
		}
	}
	return status
}

func (h *Heartbeat) renew(ctx context.Context, status hub.Status) error {
	key := h.view.Key(hub.MemberName(h.view.self))
	stored := h.view.Leases.Get(key)
	previous := cmp.Or(stored, &hub.Member{})
	if previous.LaterFormat {
		return errors.New("it is of a later format: upgrade this controller, or delete it")
	}
	h.announced.Store(false)
	next := hub.Member{ID: h.view.self, Status: status, Version: previous.Version}
	if h.view.Objects.Err() == nil {
		next.Inventory = h.self.Inventory(previous.Inventory)
	}

	sendCtx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	err := next.Store(sendCtx, h.view.Hub)
	if apierrors.IsAlreadyExists(err) && h.view.Leases.Lacks(ctx, key) {
		h.view.Relist()
		return errors.New("it exists, but the watch does not show it: if it has lost its labels, delete it")
	}
	if err != nil && !kube.LostRace(err) {
		return err
	}
	// Either way the Lease has changed. A watch that does not show that has lost its place.
	if h.view.Leases.Await(ctx, key, func(now *hub.Member) bool { return now != stored }) != nil {
		h.view.Relist()
	}
	return err
}
