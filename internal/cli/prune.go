package cli

import (
	"context"

	"github.com/clusterset/clusterset/internal/cli/membership"
	"github.com/clusterset/clusterset/internal/cli/plan"

	"github.com/spf13/pflag"
)

type pruneOptions struct {
	clusterID string
	consent   plan.Consent
}

func (o *pruneOptions) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.clusterID, "cluster-id", "", "This cluster's ID, for its holds on the hub, if the Corefile no longer has it")
	o.consent.AddFlags(flags)
}

func (*pruneOptions) Validate([]string) error { return nil }

func (o *pruneOptions) Run(ctx context.Context, s *session) error {
	changes, err := membership.PlanPrune(ctx, s.Target, o.clusterID)
	if err != nil {
		return err
	}
	return o.consent.CarryOut(ctx, s.out, changes)
}
