package model

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// MemberState is the set of things that are amiss with a source cluster.
type MemberState uint8

// MemberLive is the state of a cluster with which nothing is amiss.
const MemberLive MemberState = 0

// A state is any combination of these.
const (
	// MemberDisconnected has stopped renewing its Lease on the hub, so its endpoints may be stale. It still answers probes.
	MemberDisconnected MemberState = 1 << iota
	MemberDrained
	// MemberSilent has stopped renewing its Lease on the hub, and does not answer probes or cannot be probed.
	MemberSilent
	// MemberUnreachable has stopped answering probes.
	MemberUnreachable
	// MemberUnknown is what the commands show for every member while no controller keeps track of them.
	MemberUnknown
)

// stateWords has the word for each bit of a MemberState, from the lowest.
var stateWords = []string{"disconnected", "drained", "silent", "unreachable", "unknown"}

// Is reports whether the state includes any part of another.
func (s MemberState) Is(other MemberState) bool { return s&other != 0 }

// IsDown reports whether the cluster's pods are thought not to answer.
func (s MemberState) IsDown() bool { return s.Is(MemberSilent | MemberUnreachable) }

func (s MemberState) words() (words []string) {
	for bit, word := range stateWords {
		if s.Is(1 << bit) {
			words = append(words, word)
		}
	}
	return words
}

// String gives "live", or words such as "drained,unreachable".
func (s MemberState) String() string { return cmp.Or(strings.Join(s.words(), ","), "live") }

// MarshalText writes what String gives.
func (s MemberState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads what String gives, and passes over any word that it does not know.
func (s *MemberState) UnmarshalText(text []byte) error {
	*s = MemberLive
	for word := range strings.SplitSeq(string(text), ",") {
		*s |= stateNamed(word)
	}
	return nil
}

func stateNamed(word string) MemberState {
	if bit := slices.Index(stateWords, word); bit >= 0 {
		return 1 << bit
	}
	return MemberLive
}

// Reachability is the result of one member's probes of another. The zero value means that the other member is not known.
type Reachability string

// These are the results of probing.
const (
	// Unprobed means that the member has not answered yet, or that its controllers have shut down and its pods cannot be probed.
	Unprobed    Reachability = "unprobed"
	Reachable   Reachability = "reachable"
	Unreachable Reachability = "unreachable"
)

// Members maps the ID of each source cluster that is not live to its state.
type Members map[string]MemberState

// ParseMembers reads what String writes, and passes over any word that it does not know.
func ParseMembers(text string) (members Members) {
	for entry := range strings.SplitSeq(text, ",") {
		cluster, word, _ := strings.Cut(entry, "=")
		state := stateNamed(word)
		if state == MemberLive {
			continue
		}
		if members == nil {
			members = Members{}
		}
		members[cluster] |= state
	}
	return members
}

// String writes an entry for each word of each state, with a cluster's worst last: "east=drained,west=drained,west=silent".
func (m Members) String() string {
	var entries []string
	for _, cluster := range slices.Sorted(maps.Keys(m)) {
		for _, word := range m[cluster].words() {
			entries = append(entries, cluster+"="+word)
		}
	}
	return strings.Join(entries, ",")
}

// With returns the members with one cluster's state replaced. It does not change the original, which may be nil.
func (m Members) With(cluster string, state MemberState) Members {
	if m[cluster] == state {
		return m
	}
	changed := maps.Collect(maps.All(m))
	changed[cluster] = state
	if state == MemberLive {
		delete(changed, cluster)
	}
	return changed
}
