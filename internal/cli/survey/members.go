package survey

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/controller/members"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
)

// Present lists the members that have a Lease and have not departed, in order.
func (h *HubExports) Present() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(h.Members)), func(id string) bool { return h.Members[id].Departed })
}

// IsSilent goes by the hub's clock alone, and by the shortest timeout that any member has.
func (h *HubExports) IsSilent(id string) bool {
	if h.Members[id] == nil {
		return true
	}
	var timeouts []time.Duration
	for _, member := range h.Members {
		if !member.Departed {
			timeouts = append(timeouts, max(cmp.Or(member.Timeout.Duration, hub.DefaultTimeout), members.MinTimeout))
		}
	}
	return len(timeouts) == 0 || h.Now.Sub(h.Members[id].Written) > slices.Min(timeouts)
}

// MarkOf returns a member's drain mark, which is not stored yet if the hub has none.
func (h *HubExports) MarkOf(id string) hub.DrainMark {
	return *cmp.Or(h.Drains[id], &hub.DrainMark{Member: id})
}

// DrainOf returns the latest word on a member's drain. The members know a later one than a hub that has lost data.
func (h *HubExports) DrainOf(id string) hub.Drain {
	drain := h.MarkOf(id).Drain
	for _, member := range h.Members {
		drain = drain.Latest(member.Drains[id])
	}
	return drain
}

// RecordOf returns a member's state as the hub shows it.
func (h *HubExports) RecordOf(id string) members.Record {
	return members.Record{Silent: h.IsSilent(id), Drain: h.DrainOf(id)}
}

// Lagging lists the members whose Leases do not yet show something.
func (h *HubExports) Lagging(shows func(*hub.Member) bool) (live, silent []string) {
	for _, id := range h.Present() {
		switch {
		case shows(h.Members[id]):
		case h.IsSilent(id):
			silent = append(silent, id)
		default:
			live = append(live, id)
		}
	}
	return live, silent
}

// ServedOnlyBy lists the services that would still send traffic to a member if it were drained.
func (h *HubExports) ServedOnlyBy(id string) (keys []model.Key) {
	states := model.Members{}
	bySlices := map[model.Key][]*model.Slice{}
	for _, object := range h.Objects {
		if object.Slice == nil || object.Slice.CountReady() == 0 {
			continue
		}
		if states[object.Member] == "" {
			states[object.Member] = h.RecordOf(object.Member).State()
		}
		slice := &model.Slice{Cluster: object.Member, Family: object.Slice.Family, Endpoints: []model.Endpoint{{Ready: true}}}
		for _, port := range object.Slice.Ports {
			slice.Ports = append(slice.Ports, model.Port{Name: port.Name, Protocol: port.Protocol})
		}
		bySlices[object.Service] = append(bySlices[object.Service], slice)
	}
	states[id] = model.MemberDrained
	for key, all := range bySlices {
		failover := model.Service{Import: &model.Import{Members: states}, Slices: all}.Failover("")
		if slices.ContainsFunc(all, func(slice *model.Slice) bool { return slice.In(id) && failover.Keeps(slice) }) {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, model.Key.Compare)
	return keys
}

// StateText names a member's state, or both if it is drained and silent.
func StateText(record members.Record) string {
	if record.Silent && record.Drain.Drained {
		return string(model.MemberDrained + "," + model.MemberSilent)
	}
	return string(record.State())
}

// describeMembers gives the state of each cluster that a service has slices from.
func describeMembers(service model.Service, clusterID string) string {
	failover := service.Failover(clusterID)
	kept, hasPorts := map[string]bool{}, map[string]bool{}
	for _, slice := range service.Slices {
		kept[slice.Cluster] = kept[slice.Cluster] || failover.Keeps(slice)
		hasPorts[slice.Cluster] = hasPorts[slice.Cluster] || !slice.PortsLost
	}
	var parts []string
	for _, cluster := range slices.Sorted(maps.Keys(kept)) {
		state := service.Import.Members.State(cluster)
		part := cluster + " is " + string(state)
		live := state == model.MemberLive
		switch {
		case !kept[cluster] && !hasPorts[cluster] && len(service.Import.Ports) > 0:
			part += ", and left out as it has none of the import's ports"
		case !kept[cluster] && live:
			part += ", and left out as the import prefers local endpoints"
		case !kept[cluster]:
			part += ", and left out"
		case !live:
			part += ", but no other member can take its place"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "; ")
}
