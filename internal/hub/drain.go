package hub

import (
	"context"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	coordinationv1 "k8s.io/api/coordination/v1"
)

const (
	drainPrefix = "clusterset-drain."
	// A service's mark has a prefix of its own, so that no reader can take it for the drain of a whole member.
	serviceDrainPrefix = "clusterset-service-drain."
	serviceAnnotation  = marks.Manager + "/service"

	// MaxServiceDrains bounds a hub's marks for single services, as every member reports each on its Lease.
	MaxServiceDrains = 500
	// undrainMemory is how long the mark of an undrained service stays, for a member that is away or a hub that is restored.
	undrainMemory = 24 * time.Hour

	// A mark's stamp comes from the hub's clock. hubClockError allows for that clock having been set back since, and memberClockError for a
	// member's clock being behind it.
	hubClockError    = time.Hour
	memberClockError = 24 * time.Hour
)

// DrainScope names what is drained: a member's ID, or "MEMBER/NAMESPACE/NAME" for its export of one service.
type DrainScope string

// ScopeOf names a member's export of a service, or the whole member if the service is the zero Key.
func ScopeOf(member string, service model.Key) DrainScope {
	if service == (model.Key{}) {
		return DrainScope(member)
	}
	return DrainScope(member + "/" + service.String())
}

// Member returns the member's ID.
func (s DrainScope) Member() string {
	member, _, _ := strings.Cut(string(s), "/")
	return member
}

// Service returns the service, and reports false for a whole member.
func (s DrainScope) Service() (model.Key, bool) {
	_, service, isService := strings.Cut(string(s), "/")
	return model.ParseKey(service), isService
}

// String gives "west" or "shop/web in west".
func (s DrainScope) String() string {
	service, isService := s.Service()
	if isService {
		return service.String() + " in " + s.Member()
	}
	return string(s)
}

// Arguments returns the command-line arguments that name the same thing to `drain` and `undrain`.
func (s DrainScope) Arguments() string {
	service, isService := s.Service()
	if isService {
		return s.Member() + " --service " + service.String()
	}
	return string(s)
}

// Drain is an operator's order to drain or to undrain. Members keep the latest order
// that they have seen, so a hub that is emptied or restored neither starts nor ends a drain.
type Drain struct {
	Drained bool      `json:"drained"`
	Stamp   Stamp     `json:"stamp"`
	Note    DrainNote `json:"note,omitzero"`
}

// WithoutNote returns the order as a member reports it. A Lease has no room for the notes of all the drains that a hub may have.
func (d Drain) WithoutNote() Drain { return Drain{Drained: d.Drained, Stamp: d.Stamp} }

// IsRepeatedBy reports whether a new order says nothing that this one does not.
func (d Drain) IsRepeatedBy(drained bool, note DrainNote) bool {
	return d.Drained == drained && (note.Reason == "" || note.Reason == d.Note.Reason)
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
	// The Drain is zero if the mark cannot be read.
	Drain

	Scope DrainScope
	// UID and Version are "" until the mark is stored.
	UID, Version string
}

// DrainMarks returns the hub's marks.
func DrainMarks(hub *kube.Client) kube.Collection {
	return hub.Leases(marks.Ours + "," + marks.Drain).In(hub.Namespace).Restorable()
}

// DrainName returns the name of the Lease that is the mark of a member or a service.
func DrainName(scope DrainScope) string {
	service, isService := scope.Service()
	if isService {
		return serviceDrainPrefix + hash(service.String()) + "." + scope.Member()
	}
	return drainPrefix + string(scope)
}

// ReadDrainMark decodes a Lease, or returns nil if it is of another kind.
func ReadDrainMark(lease *coordinationv1.Lease) *DrainMark {
	scope := DrainScope(strings.TrimPrefix(lease.Name, drainPrefix))
	if strings.HasPrefix(lease.Name, serviceDrainPrefix) {
		scope = ScopeOf(lease.Labels[marks.Drain], model.ParseKey(lease.Annotations[serviceAnnotation]))
	}
	if lease.Name != DrainName(scope) {
		return nil
	}
	mark := &DrainMark{Scope: scope, UID: string(lease.UID), Version: lease.ResourceVersion}
	var drain Drain
	if readAnnotation(lease, marks.Drain, &drain) {
		mark.Drain = drain
		mark.Note = drain.Note.Clipped()
	}
	return mark
}

// String gives "west as drained" or "west as not drained".
func (m DrainMark) String() string {
	if m.Drained {
		return m.Scope.String() + " as drained"
	}
	return m.Scope.String() + " as not drained"
}

// AppliedBy reports whether a member says that its traffic goes by the mark, or by a later one that says the same.
func (m DrainMark) AppliedBy(member *MemberLease) bool {
	applied := member.Drains[m.Scope]
	return applied.Drained == m.Drained && applied.Stamp >= m.Stamp
}

// Store writes the mark, provided that the hub's is still the one that was read.
func (m DrainMark) Store(ctx context.Context, hub *kube.Client) error {
	lease := newLease(DrainName(m.Scope), m.Version)
	lease.Labels[marks.Drain] = m.Scope.Member()
	service, isService := m.Scope.Service()
	if isService {
		lease.Annotations[serviceAnnotation] = service.String()
	}
	setAnnotation(lease, marks.Drain, m.Drain)
	return storeLease(ctx, hub, lease)
}
