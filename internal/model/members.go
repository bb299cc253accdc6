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
