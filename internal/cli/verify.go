package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/cli/explain"
	"github.com/clusterset/clusterset/internal/cli/judge"
	"github.com/clusterset/clusterset/internal/cli/output"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/cli/replica"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/cli/verify"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/spf13/pflag"
)

type verifyOptions struct {
	verify.Options
	name, server string
	consent      plan.Consent
}

func (o *verifyOptions) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.server, "server", "", "The DNS server to ask, as HOST[:PORT]; by default a pod of the plugin's, by port-forward")
	flags.DurationVar(&o.Timeout, "timeout", 30*time.Second, "How long to wait for each check to pass")
	flags.BoolVar(&o.FromPod, "from-pod", false, "Also ask from a throwaway pod, which tests a pod's whole way to the plugin")
	flags.StringVar(&o.Image, "image", "busybox:1.37", "That pod's image, which needs sh, grep, nslookup and nc")
	flags.StringToStringVar(&o.Labels, "labels", nil, "Labels for the throwaway imports, if the Corefile filters by label; with NAME, "+
		"for the pod, so that NetworkPolicies take it for a client")
	o.consent.AddFlags(flags)
}

func (o *verifyOptions) Validate(args []string) error {
	switch {
	case len(args) == 0 && o.consent.IsDryRun():
		return errors.New("--dry-run needs a service's name")
	case len(args) == 0:
	case args[0] == "":
		return errors.New("the service's name is empty")
	case o.server != "":
		return errors.New("--server cannot go with a name, which the pod looks up as any client does")
	default:
		o.name = args[0]
	}
	return nil
}

func (o *verifyOptions) Run(ctx context.Context, s *session) error {
	if o.name != "" {
		return o.runForService(ctx, s)
	}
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
	return showChecks(s, checks, err)
}

func (o *verifyOptions) runForService(ctx context.Context, s *session) error {
	v, err := survey.TakeFor(ctx, s.Target, explain.NamespaceOf(o.name, s.Cluster.Namespace))
	if err != nil {
		return err
	}
	qname, err := explain.Qualify(o.name, s.Cluster.Namespace, v.Zone())
	if err != nil {
		return err
	}
	name, _ := v.Responder().Find(v.Snapshot, qname)
	if name.Service == nil {
		return fmt.Errorf("there is no import %s: `kubectl clusterset explain` tells more", model.Quote(o.name))
	}
	service := v.Services[name.Key]
	destinations, skipped := verify.Destinations(service, judge.Decide(v, service), survey.Domain(v.Settings, name.Key))
	for _, what := range skipped {
		s.out.Say("Not checked: %s.", what)
	}
	if len(destinations) == 0 {
		return fmt.Errorf("%s has no TCP port to connect to", name.Key)
	}
	const notice = "A throwaway pod in the namespace %s will connect to these, and send nothing. The application may log that."
	s.out.Say(notice, s.Cluster.Namespace)
	for _, destination := range destinations {
		s.out.Say("  %s", destination)
	}
	if agreed, err := o.consent.Ask(ctx, s.out, "Connect?"); !agreed {
		return err
	}
	verifier := verify.Verifier{Options: o.Options, Target: s.Target, Say: s.out.Say}
	checks, err := verifier.Connect(ctx, destinations)
	return showChecks(s, checks, err)
}

// showChecks prints the checks for a program to read, and fails if one has. err is what has ended the run.
func showChecks(s *session, checks []verify.Check, err error) error {
	err = errors.Join(output.Show(s.out, map[string][]verify.Check{"checks": checks}, func() {}), err)
	if err == nil && slices.ContainsFunc(checks, func(check verify.Check) bool { return !check.Passed }) {
		return errReported
	}
	return err
}
