package hub

import (
	"context"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"

	coordinationv1 "k8s.io/api/coordination/v1"
)

const (
	drainPrefix = "clusterset-drain."

	// A mark's stamp is from the hub's clock. These allow for that having been set back since, and for a member's being behind it.
	hubClockError    = time.Hour
	memberClockError = 24 * time.Hour
)

// Drain is an operator's order to drain a member, or to undrain it. Members keep the latest order
// that they have seen, so a hub that is emptied or restored neither starts nor ends a drain.
type Drain struct {
	Drained bool  `json:"drained"`
	Stamp   Stamp `json:"stamp"`
}

// Latest returns the later of two orders. A stamp from the far future orders nothing, or no later order could beat it.
func (d Drain) Latest(other Drain) Drain {
	if other.Stamp != 0 && (other.Stamp > d.Stamp || d.Stamp <= 0 || d.Stamp.isAfter(time.Now().Add(memberClockError))) {
		return other
	}
	return d
}

func (s Stamp) isAfter(t time.Time) bool { return s > Stamp(t.UnixMicro()) }

// DrainMark is a Drain on the hub. It is a Lease because a member may write no Lease but its own.
type DrainMark struct {
	Drain // zero if it cannot be read

	Member       string
	UID, Version string // "" until it is stored
}

// DrainMarks returns the hub's marks.
func DrainMarks(hub *kube.Client) kube.Collection {
	return hub.Leases(marks.Ours + "," + marks.Drain).In(hub.Namespace).Restorable()
}

// DrainName returns the name of a member's mark.
func DrainName(member string) string { return drainPrefix + member }

// ReadDrainMark decodes a Lease, or returns nil if it is of another kind.
func ReadDrainMark(lease *coordinationv1.Lease) *DrainMark {
	member, isMark := strings.CutPrefix(lease.Name, drainPrefix)
	if !isMark {
		return nil
	}
	mark := &DrainMark{Member: member, UID: string(lease.UID), Version: lease.ResourceVersion}
	var drain Drain
	if readAnnotation(lease, marks.Drain, &drain) {
		mark.Drain = drain
	}
	return mark
}

// String gives "west as drained" or "west as not drained".
func (m DrainMark) String() string {
	if m.Drained {
		return m.Member + " as drained"
	}
	return m.Member + " as not drained"
}

// AppliedBy reports whether a member says that its traffic goes by the mark, or by a later one that says the same.
func (m DrainMark) AppliedBy(member *MemberLease) bool {
	applied := member.Drains[m.Member]
	return applied.Drained == m.Drained && applied.Stamp >= m.Stamp
}

// Store writes the mark, provided that the hub's is still the one that was read.
func (m DrainMark) Store(ctx context.Context, hub *kube.Client) error {
	lease := newLease(DrainName(m.Member), m.Version)
	lease.Labels[marks.Drain] = m.Member
	setAnnotation(lease, marks.Drain, m.Drain)
	return storeLease(ctx, hub, lease)
}
