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

// move lists the members that still use the hub that this member has left. They go on giving out addresses that the new hub cannot see.
type move struct {
	Awaited []string  `json:"awaited"`
	Ends    time.Time `json:"ends"`
}

// noticeMove begins a recovery if this member now uses another hub. If only the hub's URL has changed, all the members are
// already there and nobody is waited for.
func (r *recovery) noticeMove(m *remembered) {
	before := m.Hub
	m.Hub = r.hub.Place()
	if before == "" || before == m.Hub {
		return
	}
	present := r.membersOnHub()
	absent := slices.DeleteFunc(slices.Clone(m.Members), func(id string) bool { return id == r.env.ClusterID || slices.Contains(present, id) })
	m.Move = move{Awaited: absent, Ends: time.Now().Add(moveTime).UTC()}
	// The last member to move begins one too, since the others are waiting for it to report its addresses as reclaimed.
	if len(absent) > 0 || !r.hasArrived(r.env.ClusterID) {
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
	// A member's arrival changes its quarantine's ConfigMap, which starts a sync sooner than this.
	problem.RetryAfter = time.Until(pending.Ends) + tendEvery
	return problem
}
