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
	MemberLive         MemberState = "live"
	MemberDisconnected MemberState = "disconnected" // it is silent on the hub, and answers probes
	MemberDrained      MemberState = "drained"
	MemberSilent       MemberState = "silent"      // on the hub, and it is unprobed
	MemberUnreachable  MemberState = "unreachable" // it has stopped answering probes
)

// MemberStates lists them all.
var MemberStates = []MemberState{MemberLive, MemberDisconnected, MemberDrained, MemberSilent, MemberUnreachable}

// Drained returns the state that a member would have if it were drained too.
func (s MemberState) Drained() MemberState {
	if s == MemberLive || s == MemberDisconnected {
		return MemberDrained
	}
	return s
}

// Reach is what one member's probes have found of another. The zero value is for one that is not known.
type Reach string

// The findings.
const (
	Unprobed    Reach = "unprobed" // it has not answered yet, or has said that it stops answering
	Reachable   Reach = "reachable"
	Unreachable Reach = "unreachable"
)

// Members is the source clusters of an import that are not live, by cluster ID.
type Members map[string]MemberState

// ParseMembers reads what String writes. A cluster in a state that it does not know is live.
func ParseMembers(text string) (members Members) {
	for entry := range strings.SplitSeq(text, ",") {
		cluster, word, _ := strings.Cut(entry, "=")
		state := MemberState(word)
		if state == MemberLive || !slices.Contains(MemberStates, state) {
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
