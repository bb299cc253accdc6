package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/cli/membership"
	"github.com/clusterset/clusterset/internal/cli/plan"

	"github.com/spf13/pflag"
)

type leaveOptions struct {
	clusterID string
	localOnly bool
	timeout   time.Duration
	consent   plan.Consent
}

func (o *leaveOptions) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.clusterID, "cluster-id", "", "This cluster's ID, if neither the install nor its credential has it any longer")
	flags.BoolVar(&o.localOnly, "local-only", false, "Leave the hub alone, as it is gone or has forgotten this cluster")
	addTimeoutFlag(flags, &o.timeout)
	o.consent.AddFlags(flags)
}

func (*leaveOptions) Validate([]string) error { return nil }

func (o *leaveOptions) Run(ctx context.Context, s *session) error {
	leave := &membership.Leave{Target: s.Target, ClusterID: o.clusterID, Timeout: o.timeout}
	if err := leave.Check(ctx); err != nil {
		return err
	}
	var onHub []plan.Change
	if !o.localOnly {
		client, err := s.administerHub(ctx)
		if err != nil {
			return errors.Join(err, errors.New("--local-only leaves without the hub"))
		}
		onHub, err = leave.PlanHubSide(ctx, client)
		if err != nil {
			return err
		}
	}
	here, err := leave.PlanMemberSide(ctx)
	if err != nil {
		return err
	}
	return o.consent.CarryOut(ctx, s.out, slices.Concat(onHub, here))
}
