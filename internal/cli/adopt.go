package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/clusterset/clusterset/internal/cli/adopt"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/cli/replica"

	"github.com/spf13/pflag"
)

type adoptOptions struct {
	server  string
	timeout time.Duration
	consent plan.Consent
}

func (o *adoptOptions) AddFlags(flags *pflag.FlagSet) {
	addDNSServerFlag(flags, &o.server)
	flags.DurationVar(&o.timeout, "timeout", 5*time.Minute, "How long to wait, each time, for the controller and the allocator")
	o.consent.AddFlags(flags)
}

func (*adoptOptions) Validate([]string) error { return nil }

func (o *adoptOptions) Run(ctx context.Context, s *session) error {
	adoption := &adopt.Adoption{Target: s.Target, Timeout: o.timeout}
	changes, err := adoption.Plan(ctx)
	if err != nil {
		return err
	}
	if err := o.consent.Make(ctx, s.out, changes); err != nil {
		return err
	}
	left, err := adoption.Leftovers(ctx)
	if err != nil {
		return err
	}
	if len(left) > 0 {
		s.out.Say("This is left of Lighthouse, and is yours to delete once every cluster has adopted:")
		for _, what := range left {
			s.out.Say("  %s", what)
		}
		s.out.Warn("Lighthouse's own uninstall deletes every ServiceImport, ours too: " +
			"do not run `subctl uninstall`, or turn its service discovery off")
	}
	if len(changes) == 0 || o.consent.IsDryRun() {
		return nil
	}
	return o.confirm(ctx, s, adoption)
}

func (o *adoptOptions) confirm(ctx context.Context, s *session, adoption *adopt.Adoption) error {
	confirmation, err := adoption.Confirm(ctx, o.server)
	switch {
	case err != nil:
		return err
	case confirmation.Result == replica.Differs:
		return fmt.Errorf("the imports are taken over, but %s", confirmation)
	case confirmation.Result == replica.Agrees:
		s.out.Say("Done.")
	default:
		s.out.Say("The imports are taken over. Not checked: their answers, as no replica could be asked: %s.", confirmation.Detail)
	}
	return nil
}
