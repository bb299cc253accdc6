// Package state publishes what the controller's leader knows in the cluster state, and passes the operator's orders there on to health.
//
// The cluster state is how knowledge survives a change of leader while the hub is down. Every replica loads it while it follows,
// and a new leader loads it once more before it does any work. An order counts as applied only once the traffic follows it.
package state

import (
	"context"
	"maps"
	"net/netip"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/controller/checks"
	"github.com/clusterset/clusterset/internal/controller/extend"
	"github.com/clusterset/clusterset/internal/controller/health"
	"github.com/clusterset/clusterset/internal/controller/hubaccess"
	"github.com/clusterset/clusterset/internal/controller/imports"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
)

const tick = 250 * time.Millisecond

// Keeper connects the controller's parts to the cluster state. It is the Handover of the controller's StateMap.
type Keeper struct {
	Replicas *Replicas
	// Loaded is given each state that another replica has saved, once this replica has taken it over.
	Loaded run.Handlers[clusterstate.State]
	// Saving is given the members' part of the state whenever the leader looks at whether it needs saving.
	Saving run.Handlers[clusterstate.State]

	stored   *reconcile.StateMap
	members  *health.Members
	checker  *checks.Checker
	access   *hubaccess.Access
	extender *extend.Extender
	importer *imports.Importer

	mu sync.Mutex
	// drainsText is the DrainsHere as they were last read, and drains is their decoded form.
	drainsText string
	drains     map[hub.DrainScope]hub.Drain
	// applied has those of the drains that the cluster's traffic follows.
	applied map[hub.DrainScope]hub.Drain
}

// NewKeeper returns a keeper for a replica that answers probes at an address, which may be zero.
func NewKeeper(
	stored *reconcile.StateMap,
	members *health.Members,
	checker *checks.Checker,
	access *hubaccess.Access,
	extender *extend.Extender,
	importer *imports.Importer,
	address netip.AddrPort,
) *Keeper {
	k := &Keeper{stored: stored, members: members, checker: checker, access: access, extender: extender, importer: importer}
	k.Replicas, k.applied = newReplicas(address), map[hub.DrainScope]hub.Drain{}
	stored.Open = clusterstate.Data
	stored.Changed.Add(k.readDrains)
	return k
}

// Run keeps this replica's address in the cluster state, and notes which drains have been applied, until ctx ends.
// working reports whether this replica leads and its caches of the cluster are current.
func (k *Keeper) Run(ctx context.Context, working func() bool) {
	// A write that fails is tried again at the next tick, and the leader's own writes report any lasting cause.
	for run.Sleep(ctx, tick) {
		list, _ := k.stored.Get(clusterstate.ReplicasKey)
		if k.Replicas.sync(list, func(wanted string) error { return k.stored.Set(ctx, clusterstate.ReplicasKey, wanted) }) != nil {
			run.Sleep(ctx, time.Second)
		}
		if !working() {
			continue
		}
		pending, text := k.pendingDrains()
		// The drains must outlast the deletion of the ConfigMap.
		if _, present := k.stored.Get(clusterstate.DrainsKey); !present && text != "" {
			_ = k.stored.Set(ctx, clusterstate.DrainsKey, text)
		}
		for scope, drain := range pending {
			if k.importer.Progress.HasApplied(scope) {
				k.mu.Lock()
				k.applied[scope] = drain
				k.mu.Unlock()
			}
		}
	}
}

func (k *Keeper) readDrains(data map[string]string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if text, present := data[clusterstate.DrainsKey]; present && text != k.drainsText {
		k.drainsText, k.drains = text, clusterstate.ParseDrainsHere(text).Drains
		k.members.SetDrainsHere(k.drains)
	}
}

// pendingDrains returns the orders that the cluster's traffic is not yet known to follow, and the text of all orders.
func (k *Keeper) pendingDrains() (pending map[hub.DrainScope]hub.Drain, text string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.DeleteFunc(k.applied, func(scope hub.DrainScope, drain hub.Drain) bool { return k.drains[scope] != drain })
	pending = maps.Clone(k.drains)
	maps.DeleteFunc(pending, func(scope hub.DrainScope, drain hub.Drain) bool { return k.applied[scope] == drain })
	return pending, k.drainsText
}

// Save implements reconcile.Handover.
func (k *Keeper) Save() (text, withoutFigures string) {
	state := k.members.Describe()
	k.Saving.Notify(state)
	k.access.Describe(&state)
	state.Excess = k.importer.Limits.Excess()
	pastLimit := k.checker.PastLimit()
	state.Unchecked = pastLimit[:min(len(pastLimit), clusterstate.MaxUnchecked)]
	state.ChecksOff, state.ExtendsServices = !k.checker.IsOn(), k.extender.IsOn
	k.mu.Lock()
	state.AppliedHere = maps.Clone(k.applied)
	k.mu.Unlock()
	text = state.String()

	for member, probe := range state.Probes {
		state.Probes[member] = probe.WithoutFigures()
	}
	state.Excess = nil
	return text, state.String()
}

// Load implements reconcile.Handover.
func (k *Keeper) Load(text string, resigned bool) {
	if state := clusterstate.ParseState(text); state.Members != nil {
		k.access.Adopt(state, resigned)
		k.members.Adopt(state)
		k.Loaded.Notify(state)
	}
}
