// Package hubpool is `allocate CIDR...` with the ledger on a hub. It works in two stages. On the hub, the claim reconciler
// gives addresses to services' records just as it would to imports. Each member then copies them from the records to its imports.
//
// A service has one record, and every write to it has a resourceVersion precondition, so all members agree on its address. A member
// writes its hold into the record before it patches its import, so the hub never frees an address that an import has or may yet get.
// After the hub has lost data, no new address is given until the members have put theirs back, or a deadline has passed.
package hubpool

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/claim"
	"github.com/clusterset/clusterset/allocator/internal/mode"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
)

// staleAfter is how long a service may lose every race before the watches are taken to have lost their place.
const staleAfter = 10 * time.Second

// hubPool is a Member that works only while its settings and the hub's agree, and that recovers when the hub has lost data.
type hubPool struct {
	*Member
	elector  *reconcile.Elector
	saved    *reconcile.StateMap
	settings *settings
	recovery *recovery
	outdated *reconcile.Grace
}

// New returns the mode. Its leaders hand their memory of the hub on in a ConfigMap beside the elector's Lease.
func New(env mode.Env, cluster, hub *kube.Client, elector *reconcile.Elector) mode.Pool {
	p := &hubPool{elector: elector, outdated: reconcile.NewGrace(staleAfter, env.Schedule.AddAfter)}
	p.saved = reconcile.NewStateMap(cluster, elector, marks.AllocatorState, env.Log)
	p.settings = newSettings(env, cluster, hub, p.saved, func() { env.Schedule.Add(p.Keys()...) })
	p.recovery = newRecovery(p.settings, &memory{})
	claims := claim.Client{Cluster: cluster, Ledger: hub, HubNamespace: hub.Namespace}
	p.Member = NewMember(env, recordClient{hub}, claims, p.recovery)
	p.recovery.member = p.Member
	return p
}

func (p *hubPool) Run(ctx context.Context) {
	defer outcome.MeterHub(p.state)()
	health := kube.NewHealth(p.settings.env.Log, kube.Effects{Unsynced: "no address is assigned", Stale: "no address is assigned"})
	keepMemory := func(ctx context.Context) { p.saved.Run(ctx, p.recovery.memory, health) }
	run.Together(ctx, p.Member.Run, p.settings.run, p.recovery.run, keepMemory)
}

func (p *hubPool) Sync(ctx context.Context, key model.Key) error {
	p.recovery.checkImport(p.Imports.Cached(key))
	err := p.Member.Sync(ctx, key)
	p.outdated.Note(key, kube.Outdated(err))
	if kube.Outdated(err) && !p.outdated.StillWaiting(key) {
		p.outdated.Note(key, false)
		p.settings.hub.Relist()
	}
	if !reconcile.OnlyProblems(err) {
		return err
	}
	return errors.Join(err, p.repairClash(ctx, key))
}

func (p *hubPool) state() *credential.State {
	token := p.settings.hub.Token()
	state := &credential.State{Claims: credential.ClaimsOf(token)}
	err := cmp.Or(p.hubErr(), p.settings.err())
	// An error with a reason means that the hub answers but has other settings, which is no fault of the credential.
	if reconcile.ReasonOf(err) == "" {
		state.Fault = credential.FaultOf(err, token)
	}
	return state
}

// memoryErr keeps a leader from assigning before it has its predecessor's memory, without which it would miss a restore of the hub.
func (p *hubPool) memoryErr() error {
	err := p.saved.Err()
	if kube.Denied(err) {
		const fix = "grant create on configmaps, and get, list, watch and update on " + marks.AllocatorState
		return reconcile.Problemf(outcome.ReasonDenied, "%v; %s", err, fix)
	}
	if term, _ := p.elector.Term(); err != nil || (term != nil && !p.saved.Leading()) {
		return kube.ErrNotSynced
	}
	return nil
}

func (p *hubPool) Blocked() error {
	err := cmp.Or(p.hubErr(), p.settings.err())
	switch {
	case err == nil:
		return cmp.Or(p.memoryErr(), p.Member.Blocked())
	case errors.Is(err, kube.ErrNotSynced) || reconcile.ReasonOf(err) != "":
		return err
	case kube.Denied(err):
		what, fix := credential.FaultOf(err, p.settings.hub.Token()).Explain()
		return reconcile.Problemf(outcome.ReasonDenied, "%s (%v): %s", what, err, fix)
	}
	if kube.BadCertificate(err) {
		what, fix := credential.Certificate.Explain()
		return reconcile.Problemf(outcome.ReasonHubDown, "%s (%v): %s", what, kube.Cause(err), fix)
	}
	return reconcile.Problemf(outcome.ReasonHubDown,
		"cannot use the hub %s: %v; assigned addresses stay, and new imports wait", p.settings.hub.Host, kube.Cause(err))
}
