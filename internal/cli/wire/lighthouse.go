package wire

import (
	"fmt"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/model"
)

// KeepLighthouseZones returns the zones to wire. `enable` removes Lighthouse's server blocks, so it fails if one of their zones would
// then stop resolving. If it is about to write the plugin's directive, it adds those zones instead.
func KeepLighthouseZones(all, hops install.All, wiring corefile.Wiring, inPlace bool) ([]string, error) {
	zones, served := slices.Clone(wiring.Zones), wiring.Zones
	writesDirective := len(wiring.Forward) == 0
	for _, in := range hops.Of(install.ClusterDNS) {
		if len(in.Settings) > 0 && writesDirective {
			served = in.Settings[0].Zones
			// An earlier run may have added Lighthouse's zones to the directive, and they must stay.
			zones = slices.DeleteFunc(slices.Clone(served), model.IsReverseZone)
			writesDirective = inPlace
		}
	}
	var lost []string
	for _, in := range hops {
		lost = append(lost, in.LighthouseZones()...)
	}
	slices.Sort(lost)
	lost = slices.DeleteFunc(slices.Compact(lost), func(zone string) bool { return slices.Contains(served, zone) })
	if len(lost) == 0 || writesDirective {
		return append(zones, lost...), nil
	}
	fix := "add them to the zones of the clusterset directive"
	switch {
	case len(wiring.Forward) == 0:
	case all.Chart() != nil:
		fix = fmt.Sprintf("upgrade the chart with --set 'zones={%s}'", strings.Join(slices.Concat(all.Chart().Settings[0].Zones, lost), ","))
	default:
		fix = "install the chart with them among its zones, and leave out --forward"
	}
	return nil, fmt.Errorf(
		"these zones of Lighthouse's would stop resolving: %s; %s, or take them out of Submariner's customDomains",
		strings.Join(lost, " "),
		fix,
	)
}

// NeedsClusterNames reports whether the wiring replaces Lighthouse's DNS with a plugin that does not answer CLUSTER.SERVICE names.
func NeedsClusterNames(all, hops install.All, wiring corefile.Wiring) bool {
	hasOption := all.Settings().ClusterNames || slices.Contains(wiring.Options, "cluster_names")
	return !hasOption && slices.ContainsFunc(hops, (*install.Install).AsksLighthouse)
}
