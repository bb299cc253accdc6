package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/cli/replica"
	"github.com/clusterset/clusterset/internal/cli/wire"
	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/kube"

	"github.com/spf13/pflag"
)

type enableOptions struct {
	wiring   corefile.Wiring
	inPlace  bool
	shortcut bool
	flags    *pflag.FlagSet
	timeout  time.Duration
	consent  plan.Consent
}

func (o *enableOptions) AddFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&o.wiring.Forward, "forward", nil,
		"Forward the zone to these addresses; by default to the chart's Service, if there is one")
	flags.BoolVar(&o.inPlace, "in-place", false, "Run the plugin in the cluster's own CoreDNS, even if the chart's Deployment exists")
	flags.StringArrayVar(&o.wiring.Options, "option", nil, "A line for the plugin's block, such as 'cluster_id east'; implies --in-place")
	flags.BoolVar(&o.shortcut, "shortcut", false, "Answer a pod's first query, so a lookup takes one round trip; unset, it stays as it is")
	flags.BoolVar(&o.wiring.Force, "force", false,
		"Go on although the image, or a file that the Corefile imports, may make CoreDNS refuse the result")
	flags.DurationVar(&o.timeout, "timeout", 3*time.Minute, "How long to wait for the pods of the cluster's DNS to answer the zone")
	o.consent.AddFlags(flags)
	o.flags = flags
}

func (o *enableOptions) Validate([]string) error {
	o.wiring.Zones = []string{config.DefaultZone}
	o.inPlace = o.inPlace || len(o.wiring.Options) > 0
	return wire.Validate(o.wiring, o.inPlace)
}

func (o *enableOptions) Run(ctx context.Context, s *session) error {
	installs, err := s.FindInstalls(ctx)
	if err != nil {
		return err
	}
	own := installs.Chart()
	keepsBlock := o.changesOnlyTheShortcut(installs)
	o.inPlace = o.inPlace && !keepsBlock
	if own != nil && !o.inPlace && !keepsBlock && len(o.wiring.Forward) == 0 {
		o.wiring.Zones, o.wiring.Forward, err = s.forwardingTo(ctx, own)
		if err != nil {
			return err
		}
	}
	hops := s.chosenHops(installs)
	if len(hops) == 0 || (s.Corefile.Name == "" && len(installs.Of(install.ClusterDNS)) == 0) {
		return s.NoClusterDNS()
	}
	if err := s.checkSubmariner(ctx, installs); err != nil {
		return err
	}
	o.wiring.Zones, err = wire.KeepLighthouseZones(installs, hops, o.wiring, o.inPlace)
	if err != nil {
		return err
	}
	if o.shortcut || (!o.flags.Changed("shortcut") && hops.Shortcut() != "") {
		o.wiring.Shortcut, err = o.shortcutFor(ctx, s, installs, hops)
		if err != nil {
			return err
		}
	}
	if wire.NeedsClusterNames(installs, hops, o.wiring) {
		s.out.Warn("Lighthouse answers CLUSTER.SERVICE names, and the plugin does only with cluster_names: " +
			"set the chart's clusterNames=true, or pass --option cluster_names")
	}
	o.warnOfDiversions(s, installs, hops)
	o.askForPlugin(ctx, s, hops)
	changes, changed, err := s.planner().Enable(installs, hops, o.wiring, o.inPlace)
	if err != nil {
		return err
	}
	if o.consent.IsDryRun() {
		return o.consent.Make(ctx, s.out, changes)
	}
	waiter := o.waiter(s, installs)
	waiter.NoteEarlierRules(ctx, changed)
	if err := o.consent.Make(ctx, s.out, changes); err != nil {
		return err
	}
	unchecked, err := waiter.Await(ctx, hops)
	if err != nil {
		return err
	}
	unchecked = append(unchecked, untrustedCaches(installs, "enable")...)
	for _, what := range unchecked {
		s.out.Say("Not checked: %s.", what)
	}
	if len(unchecked) > 0 {
		s.out.Say("`kubectl clusterset verify --from-pod` tries a pod's whole way to the plugin.")
		return nil
	}
	s.out.Say("Done.")
	return nil
}

// warnOfDiversions warns of rules that take a name inside the zones away from the plugin. It goes by the Corefiles as they are before
// the change.
func (o *enableOptions) warnOfDiversions(s *session, installs, hops install.All) {
	for _, in := range hops {
		for _, name := range installs.Diverted(in, o.wiring.Zones, o.wiring.Forward) {
			s.out.Warn("%s has its own rule for %s, which takes that name from the plugin: remove those lines by hand", in, name)
		}
	}
}

// askForPlugin learns whether the cluster's CoreDNS has the plugin, if it is about to be given the directive.
func (o *enableOptions) askForPlugin(ctx context.Context, s *session, hops install.All) {
	for _, in := range hops.Of(install.ClusterDNS) {
		if len(o.wiring.Forward) > 0 || o.wiring.Force || (len(in.Settings) > 0 && !o.inPlace) {
			continue
		}
		for i := range in.Workloads {
			replica.AskForPlugin(ctx, s.Target, &in.Workloads[i])
		}
	}
}

// changesOnlyTheShortcut reports whether a plugin that runs in place should stay there, with its options.
func (o *enableOptions) changesOnlyTheShortcut(installs install.All) bool {
	runsInPlace := installs.Of(install.ClusterDNS).Serving() != nil
	return runsInPlace && o.flags.Changed("shortcut") && len(o.wiring.Options)+len(o.wiring.Forward) == 0
}

// shortcutFor returns the cluster domain to give the shortcut, or the reason why the cluster cannot take it. A shortcut that is merely
// being kept, in the same shape, is not checked again.
func (o *enableOptions) shortcutFor(ctx context.Context, s *session, installs, hops install.All) (string, error) {
	wasForwarded := len(hops.Of(install.ClusterDNS)) > 0 && len(hops[0].Settings) == 0
	if !o.shortcut && wasForwarded == (len(o.wiring.Forward) > 0) {
		return hops.Shortcut(), nil
	}
	domain, err := wire.ShortcutFor(installs, hops, o.wiring)
	if err != nil {
		return "", err
	}
	policy, err := s.PolicyAgainstShortcut(ctx, o.wiring.Zones, domain)
	switch {
	case policy != "":
		return "", wire.ErrNoShortcut(errors.New(policy))
	case kube.Denied(err):
		s.out.Warn("not checked for Cilium's toFQDNs rules, which the shortcut stops from matching: %v", err)
		return domain, nil
	}
	return domain, err
}

func (o *enableOptions) waiter(s *session, installs install.All) *wire.Waiter {
	zones := o.wiring.Zones
	// A clusterset directive that is there already keeps its zones.
	if len(o.wiring.Forward) == 0 && !o.inPlace {
		zones = installs.Settings().Zones
	}
	askPods := func(ctx context.Context, hop *install.Install) replica.Replies {
		return replica.AskPods(ctx, s.Target, hop, zones, o.wiring.Shortcut)
	}
	return &wire.Waiter{AskPods: askPods, Progress: s.out.Say, Timeout: o.timeout}
}

func (s *session) planner() wire.Planner { return wire.Planner{Cluster: s.Cluster, Warn: s.Warn} }

func (s *session) unwire(hops install.All) ([]plan.Change, error) { return s.planner().Disable(hops) }

func (s *session) checkSubmariner(ctx context.Context, installs install.All) error {
	patch, err := s.SubmarinerPatch(ctx, installs)
	if patch != "" {
		return errors.New("the operator of Submariner would put its own block for the zone back, and CoreDNS cannot start with two; " +
			"first send that block elsewhere:\n" + patch)
	}
	if err != nil {
		s.out.Warn("not checked for Submariner's operator, whose block would stop CoreDNS: %v", err)
	}
	return nil
}

// forwardingTo returns the zones to forward to one of the chart's installs, and its addresses.
func (s *session) forwardingTo(ctx context.Context, own *install.Install) (zones, addrs []string, err error) {
	service, err := s.ServiceOf(ctx, own)
	if err != nil {
		return nil, nil, err
	}
	zones = slices.Clone(own.Settings[0].Zones)
	shared, err := s.SharedZones(ctx, zones)
	for _, zone := range shared {
		s.out.Warn("not forwarding %s, which has the cluster's own PTR records too: give the chart a narrower zone", zone)
	}
	return slices.DeleteFunc(zones, func(zone string) bool { return slices.Contains(shared, zone) }), service.Spec.ClusterIPs, err
}

// chosenHops returns the trusted DNS servers between a pod and the plugin, or only the one that --corefile names.
func (s *session) chosenHops(all install.All) install.All {
	return slices.DeleteFunc(all.OnTheWay(), func(in *install.Install) bool {
		return in.Untrusted || (s.Corefile.Name != "" && kube.KeyOf(in.ConfigMap) != s.Corefile)
	})
}

// untrustedCaches says, for each cache on the nodes that a command leaves alone, how to have the command act on it.
func untrustedCaches(all install.All, command string) (advice []string) {
	for _, in := range all {
		if in.Untrusted {
			advice = append(
				advice,
				fmt.Sprintf("%s, a cache on the nodes that a tenant could have made; if it is yours, run `kubectl clusterset %s%s`",
					in, command, in.Flag()),
			)
		}
	}
	return advice
}
