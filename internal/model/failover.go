package model

import (
	"maps"
	"slices"
	"strings"
)

// MemberState says how a source cluster is doing.
type MemberState string

// The states.
const (
	MemberLive    MemberState = "live"
	MemberDrained MemberState = "drained"
	MemberSilent  MemberState = "silent"
)

// MemberStates has the best first. A drained cluster comes before a silent one, since it is known to be up.
var MemberStates = []MemberState{MemberLive, MemberDrained, MemberSilent}

// Members is the source clusters of an import that are not live, by cluster ID.
type Members map[string]MemberState

// ParseMembers reads what String writes. A cluster in a state that it does not know is live.
func ParseMembers(text string) (members Members) {
	for entry := range strings.SplitSeq(text, ",") {
		cluster, word, _ := strings.Cut(entry, "=")
		state := MemberState(word)
		if state != MemberDrained && state != MemberSilent {
			continue
		}
		if members == nil {
			members = Members{}
		}
		members[cluster] = state
	}
	return members
}

// String writes "east=drained,west=silent".
func (m Members) String() string {
	var entries []string
	for _, cluster := range slices.Sorted(maps.Keys(m)) {
		entries = append(entries, cluster+"="+string(m[cluster]))
	}
	return strings.Join(entries, ",")
}

// State returns a cluster's state.
func (m Members) State(cluster string) MemberState {
	state, listed := m[cluster]
	if !listed {
		return MemberLive
	}
	return state
}

// Failover says which of a service's slices get its traffic. A cluster is left out only where one
// of a better rank has a ready endpoint, so no address family and no port loses its last endpoint.
type Failover struct {
	members   Members
	preferred string        // a cluster that comes before the others in its state
	exempt    string        // a cluster that is never left out
	best      map[route]int // the best rank that has a ready endpoint
}

// rank is lower for a better cluster. The worst is one that serves none of the import's ports.
func (f Failover) rank(slice *Slice) int {
	state := slices.Index(MemberStates, f.members.State(slice.Cluster))
	if slice.PortsLost {
		state += len(MemberStates)
	}
	if slice.In(f.preferred) {
		return 2 * state
	}
	return 2*state + 1
}

// route is one port in one address family, or without a port the family as a whole.
type route struct {
	family         Family
	name, protocol string
}

// Failover works that out for the clients in a cluster.
func (s Service) Failover(clusterID string) Failover {
	f := Failover{members: s.Import.Members}
	if s.Import.Traffic.PreferLocal {
		f.preferred = clusterID
	}
	someLostPorts := len(s.Import.Ports) > 0 && slices.ContainsFunc(s.Slices, func(slice *Slice) bool { return slice.PortsLost })
	if len(f.members) == 0 && f.preferred == "" && !someLostPorts {
		return f
	}
	if s.Import.Traffic.NodeOnly { // its clients may go nowhere else
		f.exempt = clusterID
	}
	f.best = map[route]int{}
	for _, slice := range s.Slices {
		if !s.hasReady(slice) {
			continue
		}
		rank := f.rank(slice)
		f.offer(route{family: slice.Family}, rank)
		for _, port := range slice.Ports {
			f.offer(route{slice.Family, port.Name, port.Protocol}, rank)
		}
	}
	return f
}

func (f Failover) offer(r route, rank int) {
	best, known := f.best[r]
	if !known || rank < best {
		f.best[r] = rank
	}
}

// Uses reports whether the slice's addresses are among the service's.
func (f Failover) Uses(slice *Slice) bool { return f.uses(slice, route{family: slice.Family}) }

// UsesPort reports whether the slice gets traffic for one of its ports.
func (f Failover) UsesPort(slice *Slice, port Port) bool {
	return f.uses(slice, route{slice.Family, port.Name, port.Protocol})
}

// Ports returns the ports that the slice gets traffic for.
func (f Failover) Ports(slice *Slice) []Port {
	if len(f.best) == 0 {
		return slice.Ports
	}
	return slices.DeleteFunc(slices.Clone(slice.Ports), func(port Port) bool { return !f.UsesPort(slice, port) })
}

// Keeps reports whether the slice gets any traffic at all.
func (f Failover) Keeps(slice *Slice) bool {
	return f.Uses(slice) || slices.ContainsFunc(slice.Ports, func(port Port) bool { return f.UsesPort(slice, port) })
}

func (f Failover) uses(slice *Slice, r route) bool {
	best, served := f.best[r]
	return !served || slice.In(f.exempt) || f.rank(slice) <= best
}
