package cli

import (
	"context"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/membership"
	"github.com/clusterset/clusterset/internal/cli/plan"

	"github.com/spf13/pflag"
)

type uninstallOptions struct {
	corefileOnly bool
	clusterID    string
	consent      plan.Consent
}

func (o *uninstallOptions) AddFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&o.corefileOnly, "corefile-only", false,
		"Remove only our lines from the cluster's Corefile, which stops an allocator that runs there")
	flags.StringVar(&o.clusterID, "cluster-id", "", "This cluster's cluster_id, for its holds on the hub, if no Corefile has it any longer")
	o.consent.AddFlags(flags)
}

func (*uninstallOptions) Validate([]string) error { return nil }

func (o *uninstallOptions) Run(ctx context.Context, s *session) error {
	installs, err := s.FindInstalls(ctx)
	if err != nil {
		return err
	}
	hops := slices.DeleteFunc(installs.OnTheWay(), func(in *install.Install) bool { return in.Untrusted })
	if o.corefileOnly {
		hops = s.chosenHops(installs)
	}
	for _, advice := range untrustedCaches(installs, "uninstall --corefile-only") {
		s.out.Warn("not changing %s", advice)
	}
	changes, err := s.unwire(hops)
	if err != nil {
		return err
	}
	if len(installs.Of(install.ClusterDNS)) == 0 {
		if o.corefileOnly {
			return s.NoClusterDNS()
		}
		s.out.Warn("%v", s.NoClusterDNS())
	}
	if o.corefileOnly {
		return o.consent.CarryOut(ctx, s.out, changes)
	}
	uninstall := &membership.Uninstall{
		Target:    s.Target,
		Installs:  installs,
		ClusterID: o.clusterID,
		HubNamed:  s.hubIsNamed(),
		DryRun:    o.consent.IsDryRun(),
	}
	removals, err := uninstall.Plan(ctx)
	if err != nil {
		return err
	}
	return o.consent.CarryOut(ctx, s.out, slices.Concat(changes, removals))
}
