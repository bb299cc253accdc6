package install

import (
	"slices"

	"github.com/clusterset/clusterset/internal/model"
)

// LeadsToPlugin reports whether a server answers a name with the plugin, or sends it on towards the plugin. The server's Corefile must
// have been loaded. pluginAddrs are the addresses of the chart's Service, if there is one.
func (all All) LeadsToPlugin(in *Install, name string, pluginAddrs []string) bool {
	route := in.Loaded.Route(name)
	return route.Plugin || route.Reaches(pluginAddrs) || (in.Role == NodeCache && route.Reaches(all.ClusterDNSAddrs()))
}

// Diverted returns the names inside the zones that have a rule of their own in a server's Corefile, which keeps them from the plugin.
func (all All) Diverted(in *Install, zones, pluginAddrs []string) (names []string) {
	if in.Loaded == nil {
		return nil
	}
	for _, zone := range slices.DeleteFunc(slices.Clone(zones), model.IsReverseZone) {
		for _, name := range in.Loaded.NamesInside(zone) {
			if in.Loaded.HasOwnRoute(name, zone) && !all.LeadsToPlugin(in, name, pluginAddrs) {
				names = append(names, name)
			}
		}
		names = append(names, in.Loaded.NamesAnsweredFirst(zone)...)
	}
	return names
}
