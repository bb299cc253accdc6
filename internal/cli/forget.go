package cli

import (
	"context"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/cli/membership"
	"github.com/clusterset/clusterset/internal/cli/plan"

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
	changes, err := membership.PlanForget(ctx, s.Target, client, o.id, o.timeout)
	if err != nil {
		return err
	}
	return o.consent.CarryOut(ctx, s.out, changes)
}
