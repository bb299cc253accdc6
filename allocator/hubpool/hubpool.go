// Package hubpool is `allocate CIDR...` with the ledger on a hub. It works in two stages. On the hub, the claim reconciler
// gives addresses to services' records just as it would to imports. Each member then copies them from the records to its imports.
package hubpool

import (
	"cmp"
	"context"
	"errors"

	"github.com/clusterset/clusterset/allocator/internal/claim"
	"github.com/clusterset/clusterset/allocator/internal/mode"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
)

// hubPool is a Member that works only while its settings and the hub's agree.
type hubPool struct {
	*Member
	settings *settings
	cluster  *kube.Client
}

// New returns the mode.
func New(env mode.Env, cluster, hub *kube.Client, leadership reconcile.Leadership) mode.Pool {
	p := &hubPool{cluster: cluster}
	p.settings = newSettings(env, hub, leadership, func() { env.Schedule.Add(p.Keys()...) })
	claims := claim.Client{Cluster: cluster, Ledger: hub, HubNamespace: hub.Namespace}
	p.Member = NewMember(env, recordClient{hub}, claims, p.settings.longestQuarantine)
	return p
}

func (p *hubPool) Run(ctx context.Context) {
	defer outcome.MeterHub(p.state)()
	renew := func(ctx context.Context) {
		credential.KeepRenewed(ctx, p.cluster, p.settings.hub.Target, p.settings.env.Log)
	}
	run.Together(ctx, p.Member.Run, p.settings.run, renew)
}

func (p *hubPool) state() *credential.State {
	token := p.settings.hub.Token()
	state := &credential.State{Claims: credential.ClaimsOf(token)}
	err := cmp.Or(p.hubErr(), p.settings.err())
	if reconcile.ReasonOf(err) == "" { // else the hub answers, and disagrees
		state.Fault = credential.FaultOf(err, token)
	}
	return state
}

func (p *hubPool) Blocked() error {
	err := cmp.Or(p.hubErr(), p.settings.err())
	switch {
	case err == nil:
		return p.Member.Blocked()
	case errors.Is(err, kube.ErrNotSynced) || reconcile.ReasonOf(err) != "":
		return err
	case kube.Denied(err):
		what, fix := credential.FaultOf(err, p.settings.hub.Token()).Explain()
		return reconcile.Problemf(outcome.ReasonDenied, "%s (%v): %s", what, err, fix)
	}
	return reconcile.Problemf(outcome.ReasonHubDown,
		"cannot use the hub %s: %v; assigned addresses stay, and new imports wait", p.settings.hub.Host, kube.Cause(err))
}
