package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/membership"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/cli/preview"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/spf13/pflag"
)

// proxySyncTime allows for kube-proxy to follow a change to a derived Service's slices.
const proxySyncTime = 2 * time.Second

func addTimeoutFlag(flags *pflag.FlagSet, timeout *time.Duration) {
	flags.DurationVar(timeout, "timeout", time.Minute, "How long to wait for the live members to apply it")
}

// drainOptions serves both `drain` and `undrain`. Its field drained is false for `undrain`.
type drainOptions struct {
	target   hub.DrainScope
	services []string
	drained  bool
	here     bool
	reason   string
	timeout  time.Duration
	consent  plan.Consent
}

func (o *drainOptions) AddFlags(flags *pflag.FlagSet) {
	flags.StringArrayVar(&o.services, "service", nil, "Only that member's export of one service, as NAMESPACE/NAME")
	flags.BoolVar(&o.here, "here", false, "Only for this cluster's clients; it is stored here, and needs no hub")
	flags.StringVar(&o.reason, "reason", "", "Why you do this; explain and the Events show it")
	addTimeoutFlag(flags, &o.timeout)
	o.consent.AddFlags(flags)
}

// Validate refuses an empty --service, which an unset shell variable can produce, and which would drain the whole member.
func (o *drainOptions) Validate(args []string) error {
	member := strings.ToLower(args[0])
	var service model.Key
	switch {
	case strings.Contains(member, "/"):
		return fmt.Errorf("%s is no member's ID: name a service with --service", model.Quote(member))
	case len(o.reason) > hub.MaxNoteBytes:
		return fmt.Errorf("--reason has %d bytes, and may have at most %d", len(o.reason), hub.MaxNoteBytes)
	case !utf8.ValidString(o.reason):
		return errors.New("--reason is not UTF-8 text: check your terminal's encoding")
	case len(o.services) > 1:
		return errors.New("--service takes one service: run the command for each")
	case len(o.services) == 1:
		service = model.ParseKey(o.services[0])
		if !model.IsLabel(service.Namespace) || !model.IsLabel(service.Name) {
			return fmt.Errorf("--service %s: write NAMESPACE/NAME", model.Quote(o.services[0]))
		}
	}
	o.target = hub.ScopeOf(member, service)
	return nil
}

func (o *drainOptions) Run(ctx context.Context, s *session) error {
	if o.here {
		return o.runHere(ctx, s)
	}
	state, err := readHub(ctx, s.administerHub)
	if err != nil {
		return err
	}
	if err := membership.CheckScope(state, o.target); err != nil {
		return err
	}
	effects := preview.Drain(state, o.target)
	o.printEffects(s.out, effects)
	if !o.drained {
		o.warnOfOtherDrains(ctx, s, state)
	} else if partly := preview.PartlyKnown(state); len(partly) > 0 {
		s.out.Warn("it may keep more, as the hub does not know every accept-from of these: %s", strings.Join(partly, ", "))
	}

	mark, isNew := state.MarkFor(o.target, o.drained, hub.DrainNote{Reason: o.reason})
	changes, err := state.PlanRoomFor(mark)
	if err != nil {
		return err
	}
	var unmoved map[string]hub.SomeServices
	await := func(ctx context.Context) (err error) {
		unmoved, err = o.awaitApplied(ctx, s, state.Client, mark)
		return err
	}
	if isNew {
		changes = append(changes, plan.Change{
			Action: "mark",
			Object: fmt.Sprintf("%s, in the hub's Lease %s", mark, hub.DrainName(o.target)),
			Apply: func(ctx context.Context) error {
				mark.Note = o.note(ctx, s, state.Client)
				return mark.Store(ctx, state.Client)
			},
		})
	}
	switch {
	case isNew || len(membership.YetToApply(state, mark)) > 0:
		changes = append(changes, plan.Change{Action: "wait", Object: "until the live members have applied that", Apply: await})
	case !o.consent.IsDryRun():
		// The order is stored and applied, but a run that was interrupted a moment ago may not have waited for the clients.
		if err := await(ctx); err != nil {
			return err
		}
	}
	if err := o.consent.Make(ctx, s.out, changes); err != nil || o.consent.IsDryRun() {
		return err
	}
	return o.conclude(s.out, effects, unmoved, len(changes) > 0)
}

// note records who gives the order, when and why. The client is that of the cluster in which the order will be stored.
func (o *drainOptions) note(ctx context.Context, s *session, client *kube.Client) hub.DrainNote {
	note, err := membership.NewNote(ctx, client, o.reason)
	if err != nil {
		s.out.Warn("the record of this order will lack your name or the time: %v", kube.Cause(err))
	}
	return note
}

// warnOfOtherDrains says which other drains an undrain will leave in force.
func (o *drainOptions) warnOfOtherDrains(ctx context.Context, s *session, state *hub.State) {
	_, isService := o.target.Service()
	for _, other := range append(state.DrainedServices(), hub.DrainScope(o.target.Member())) {
		overlaps := other.Member() == o.target.Member() && (!isService || other == hub.DrainScope(other.Member()))
		if other != o.target && overlaps && state.DrainOf(other).Drained {
			s.out.Warn("%s stays drained: `kubectl clusterset undrain %s` ends that", other, other.Arguments())
		}
	}
	if s.readController(ctx).DrainsHere.Drains[o.target].Drained {
		s.out.Warn("%s stays drained for this cluster's clients: `kubectl clusterset undrain %s --here` ends that",
			o.target, o.target.Arguments())
	}
}

// awaitApplied returns, by member, the services whose traffic a drain has not moved there.
func (o *drainOptions) awaitApplied(
	ctx context.Context,
	s *session,
	client *kube.Client,
	mark hub.DrainMark,
) (map[string]hub.SomeServices, error) {
	state, err := hub.AwaitMembers(ctx, client, o.timeout, func(state *hub.State) []string { return membership.YetToApply(state, mark) })
	if err != nil {
		return nil, err
	}
	_, silent := state.Lagging(mark.AppliedBy)
	elsewhere := state.Elsewhere()
	if len(elsewhere) > 0 {
		s.out.Warn("these use another hub, so run this there too: %s", strings.Join(elsewhere, ", "))
	}
	silent = slices.DeleteFunc(silent, func(id string) bool { return slices.Contains(elsewhere, id) })
	if len(silent) > 0 {
		s.out.Warn("these are silent, and will apply it when they return: %s", strings.Join(silent, ", "))
	}
	if !mark.Drained {
		return nil, nil
	}
	unmoved := map[string]hub.SomeServices{}
	for id, member := range state.Members {
		if services := member.Unmoved[o.target]; services.Count > 0 && !state.HealthOf(id).Silent {
			unmoved[id] = services
		}
	}
	return unmoved, s.awaitClients(ctx, "The live members have")
}

func (o *drainOptions) runHere(ctx context.Context, s *session) error {
	v, err := survey.Take(ctx, s.Target)
	if err != nil {
		return err
	}
	order := membership.DrainHere{Target: s.Target, Scope: o.target, Drained: o.drained, Timeout: o.timeout}
	order.NewNote = func(ctx context.Context) hub.DrainNote { return o.note(ctx, s, s.Cluster) }
	changes, err := order.Plan(v)
	if err != nil {
		return err
	}
	seen := v.Exports.Seen
	o.printEffects(s.out, preview.DrainHere(v, o.target))
	if o.drained {
		await := func(ctx context.Context) error { return s.awaitClients(ctx, "This cluster has") }
		changes = append(changes, plan.Change{Action: "wait", Object: "until its clients have followed", Apply: await})
	} else if seen.Members[o.target.Member()].Drain.Drained || seen.ServiceDrains[o.target].Drained {
		s.out.Warn("%s stays drained, as the hub drains it for every member: `undrain` without --here ends that", o.target)
	}
	if err := o.consent.Make(ctx, s.out, changes); err != nil || o.consent.IsDryRun() {
		return err
	}
	// The imports now show what the cluster has in fact applied.
	if v, err = survey.Take(ctx, s.Target); err != nil {
		return err
	}
	effects, unmoved := preview.DrainHere(v, o.target), map[string]hub.SomeServices{}
	if services := servicesWhere(effects, func(e preview.Effect) bool { return len(e.UnmovedIn) > 0 }); services.Count > 0 {
		unmoved[v.ClusterID()] = services
	}
	return o.conclude(s.out, effects, unmoved, true)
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
