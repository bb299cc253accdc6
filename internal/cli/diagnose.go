package cli

import (
	"context"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/diagnose"
	"github.com/clusterset/clusterset/internal/cli/judge"
	"github.com/clusterset/clusterset/internal/cli/output"

	"github.com/spf13/pflag"
)

type diagnoseOptions struct{}

func (*diagnoseOptions) AddFlags(*pflag.FlagSet) {}

func (*diagnoseOptions) Validate([]string) error { return nil }

func (*diagnoseOptions) Run(ctx context.Context, s *session) error {
	findings, err := diagnose.Run(ctx, s.Target)
	if err != nil {
		return err
	}
	count := map[judge.Severity]int{}
	for _, finding := range findings {
		count[finding.Severity]++
	}
	err = output.Show(s.out, map[string][]judge.Finding{"findings": findings}, func() {
		for _, f := range findings {
			s.out.Say("%s (%s): %s", strings.ToUpper(string(f.Severity)), f.Check, f.Message)
			s.out.Say("    Fix: %s", f.Fix)
		}
		if count[judge.SeverityProblem]+count[judge.SeverityUnknown] == 0 {
			s.out.Say("No problems found.")
		}
	})
	switch {
	case err != nil:
		return err
	case count[judge.SeverityProblem] > 0:
		return errReported
	case count[judge.SeverityUnknown] > 0:
		s.out.Say("Whether all is well is unknown, as not every check could be made.")
		return errUnknown
	}
	return nil
}
