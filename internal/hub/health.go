package hub

import (
	"cmp"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/model"
)

const (
	// DefaultTimeout is how long a member may be silent, unless --member-timeout says otherwise.
	DefaultTimeout = 40 * time.Second
	// MinTimeout is the shortest --member-timeout. It bounds how often one member can make the others renew.
	MinTimeout = 3 * time.Second
)

// RenewalInterval returns how often a member must renew its Lease so that nobody with the given timeout takes it for silent.
func RenewalInterval(timeout time.Duration) time.Duration {
	const renewalsPerTimeout, longestInterval = 4, 5 * time.Second
	return min(timeout/renewalsPerTimeout, longestInterval)
}

// ShortestTimeout returns the least time for which any of the members lets another be silent.
func ShortestTimeout(members []*MemberLease) time.Duration {
	var shortest time.Duration
	for _, member := range members {
		timeout := max(cmp.Or(member.Timeout.Duration, DefaultTimeout), MinTimeout)
		if !member.Departed && (shortest == 0 || timeout < shortest) {
			shortest = timeout
		}
	}
	return cmp.Or(shortest, DefaultTimeout)
}

// Health is the facts that a member's state follows from. The JSON tags are the format of the cluster state.
type Health struct {
	Silent bool `json:"silent,omitempty"`
	// Renewed is the time of the member's latest renewal, by its own clock.
	Renewed time.Time `json:"renewed,omitzero"`
	Drain   Drain     `json:"drain,omitzero"`
	// Elsewhere is true while the clusterset is moving and the member uses the other hub, so that its Lease on this one proves nothing.
	Elsewhere bool `json:"elsewhere,omitempty"`

	// Reach and DrainedHere hold only in one cluster, and the hub does not know them.
	Reach       model.Reachability `json:"reach,omitempty"`
	DrainedHere bool               `json:"drainedHere,omitempty"`
}

// State returns the state that the facts add up to.
func (s Health) State() (state model.MemberState) {
	if s.Drain.Drained || s.DrainedHere {
		state |= model.MemberDrained
	}
	if s.Silent && s.Reach == model.Reachable {
		state |= model.MemberDisconnected
	} else if s.Silent {
		state |= model.MemberSilent
	}
	if s.Reach == model.Unreachable {
		state |= model.MemberUnreachable
	}
	return state
}

// OnHub returns only the facts that the hub shows.
func (s Health) OnHub() Health { return Health{Silent: s.Silent, Drain: s.Drain} }

// String names all that is amiss, as in "drained,silent", or is "live".
func (s Health) String() string {
	var words []string
	if s.Drain.Drained {
		words = append(words, model.MemberDrained.String())
	}
	if s.DrainedHere {
		words = append(words, "drained-here")
	}
	if silence := s.State() & (model.MemberDisconnected | model.MemberSilent); silence != model.MemberLive {
		words = append(words, silence.String())
	}
	if s.Elsewhere {
		words = append(words, "other-hub")
	}
	if s.Reach == model.Unreachable {
		words = append(words, model.MemberUnreachable.String())
	}
	return cmp.Or(strings.Join(words, ","), model.MemberLive.String())
}
