package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/controller/imports"
	"github.com/clusterset/clusterset/internal/kube"

	"github.com/spf13/pflag"
)

type forgetOptions struct {
	id      string
	timeout time.Duration
	consent plan.Consent
}

func (o *forgetOptions) AddFlags(flags *pflag.FlagSet) {
	addTimeoutFlag(flags, &o.timeout)
	o.consent.AddFlags(flags)
}

func (o *forgetOptions) Validate(args []string) error {
	o.id = strings.ToLower(args[0])
	return nil
}

func (o *forgetOptions) Run(ctx context.Context, s *session) error {
	client, err := s.administerHub(ctx)
	if err != nil {
		return err
	}
	member, err := readMembership(ctx, client, o.id)
	if err != nil {
		return err
	}
	if !member.state.HasLedger() && len(member.state.Members) == 0 && len(member.accounts) == 0 {
		return errNoLedger(client)
	}
	if !member.state.StandingOf(o.id).Silent {
		s.out.Warn("%s is live, and will keep what it has imported: `kubectl clusterset leave` there cleans up both sides", o.id)
	}
	departure := s.departure(o.id, o.timeout)
	departure.Imported, err = importsFrom(ctx, s.Cluster, o.id)
	if err != nil { // the context may well be the dead cluster's
		s.out.Warn("going by the hub alone: %v", kube.Cause(err))
	}
	revocation, err := s.revoke(ctx, client, member.account)
	if err != nil {
		return err
	}
	return o.consent.CarryOut(ctx, s.out, slices.Concat(revocation, member.state.PlanDeparture(departure)))
}

// importsFrom reports whether the controller has given a cluster anything of a member's.
func importsFrom(ctx context.Context, cluster *kube.Client, member string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, optionalTimeout)
	defer cancel()
	others, err := imports.OtherMembers(ctx, cluster, "")
	return slices.Contains(others, member), err
}
