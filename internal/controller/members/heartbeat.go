package members

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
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
	renewalsPerTimeout = 4
	longestInterval    = 5 * time.Second
	renewTimeout       = 4 * time.Second
	tidyEvery          = 2 * time.Second
	tick               = 250 * time.Millisecond // gathers a burst of withdrawals into one inventory
)

func renewalInterval(timeout time.Duration) time.Duration {
	return min(timeout/renewalsPerTimeout, longestInterval)
}

// Cluster is the member whose Lease a Heartbeat renews.
type Cluster interface {
	// Leading reports whether this replica has won the cluster's election.
	Leading() bool
	// Working reports whether this replica leads, and its caches of the cluster are current.
	Working() bool
	// UID tells the cluster from any other. It is "" until it is known.
	UID() string
	Inventory(previous *hub.Inventory) *hub.Inventory
	// ProbeAddrs returns where other members can probe it.
	ProbeAddrs() []string
	Accepts() hub.Accepts
	// Imports reports whether some import has a member's export.
	Imports(member string) bool
	// Excess counts each member's exports and slices that are left out, as it is past its limit.
	Excess() map[string]int
	// Applied reports whether the cluster's traffic goes by a member's state, or its departure.
	Applied(subject hub.Subject) bool
}

// Heartbeat keeps a member's Lease on the hub.
type Heartbeat struct {
	hubCache  *HubCache
	cluster   Cluster
	board     *Board
	identity  *identity
	announced atomic.Bool
	heldUp    atomic.Bool // a write has waited for checkID

	status  hub.Status // as last sent
	renewed time.Time  // when that was
	tidied  time.Time

	mu       sync.Mutex
	renewErr error
	account  string // the UID of the member's on the hub, when a leader last watched that
}

// NewHeartbeat returns one that does nothing until it is run.
func NewHeartbeat(hubCache *HubCache, board *Board, cluster Cluster) *Heartbeat {
	return &Heartbeat{hubCache: hubCache, board: board, cluster: cluster, identity: newIdentity()}
}

// Announce asks for a renewal now, as the other members are owed a new inventory.
func (h *Heartbeat) Announce() { h.announced.Store(true) }

// HubErr says why nothing may be written to the hub, or is nil.
func (h *Heartbeat) HubErr() error {
	idErr := h.checkID()
	if idErr != nil {
		h.heldUp.Store(true)
	}
	return cmp.Or(h.hubCache.Err(), idErr)
}

// State says how the member stands with the hub.
func (h *Heartbeat) State() *credential.State {
	hubErr := h.HubErr()
	token := h.hubCache.Client.Token()
	h.mu.Lock()
	defer h.mu.Unlock()
	return &credential.State{Fault: credential.FaultOf(cmp.Or(hubErr, h.renewErr), token), Claims: credential.ClaimsOf(token)}
}

// checkID returns an error while the hub's Lease under this cluster's ID is, or may be, another cluster's.
func (h *Heartbeat) checkID() error {
	h.identity.takeOver(h.board.takeOverOrder())
	return h.identity.check(sighting{
		lease:      h.hubCache.LeaseOf(h.hubCache.self),
		current:    h.hubCache.Leases.Err() == nil,
		clusterUID: h.cluster.UID(),
		leading:    h.cluster.Leading(),
		interval:   h.interval(),
	})
}

func (h *Heartbeat) interval() time.Duration {
	return renewalInterval(min(h.hubCache.timeout, hub.ShortestTimeout(h.hubCache.Leases.List())))
}

// Run renews the Lease until ctx ends, and logs each fault with its fix.
func (h *Heartbeat) Run(ctx context.Context) {
	trouble := h.hubCache.log.Trouble("Cannot renew this cluster's Lease on the hub, so the other members will take it for silent")
	var fault credential.Fault
	for run.Sleep(ctx, tick) {
		fault = h.reportFault(fault)
		idErr := h.checkID()
		if idErr == nil && h.heldUp.Swap(false) {
			h.hubCache.listener.AccessChanged()
		}
		if h.cluster.Working() && time.Since(h.tidied) > tidyEvery {
			h.tidied = time.Now()
			h.noticeRebuiltHub()
			h.forgetFormerMembers()
		}
		for subject, drain := range h.board.pending() {
			if h.cluster.Working() && h.cluster.Applied(subject) {
				h.board.fulfil(subject, drain)
			}
		}
		// The Lease does not wait for the list of exports, which may take long on a hub that is just back.
		if !h.cluster.Working() || h.hubCache.Leases.Err() != nil || idErr != nil {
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
		if err == nil {
			h.identity.noteRenewal()
		}
		trouble(kube.Cause(err))
	}
	if errors.Is(context.Cause(ctx), kube.ErrMoved) && fault == "" && !h.renewed.IsZero() {
		h.hubCache.log.Trouble("Cannot tell the members on the old hub that this one has moved")(kube.Cause(h.sayMoved(ctx)))
	}
}

func (h *Heartbeat) reportFault(previous credential.Fault) credential.Fault {
	fault := h.State().Fault
	if fault == previous {
		return fault
	}
	if fault != "" && fault != credential.Unreachable { // the watch or the renewal has said that, with the cause
		what, fix := fault.Explain()
		h.hubCache.log.Warningf("Cannot use the hub: %s; %s", what, fix)
	}
	if fault == credential.IDTaken {
		h.hubCache.listener.AccessChanged()
	}
	return fault
}

// noteResult restarts the watches when the hub first refuses a renewal. An open watch would not notice that its credential was revoked.
func (h *Heartbeat) noteResult(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if kube.Denied(err) && !kube.Denied(h.renewErr) {
		h.hubCache.Client.Relist()
	}
	h.renewErr = err
}

func (h *Heartbeat) isDue(status hub.Status) bool {
	if time.Since(h.renewed) >= h.interval()-tick {
		return true
	}
	appliedMore := !maps.Equal(status.Drains, h.status.Drains) || !maps.Equal(status.Departures, h.status.Departures)
	changed := !slices.Equal(status.Probes, h.status.Probes) || !maps.Equal(status.Properties, h.status.Properties) ||
		!status.Accepts.Equal(h.status.Accepts)
	return h.State().Fault == "" && (appliedMore || changed || h.announced.Load() || h.hubCache.Roster.Overdue())
}

// nextStatus looks through the imports only for a drain or a departure that it has not yet reported.
func (h *Heartbeat) nextStatus() hub.Status {
	status := hub.Status{
		ClusterUID:     h.cluster.UID(),
		Instance:       h.identity.instance,
		Release:        version.Number,
		Timeout:        metav1.Duration{Duration: h.hubCache.timeout},
		CredentialEnds: metav1.NewTime(h.State().Claims.Ends),
		Probes:         h.cluster.ProbeAddrs(),
		Accepts:        h.cluster.Accepts(),
		ChecksCopies:   true,
		Steers:         true,
		Drains:         map[hub.Subject]hub.Drain{},
		Departures:     map[string]hub.Stamp{},
	}
	status.Properties, _ = h.hubCache.OwnProperties()
	orders := h.hubCache.serviceDrains.orders()
	for member, standing := range h.hubCache.Roster.Standings() {
		orders[hub.Subject(member)] = standing.Drain
		if standing.Elsewhere {
			status.Elsewhere = append(status.Elsewhere, member)
		}
	}
	slices.Sort(status.Elsewhere)
	for subject, order := range orders {
		drain := h.status.Drains[subject]
		if drain != order && h.cluster.Applied(subject) {
			drain = order
		}
		if drain.Stamp != 0 {
			status.Drains[subject] = drain
		}
	}
	for _, member := range h.hubCache.Leases.List() {
		stamp := member.Departure()
		if stamp != 0 && (h.status.Departures[member.ID] == stamp || h.cluster.Applied(hub.Subject(member.ID))) {
			status.Departures[member.ID] = stamp
		}
	}
	return status
}

func (h *Heartbeat) renew(ctx context.Context, status hub.Status) error {
	key := h.hubCache.Key(hub.MemberName(h.hubCache.self))
	stored := h.hubCache.Leases.Get(key)
	previous := cmp.Or(stored, &hub.MemberLease{})
	if previous.LaterFormat {
		return errors.New("it is of a later format: upgrade this controller, or delete it")
	}
	h.announced.Store(false)
	next := hub.MemberLease{ID: h.hubCache.self, Status: status, Version: previous.Version}
	if h.hubCache.Objects.Err() == nil {
		next.Inventory = h.cluster.Inventory(previous.Inventory)
	}

	sendCtx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	err := next.Store(sendCtx, h.hubCache.Client)
	if apierrors.IsAlreadyExists(err) && h.hubCache.Leases.Lacks(ctx, key) {
		unlabelled := errors.New("it has lost its labels: delete it")
		return cmp.Or(hub.Members(h.hubCache.Client).CheckUnwatched(ctx, key.Name), unlabelled)
	}
	if err != nil && !kube.LostRace(err) {
		return err
	}
	// Either way the Lease has changed. A watch that does not show that has lost its place.
	if h.hubCache.Leases.Await(ctx, key, func(now *hub.MemberLease) bool { return now != stored }) != nil {
		h.hubCache.Client.Relist()
	}
	return err
}
