package install

import (
	"slices"

	"github.com/clusterset/clusterset/internal/model"
)

// LeadsToPlugin reports whether a hop, whose Corefile could be read, sends a name on towards the plugin.
// pluginAddrs are those of the chart's Service, if the plugin runs behind one.
func (all All) LeadsToPlugin(in *Install, name string, pluginAddrs []string) bool {
	route := in.Loaded.Route(name)
	return route.Plugin || route.Reaches(pluginAddrs) || (in.Role == NodeCache && route.Reaches(all.ClusterDNSAddrs()))
}

// Diverted returns the names inside some zones that a hop keeps from the plugin, whatever its rule for the zone as a whole.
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
