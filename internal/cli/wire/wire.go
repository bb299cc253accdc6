// Package wire plans the rules by which a cluster's DNS sends the plugin's zones to it, and waits until they are in use.
//
// A hop is a DNS server on the path from a pod to the plugin: the cluster's DNS, or a cache on the node. CoreDNS cannot start with a
// Corefile that it refuses, which would take all of the cluster's DNS down. So a plan never gives a zone two server blocks, and names
// the plugin only for an image that is known to have it, unless the operator forces it. Planning again after the changes are made gives
// no more.
package wire

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
)

// Planner works out changes from Corefiles that have been read already. It makes no request itself.
type Planner struct {
	// Cluster is the client with which the changes will be made.
	Cluster *kube.Client
	Warn    func(format string, args ...any)
}

// Validate refuses flags that contradict each other, or whose text could add other lines to a Corefile.
func Validate(wiring corefile.Wiring, inPlace bool) error {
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

// Enable returns the changes that give the wiring to the hops, and the hops that those change. inPlace is true if the operator has asked
// for the plugin to run in the cluster's own CoreDNS.
func (p Planner) Enable(
	all, hops install.All,
	wiring corefile.Wiring,
	inPlace bool,
) (changes []plan.Change, changed install.All, err error) {
	for _, zone := range wiring.Zones {
		domain := all.DomainTakenBy(zone)
		if domain != "" {
			return nil, nil, fmt.Errorf("the zone %s would take names from the cluster's own domain, %s, and pods would lose its Services: "+
				"give the chart's zones only names outside that domain", zone, domain)
		}
	}
	stubsWired := false
	for _, in := range hops {
		if in.Loaded == nil {
			return nil, nil, in.Err
		}
		var before, after []plan.Change
		switch {
		case in.Role == install.NodeCache && in.Stubs != nil && stubsWired:
			before, err = p.makeRoomForStubs(in, wiring)
		case in.Role == install.NodeCache && passesOn(all, in, wiring.Zones) && len(wiring.Forward) > 0 && !all.Settings().Locality:
			// The cache sends the zones to the cluster's DNS already, which will forward them.
		case in.Role == install.NodeCache && len(wiring.Forward) == 0:
			after, err = p.wire(in, toClusterDNS(all, in, wiring))
		case in.Role == install.NodeCache:
			// A cache needs no shortcut, since it passes those names on with the rest of the cluster's domain.
			after, err = p.wire(in, corefile.Wiring{Zones: wiring.Zones, Forward: wiring.Forward, Force: wiring.Force})
		case len(wiring.Forward) > 0:
			stubsWired = stubsWired || in.IsKubeDNS()
			after, err = p.wire(in, wiring)
		default:
			after, err = p.wireInPlace(in, wiring, inPlace)
		}
		if err != nil {
			return nil, nil, err
		}
		changes = slices.Concat(before, changes, after)
		if len(before)+len(after) > 0 {
			changed = append(changed, in)
		}
	}
	return changes, changed, nil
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
