package model

import (
	"maps"
	"slices"
	"strings"
)

// MemberState says how a source cluster is doing.
type MemberState string

// These are the states of a source cluster.
const (
	MemberLive MemberState = "live"
	// MemberDisconnected has stopped renewing its Lease on the hub, but still answers probes.
	MemberDisconnected MemberState = "disconnected"
	MemberDrained      MemberState = "drained"
	// MemberSilent has stopped renewing its Lease on the hub, and probes say nothing about it.
	MemberSilent MemberState = "silent"
	// MemberUnreachable has stopped answering probes.
	MemberUnreachable MemberState = "unreachable"
)

// MemberStates lists every state.
var MemberStates = []MemberState{MemberLive, MemberDisconnected, MemberDrained, MemberSilent, MemberUnreachable}

// Drained returns the state that a member would have if it were drained too.
func (s MemberState) Drained() MemberState {
	if s == MemberLive || s == MemberDisconnected {
		return MemberDrained
	}
	return s
}

// Reachability is the result of one member's probes of another. The zero value means that the other member is not known.
type Reachability string

// These are the results of probing.
const (
	// Unprobed means that the member has not answered yet, or has announced that it will stop answering.
	Unprobed    Reachability = "unprobed"
	Reachable   Reachability = "reachable"
	Unreachable Reachability = "unreachable"
)

// Members maps the ID of each source cluster that is not live to its state.
type Members map[string]MemberState

// ParseMembers reads what String writes. A cluster with an unknown state counts as live.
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
