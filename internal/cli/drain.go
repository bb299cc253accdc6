package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/spf13/pflag"
)

const (
	pollEvery = 250 * time.Millisecond
	// proxySyncTime allows for the plugin to change a derived Service's slices, and for kube-proxy to follow.
	proxySyncTime = 2 * time.Second
)

func addTimeoutFlag(flags *pflag.FlagSet, timeout *time.Duration) {
	flags.DurationVar(timeout, "timeout", time.Minute, "How long to wait for the live members to apply it")
}

type drainOptions struct {
	id      string
	drained bool // false for undrain
	timeout time.Duration
	consent plan.Consent
}

func (o *drainOptions) AddFlags(flags *pflag.FlagSet) {
	addTimeoutFlag(flags, &o.timeout)
	o.consent.AddFlags(flags)
}

func (o *drainOptions) Validate(args []string) error {
	o.id = strings.ToLower(args[0])
	return nil
}

func (o *drainOptions) Run(ctx context.Context, s *session) error {
	client, err := s.administerHub(ctx)
	if err != nil {
		return err
	}
	stored, err := survey.ReadHubExports(ctx, client)
	if err != nil || stored.Denied != nil {
		return cmp.Or(err, stored.Denied)
	}
	if err := checkDrainable(stored, o.id); err != nil {
		return err
	}
	if o.drained {
		listSoleServices(s, stored, o.id)
	}
	return o.consent.CarryOut(ctx, s.out, s.planDrain(stored, o.id, o.drained, o.timeout))
}

// checkDrainable takes a member whose Lease the hub has lost, if anything else still speaks of it.
func checkDrainable(stored *survey.HubExports, id string) error {
	exports := slices.ContainsFunc(stored.Objects, func(object *hub.Object) bool { return object.Member == id })
	if slices.Contains(stored.Present(), id) || exports || stored.DrainOf(id).Stamp != 0 {
		return nil
	}
	return fmt.Errorf("the hub in the %s namespace of %s has no member %s: `kubectl clusterset members` lists them",
		stored.Namespace, stored.Host, model.Quote(id))
}

func listSoleServices(s *session, stored *survey.HubExports, id string) {
	sole := stored.ServedOnlyBy(id)
	if len(sole) == 0 {
		s.out.Say("Another live member can take over each service that %s serves.", id)
		return
	}
	s.out.Say("Only %s serves these, or one of their ports or address families, so it will keep that traffic:", id)
	for _, key := range sole {
		s.out.Say("  %s", key)
	}
}

func (s *session) planDrain(stored *survey.HubExports, id string, drained bool, timeout time.Duration) (changes []plan.Change) {
	mark := stored.MarkOf(id)
	latest := stored.DrainOf(id)
	if mark.Drain != latest || mark.Drained != drained {
		mark.Drain = hub.Drain{Drained: drained, Stamp: max(hub.Stamp(stored.Now.UnixMicro()), latest.Stamp+1)}
		word := map[bool]string{true: "drained", false: "not drained"}[drained]
		changes = append(changes, plan.Change{
			Action: "mark",
			Object: fmt.Sprintf("%s as %s, in the hub's Lease %s", id, word, hub.DrainName(id)),
			Apply:  func(ctx context.Context) error { return mark.Store(ctx, stored.Client) },
		})
	}
	shows := func(member *hub.Member) bool { return member.Drains[id].Stamp >= mark.Stamp }
	awaited := func(now *survey.HubExports) []string {
		live, silent := now.Lagging(shows)
		if len(silent) == len(now.Present()) { // as they all are when the hub is just back
			return []string{"any member at all"}
		}
		return live
	}
	if len(changes) == 0 && len(awaited(stored)) == 0 {
		return nil
	}
	const until = "until the live members have applied that"
	return append(changes, plan.Change{Action: "wait", Object: until, Apply: func(ctx context.Context) error {
		now, err := awaitMembers(ctx, stored.Client, timeout, awaited)
		if err != nil {
			return err
		}
		_, silent := now.Lagging(shows)
		if len(silent) > 0 {
			s.out.Warn("these are silent, and will apply it when they return: %s", strings.Join(silent, ", "))
		}
		if !drained {
			return nil
		}
		return s.awaitClients(ctx)
	}})
}

// awaitMembers returns the hub's Leases once no member is awaited.
func awaitMembers(
	ctx context.Context,
	client *kube.Client,
	timeout time.Duration,
	awaited func(*survey.HubExports) []string,
) (*survey.HubExports, error) {
	for deadline := time.Now().Add(timeout); ; {
		stored, err := survey.ReadHubLeases(ctx, client)
		if err != nil {
			return nil, err
		}
		left := awaited(stored)
		switch {
		case len(left) == 0:
			return stored, nil
		case time.Now().After(deadline):
			return nil, fmt.Errorf("after %s it still waits for %s: read the controller's log there", timeout, strings.Join(left, ", "))
		case !run.Sleep(ctx, pollEvery):
			return nil, ctx.Err()
		}
	}
}

// awaitClients waits out the answers that clients have cached. It goes by this cluster's TTL, or the default if it cannot be read.
func (s *session) awaitClients(ctx context.Context) error {
	finding, cancel := context.WithTimeout(ctx, optionalTimeout)
	defer cancel()
	installs, _ := s.FindInstalls(finding)
	pause := max(time.Duration(installs.Settings().TTL)*time.Second, proxySyncTime)
	s.out.Say("They have. Waiting %s more, for kube-proxy and cached answers.", pause)
	run.Sleep(ctx, pause)
	return ctx.Err()
}
