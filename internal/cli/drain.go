package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/membership"
	"github.com/clusterset/clusterset/internal/cli/output"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/traffic"

	"github.com/spf13/pflag"
)

// proxySyncTime allows for kube-proxy to follow a change to a derived Service's slices.
const proxySyncTime = 2 * time.Second

func addTimeoutFlag(flags *pflag.FlagSet, timeout *time.Duration) {
	flags.DurationVar(timeout, "timeout", time.Minute, "How long to wait for the live members to apply it")
}

type drainOptions struct {
	id      string
	drained bool // false for undrain
	here    bool
	timeout time.Duration
	consent plan.Consent
}

func (o *drainOptions) AddFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&o.here, "here", false, "Only for this cluster's clients; it is stored here, and needs no hub")
	addTimeoutFlag(flags, &o.timeout)
	o.consent.AddFlags(flags)
}

func (o *drainOptions) Validate(args []string) error {
	o.id = strings.ToLower(args[0])
	return nil
}

func (o *drainOptions) Run(ctx context.Context, s *session) error {
	if o.here {
		return o.runHere(ctx, s)
	}
	client, err := s.administerHub(ctx)
	if err != nil {
		return err
	}
	state, err := hub.ReadState(ctx, client)
	switch {
	case err != nil:
		return err
	case state.LeasesDenied != nil:
		return state.LeasesDenied
	case !state.Knows(o.id):
		return fmt.Errorf("the hub in the %s namespace of %s has no member %s: `kubectl clusterset members` lists them",
			client.Namespace, client.Host, model.Quote(o.id))
	case o.drained:
		printKept(s.out, o.id, survey.KeptIfDrained(state, o.id))
	}
	if !o.drained && s.readController(ctx).DrainsHere.Drains[o.id].Drained {
		s.out.Warn("%s stays drained for this cluster's clients: `kubectl clusterset undrain %[1]s --here` ends that", o.id)
	}
	mark, isNew := state.MarkFor(o.id, o.drained)
	await := func(ctx context.Context) error { return o.awaitApplied(ctx, s, client, mark) }
	var changes []plan.Change
	if isNew {
		changes = append(changes, plan.Change{
			Action: "mark",
			Object: fmt.Sprintf("%s, in the hub's Lease %s", mark, hub.DrainName(o.id)),
			Apply:  func(ctx context.Context) error { return mark.Store(ctx, client) },
		})
	}
	switch {
	case isNew || len(yetToApply(state, mark)) > 0:
		changes = append(changes, plan.Change{Action: "wait", Object: "until the live members have applied that", Apply: await})
	case !o.consent.IsDryRun(): // an earlier run may have been cut short, a moment ago
		if err := await(ctx); err != nil {
			return err
		}
	}
	return o.consent.CarryOut(ctx, s.out, changes)
}

func printKept(out *output.Printer, id string, kept []survey.Kept) {
	if len(kept) == 0 {
		out.Say("Another live member can take over each service that %s serves.", id)
		return
	}
	out.Say("Only %s serves these, or one of their ports or address families, so it will keep that traffic:", id)
	for _, one := range kept {
		if one.Reason == traffic.OwnNodes {
			out.Say("  %s, for its own clients, as internalTrafficPolicy is Local", one.Service)
		} else {
			out.Say("  %s", one.Service)
		}
	}
}

// yetToApply lists the members that a drain must wait for.
func yetToApply(state *hub.State, mark hub.DrainMark) []string {
	live, silent := state.Lagging(mark.AppliedBy)
	if len(silent) == len(state.Present()) { // as they all are when the hub is just back
		return []string{"any member at all"}
	}
	return live
}

func (o *drainOptions) awaitApplied(ctx context.Context, s *session, client *kube.Client, mark hub.DrainMark) error {
	state, err := hub.AwaitMembers(ctx, client, o.timeout, func(state *hub.State) []string { return yetToApply(state, mark) })
	if err != nil {
		return err
	}
	_, silent := state.Lagging(mark.AppliedBy)
	if len(silent) > 0 {
		s.out.Warn("these are silent, and will apply it when they return: %s", strings.Join(silent, ", "))
	}
	older, _ := state.Lagging(func(member *hub.MemberLease) bool { return member.ChecksCopies })
	if len(older) > 0 {
		s.out.Warn("these run an earlier release, which does not check that its derived Services have followed: %s", strings.Join(older, ", "))
	}
	if !mark.Drained {
		return nil
	}
	return s.awaitClients(ctx, "The live members have")
}

func (o *drainOptions) runHere(ctx context.Context, s *session) error {
	v, err := survey.Take(ctx, s.Target)
	if err != nil {
		return err
	}
	order := membership.DrainHere{Cluster: s.Cluster, ID: o.id, Drained: o.drained, Timeout: o.timeout}
	changes, err := order.Plan(v.Exports.Controller)
	if err != nil {
		return err
	}
	if o.drained {
		printKept(s.out, o.id, v.KeptIfDrainedHere(o.id))
		await := func(ctx context.Context) error { return s.awaitClients(ctx, "This cluster has") }
		changes = append(changes, plan.Change{Action: "wait", Object: "until its clients have followed", Apply: await})
	} else if v.Exports.Seen.Members[o.id].Drain.Drained {
		s.out.Warn("%s stays drained, as the hub drains it for every member: `kubectl clusterset undrain %[1]s` ends that", o.id)
	}
	return o.consent.CarryOut(ctx, s.out, changes)
}

// awaitClients waits out the answers that clients have cached. It goes by this cluster's TTL, or the default if it cannot be read.
func (s *session) awaitClients(ctx context.Context, whoHas string) error {
	finding, cancel := context.WithTimeout(ctx, install.OptionalTimeout)
	defer cancel()
	installs, _ := s.FindInstalls(finding)
	pause := max(time.Duration(installs.Settings().TTL)*time.Second, proxySyncTime)
	s.out.Say("%s applied it. Waiting %s more, for kube-proxy and cached answers.", whoHas, pause)
	run.Sleep(ctx, pause)
	return ctx.Err()
}
