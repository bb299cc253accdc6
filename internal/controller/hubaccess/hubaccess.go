// Package hubaccess decides whether this process may write to the hub, and says why not.
//
// It may not while the hub cannot be watched, or while another cluster may be using this cluster's ID.
// Once another cluster has been seen to use the ID, only the operator can end the stop, also after a restart.
package hubaccess

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/internal/controller/hubcache"
	"github.com/clusterset/clusterset/internal/controller/namespaces"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"

	"k8s.io/utils/ptr"
)

// Access is this member's access to the hub.
type Access struct {
	// Changed runs when an answer that Err has given may no longer hold.
	Changed run.Hooks

	hub        *hubcache.Cache
	namespaces *namespaces.Cache
	state      *reconcile.StateMap
	timeout    time.Duration
	log        logs.Logger
	identity   *identity
	// heldUp is true if Err has stopped a write because of the ID, so that the write must be tried again when the ID is free.
	heldUp atomic.Bool
	// reported is the fault that Check last saw.
	reported credential.Fault

	mu       sync.Mutex
	renewErr error
}

// New returns the access of a member that lets others be silent for the timeout.
func New(hubCache *hubcache.Cache, own *namespaces.Cache, state *reconcile.StateMap, timeout time.Duration, log logs.Logger) *Access {
	a := &Access{hub: hubCache, namespaces: own, state: state, timeout: timeout, log: log, identity: newIdentity()}
	hubCache.AvailabilityChanged.Add(a.Changed.Notify)
	return a
}

// Instance names this process on the member's Lease.
func (a *Access) Instance() string { return a.identity.instance }

// RenewalInterval returns how often the member's Lease must be renewed to satisfy the strictest member.
func (a *Access) RenewalInterval() time.Duration {
	return hub.RenewalInterval(min(a.timeout, hub.ShortestTimeout(a.hub.Leases.List())))
}

// Err says why nothing may be written to the hub, or is nil.
func (a *Access) Err() error {
	idErr := a.checkID()
	if idErr != nil {
		a.heldUp.Store(true)
	}
	return cmp.Or(a.hub.Err(), idErr)
}

// State returns the fault that keeps the member off the hub, if any, and what its token says.
func (a *Access) State() *credential.State {
	hubErr := a.Err()
	token := a.hub.Client.Token()
	a.mu.Lock()
	defer a.mu.Unlock()
	return &credential.State{Fault: credential.FaultOf(cmp.Or(hubErr, a.renewErr), token), Claims: credential.ClaimsOf(token)}
}

// Check logs a new fault with its fix, and runs Changed if the ID has been lost or freed. It reports whether the ID is this cluster's.
// One goroutine must call it several times a second, since much of the decision depends on how much time has passed.
func (a *Access) Check() (hasID bool) {
	if fault := a.State().Fault; fault != a.reported {
		a.reported = fault
		// The watch or the renewal has already logged an unreachable hub, with the cause.
		if fault != "" && fault != credential.Unreachable {
			what, fix := fault.Explain()
			a.log.Warningf("Cannot use the hub: %s; %s", what, fix)
		}
		if fault == credential.IDTaken {
			a.Changed.Notify()
		}
	}
	hasID = a.checkID() == nil
	if hasID && a.heldUp.Swap(false) {
		a.Changed.Notify()
	}
	return hasID
}

func (a *Access) checkID() error {
	takeOver, _ := a.state.Get(clusterstate.TakeOverKey)
	return a.identity.check(observation{
		lease:         a.hub.LeaseOf(a.hub.ClusterID),
		watchCurrent:  a.hub.Leases.Err() == nil,
		clusterUID:    a.namespaces.ClusterUID(),
		leading:       a.state.Leading(),
		interval:      a.RenewalInterval(),
		takeOverToken: takeOver,
	})
}

// NoteRenewal takes the result of a renewal of the member's Lease.
func (a *Access) NoteRenewal(err error) {
	if err == nil {
		a.identity.noteRenewal()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	// An open watch does not notice that its credential was revoked, so the first refusal restarts the watches.
	if kube.Denied(err) && !kube.Denied(a.renewErr) {
		a.hub.Client.Relist()
	}
	a.renewErr = err
}

// NoteIdle says that this replica is not renewing the Lease, so that its last failure no longer counts as a fault.
func (a *Access) NoteIdle() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.renewErr = nil
}

// Describe fills in the part of the cluster state that says how this member stands with the hub.
func (a *Access) Describe(state *clusterstate.State) {
	state.Fault = a.State().Fault
	a.identity.mu.Lock()
	defer a.identity.mu.Unlock()
	state.Instance, state.Rival = ptr.Deref(a.identity.predecessor, a.identity.instance), a.identity.rival
}

// Adopt takes over what another replica has found out while it led. resigned is true if that replica shut down in good order.
func (a *Access) Adopt(state clusterstate.State, resigned bool) {
	a.identity.mu.Lock()
	defer a.identity.mu.Unlock()
	a.identity.rival, a.identity.predecessor = nil, nil
	// A cluster that has since been given an ID of its own has no rival for that ID.
	if state.ClusterID == a.hub.ClusterID {
		a.identity.rival = state.Rival
		// A stored state may record the stop only as its fault.
		if state.Rival == nil && state.Fault == credential.IDTaken {
			a.identity.stop(true)
		}
	}
	if resigned && a.identity.rival == nil {
		a.identity.predecessor = &state.Instance
	}
}
