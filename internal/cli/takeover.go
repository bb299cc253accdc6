package cli

import (
	"context"
	"time"

	"github.com/clusterset/clusterset/internal/cli/membership"
	"github.com/clusterset/clusterset/internal/cli/plan"

	"github.com/spf13/pflag"
)

type takeOverOptions struct {
	timeout time.Duration
	consent plan.Consent
}

func (o *takeOverOptions) AddFlags(flags *pflag.FlagSet) {
	flags.DurationVar(&o.timeout, "timeout", time.Minute, "How long to wait for the controller to have the ID")
	o.consent.AddFlags(flags)
}

func (*takeOverOptions) Validate([]string) error { return nil }

func (o *takeOverOptions) Run(ctx context.Context, s *session) error {
	changes, err := membership.PlanTakeOver(ctx, s.Target, o.timeout)
	if err != nil {
		return err
	}
	return o.consent.CarryOut(ctx, s.out, changes)
}
