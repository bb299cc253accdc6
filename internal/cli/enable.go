package cli

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/spf13/pflag"
)

type enableOptions struct {
	wiring  corefile.Wiring
	inPlace bool
	consent plan.Consent
}

func (o *enableOptions) AddFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&o.wiring.Forward, "forward", nil,
		"Forward the zone to these addresses; by default to the chart's Service, if there is one")
	flags.BoolVar(&o.inPlace, "in-place", false, "Run the plugin in the cluster's own CoreDNS, even if the chart's Deployment exists")
	flags.StringArrayVar(&o.wiring.Options, "option", nil, "A line for the plugin's block, such as 'cluster_id east'; implies --in-place")
	flags.BoolVar(&o.wiring.Force, "force", false,
		"Go on although the image, or a file that the Corefile imports, may make CoreDNS refuse the result")
	o.consent.AddFlags(flags)
}

func (o *enableOptions) Validate([]string) error {
	o.wiring.Zones = []string{config.DefaultZone}
	o.inPlace = o.inPlace || len(o.wiring.Options) > 0
	return checkWiring(o.wiring, o.inPlace)
}

func (o *enableOptions) Run(ctx context.Context, s *session) error {
	installs, err := s.FindInstalls(ctx)
	if err != nil {
		return err
	}
	own := installs.Chart()
	if own != nil && !o.inPlace && len(o.wiring.Forward) == 0 {
		o.wiring.Zones, o.wiring.Forward, err = s.forwardingTo(ctx, own)
		if err != nil {
			return err
		}
	}
	changes, err := s.planEnable(ctx, installs, o.wiring, o.inPlace)
	if err != nil {
		return err
	}
	return o.consent.CarryOut(ctx, s.out, changes)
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

// chosenHops returns every hop on a pod's way, or only the one that --corefile names.
func (s *session) chosenHops(all install.All) install.All {
	return slices.DeleteFunc(all.OnTheWay(), func(in *install.Install) bool {
		return s.Corefile.Name != "" && kube.KeyOf(in.ConfigMap) != s.Corefile
	})
}

func (s *session) planEnable(ctx context.Context, all install.All, wiring corefile.Wiring, inPlace bool) (changes []plan.Change, err error) {
	hops := s.chosenHops(all)
	if len(hops) == 0 || (s.Corefile.Name == "" && len(all.Of(install.ClusterDNS)) == 0) {
		return nil, s.NoClusterDNS()
	}
	patch, err := s.SubmarinerPatch(ctx, all)
	if patch != "" {
		return nil, errors.New("the operator of Submariner would put its own block for the zone back, and CoreDNS cannot start with two; " +
			"first send that block elsewhere:\n" + patch)
	}
	if err != nil {
		s.out.Warn("not checked for Submariner's operator, whose block would stop CoreDNS: %v", err)
	}
	stubsWired := false
	for _, in := range hops {
		if in.Loaded == nil {
			return nil, in.Err
		}
		var more []plan.Change
		switch {
		case in.Role == install.NodeCache && in.Stubs != nil && stubsWired:
			var first []plan.Change
			first, err = s.makeRoomForStubs(in, wiring)
			changes = append(first, changes...)
		case in.Role == install.NodeCache && passesOn(all, in, wiring.Zones) && len(wiring.Forward) > 0 && !all.Settings().Locality:
		case in.Role == install.NodeCache && len(wiring.Forward) == 0:
			more, err = s.wire(in, toClusterDNS(all, in, wiring))
		case len(wiring.Forward) > 0:
			stubsWired = stubsWired || in.IsKubeDNS()
			more, err = s.wire(in, wiring)
		default:
			more, err = s.wireInPlace(in, wiring, inPlace)
		}
		if err != nil {
			return nil, err
		}
		changes = append(changes, more...)
	}
	return changes, nil
}

func passesOn(all install.All, cache *install.Install, zones []string) bool {
	return !slices.ContainsFunc(zones, func(zone string) bool { return !cache.Loaded.Route(zone).Reaches(all.ClusterDNSAddrs()) })
}

// toClusterDNS returns the wiring by which a cache on the node passes the zone on as it does the cluster's own names.
func toClusterDNS(all install.All, cache *install.Install, wiring corefile.Wiring) corefile.Wiring {
	passOn := corefile.Wiring{Zones: wiring.Zones, Forward: all.ClusterDNSAddrs()[:1], Force: wiring.Force}
	for _, block := range cache.Loaded.Blocks {
		forward := block.Find("forward")
		if forward != nil && len(forward.Words) > 2 && slices.Contains(all.ClusterDNSAddrs(), forward.Words[2]) {
			passOn.Forward = forward.Words[2:3]
		}
	}
	return passOn
}

func checkWiring(wiring corefile.Wiring, inPlace bool) error {
	if inPlace && len(wiring.Forward) > 0 {
		return errors.New("--forward cannot go with --in-place or --option: choose one shape")
	}
	for _, target := range wiring.Forward {
		_, notAddr := netip.ParseAddr(target)
		_, notAddrPort := netip.ParseAddrPort(target)
		if (notAddr != nil && notAddrPort != nil) || strings.Contains(target, "%") {
			return fmt.Errorf("--forward %s: write an IP address, with or without a port", model.Quote(target))
		}
	}
	i := slices.IndexFunc(wiring.Options, func(option string) bool { return strings.ContainsAny(option, "\r\n{}#\"") })
	if i >= 0 {
		return fmt.Errorf("--option %s: write one option, without braces, quotes or comments", model.Quote(wiring.Options[i]))
	}
	return nil
}
