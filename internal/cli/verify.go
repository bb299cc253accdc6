package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/cli/output"
	"github.com/clusterset/clusterset/internal/cli/replica"
	"github.com/clusterset/clusterset/internal/cli/verify"

	"github.com/spf13/pflag"
)

type verifyOptions struct {
	verify.Options
	server string
}

func (o *verifyOptions) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.server, "server", "", "The DNS server to ask, as HOST[:PORT]; by default a pod of the plugin's, by port-forward")
	flags.DurationVar(&o.Timeout, "timeout", 30*time.Second, "How long to wait for each check to pass")
	flags.BoolVar(&o.FromPod, "from-pod", false, "Also ask from a throwaway pod, which tests a pod's whole way to the plugin")
	flags.StringVar(&o.Image, "image", "busybox:1.37", "That pod's image, which needs sh, grep and nslookup")
	flags.StringToStringVar(&o.Labels, "labels", nil, "Labels for the throwaway imports, if the Corefile filters by label")
}

func (*verifyOptions) Validate([]string) error { return nil }

func (o *verifyOptions) Run(ctx context.Context, s *session) error {
	installs, err := s.FindInstalls(ctx)
	if err != nil {
		return err
	}
	server, err := replica.Find(ctx, s.Target, installs.Serving(), o.server)
	if err != nil {
		return fmt.Errorf("%w; name a DNS server with --server", err)
	}
	s.out.Say("Asking %s.", server.Name)
	verifier := verify.Verifier{Options: o.Options, Target: s.Target, Settings: installs.Settings(), Server: server, Say: s.out.Say}
	checks, err := verifier.Run(ctx)
	err = errors.Join(output.Show(s.out, map[string][]verify.Check{"checks": checks}, func() {}), err)
	if err == nil && slices.ContainsFunc(checks, func(check verify.Check) bool { return !check.Passed }) {
		return errReported
	}
	return err
}
