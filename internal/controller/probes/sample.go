package probes

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/model"
)

// A member's sample has one pod from each of this many nodes, and one from each of as many namespaces.
// So neither the death of one node nor one namespace's NetworkPolicy silences all of it.
const sampleSpread = 4

// samplePods chooses a few pods of one IP family for each member. It takes the lowest addresses, so that the choice rarely changes.
func samplePods(all []*imported.Slice, family model.Family) map[string][]netip.Addr {
	onNodes, inNamespaces := lowestAddrs{}, lowestAddrs{}
	for _, slice := range all {
		for _, pod := range slice.Pods {
			if slice.Family == family {
				onNodes.add(slice.Member, pod.Place.Node(), pod.Addr)
				inNamespaces.add(slice.Member, slice.Namespace, pod.Addr)
			}
		}
	}
	samples := make(map[string][]netip.Addr, len(onNodes))
	for member := range onNodes {
		sample := slices.Concat(onNodes.first(member), inNamespaces.first(member))
		slices.SortFunc(sample, netip.Addr.Compare)
		samples[member] = slices.Compact(sample)
	}
	return samples
}

// lowestAddrs has the lowest address in each group of pods, by member and then by the group's name.
type lowestAddrs map[string]map[string]netip.Addr

func (l lowestAddrs) add(member, group string, addr netip.Addr) {
	if l[member] == nil {
		l[member] = map[string]netip.Addr{}
	}
	if lowest, isKnown := l[member][group]; !isKnown || addr.Less(lowest) {
		l[member][group] = addr
	}
}

func (l lowestAddrs) first(member string) []netip.Addr {
	addrs := slices.SortedFunc(maps.Values(l[member]), netip.Addr.Compare)
	return addrs[:min(len(addrs), sampleSpread)]
}
