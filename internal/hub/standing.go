package hub

import (
	"cmp"
	"time"

	"github.com/clusterset/clusterset/internal/model"
)

const (
	// DefaultTimeout is how long a member may be silent, unless --member-timeout says otherwise.
	DefaultTimeout = 40 * time.Second
	// MinTimeout is the shortest --member-timeout. It bounds how often one member can make the others renew.
	MinTimeout = 3 * time.Second
)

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

// Standing is whether a member is silent or drained. The JSON tags are the handover's format.
type Standing struct {
	Silent  bool      `json:"silent,omitempty"`
	Renewed time.Time `json:"renewed,omitzero"` // by that member's clock
	Drain   Drain     `json:"drain,omitzero"`
}

// State takes a member that is both silent and drained for silent.
func (s Standing) State() model.MemberState {
	switch {
	case s.Silent:
		return model.MemberSilent
	case s.Drain.Drained:
		return model.MemberDrained
	}
	return model.MemberLive
}

// String names the state, or both if the member is drained and silent.
func (s Standing) String() string {
	if s.Silent && s.Drain.Drained {
		return string(model.MemberDrained + "," + model.MemberSilent)
	}
	return string(s.State())
}
