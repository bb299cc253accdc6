package hubpool

import (
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
)

// moveTime is how long new imports wait for a member to follow this one to another hub.
const moveTime = time.Hour

// move is the members that are still on the hub that this one has left. They have addresses, and go on giving them out.
type move struct {
	Awaited []string  `json:"awaited"`
	Ends    time.Time `json:"ends"`
}

// noticeMove begins a hold-back on another hub. Where only the hub's address has changed, it finds all the members there.
func (r *recovery) noticeMove(m *remembered) {
	before := m.Hub
	m.Hub = r.hub.Place()
	if before == "" || before == m.Hub {
		return
	}
	present := r.membersOnHub()
	absent := slices.DeleteFunc(slices.Clone(m.Members), func(id string) bool { return id == r.env.ClusterID || slices.Contains(present, id) })
	m.Move = move{Awaited: absent, Ends: time.Now().Add(moveTime).UTC()}
	if len(absent) > 0 || !r.hasArrived(r.env.ClusterID) { // the members that came earlier wait for this one's word
		r.begin(m)
	}
}

// hasArrived reports whether a member has said, on this hub, that it has its addresses here.
func (r *recovery) hasArrived(member string) bool { return !r.quarantineOf(member).Reclaimed.IsZero() }

// checkMove returns a problem while a member has yet to follow.
func (r *recovery) checkMove() error {
	pending := r.memory.read().Move
	awaited := slices.DeleteFunc(slices.Clone(pending.Awaited), r.hasArrived)
	if len(awaited) == 0 || time.Now().After(pending.Ends) {
		return nil
	}
	problem := reconcile.Problemf(outcome.ReasonHubRestored,
		"the hub has moved, so new imports wait until %s has followed, or until %s at the latest",
		strings.Join(awaited, " and "), pending.Ends.Format(time.RFC3339))
	problem.RetryAfter = time.Until(pending.Ends) + tendEvery // a member's word brings a sync sooner
	return problem
}
