package hub

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

// State is all that a hub's namespace holds, read once.
type State struct {
	Client *kube.Client

	// Members is keyed by cluster ID.
	Members map[string]*MemberLease
	Drains  map[DrainScope]*DrainMark
	// Now is the time of the reading, by the hub's clock.
	Now time.Time
	// LeasesDenied is set if the account may not read Leases, as one that only uses the ledger may not.
	LeasesDenied error

	// Objects has the exports and slices, in order of name.
	Objects     []*Object
	Records     []*Record
	Quarantines map[string]*Quarantine
	// Pool is nil unless the hub has that ConfigMap, with our labels.
	Pool *corev1.ConfigMap
}

// ReadState reads the hub in the client's namespace.
func ReadState(ctx context.Context, client *kube.Client) (*State, error) {
	s, err := ReadMembers(ctx, client)
	if err != nil {
		return nil, err
	}
	configMaps, err := kube.List[*corev1.ConfigMap](ctx, client.Core("configmaps", marks.Ours).In(client.Namespace))
	if err != nil {
		return nil, err
	}
	for _, configMap := range configMaps {
		object := ReadObject(configMap)
		record := ReadRecord(configMap)
		quarantine := ReadQuarantine(configMap)
		switch {
		case object != nil:
			s.Objects = append(s.Objects, object)
		case record != nil:
			s.Records = append(s.Records, record)
		case quarantine != nil:
			s.Quarantines[quarantine.Member] = quarantine
		case configMap.Name == marks.HubPool:
			s.Pool = configMap
		}
	}
	return s, nil
}

// ReadMembers is ReadState without the ConfigMaps, which are many.
func ReadMembers(ctx context.Context, client *kube.Client) (*State, error) {
	s := &State{Client: client, Members: map[string]*MemberLease{}, Drains: map[DrainScope]*DrainMark{}, Quarantines: map[string]*Quarantine{}}
	leases, err := kube.List[*coordinationv1.Lease](ctx, client.Leases(marks.Ours).In(client.Namespace))
	if apierrors.IsForbidden(err) {
		s.LeasesDenied = err
	} else if err != nil {
		return nil, err
	}
	for _, lease := range leases {
		member := ReadMember(lease)
		mark := ReadDrainMark(lease)
		switch {
		case member != nil:
			s.Members[member.ID] = member
		case mark != nil:
			s.Drains[mark.Scope] = mark
		}
	}
	s.Now, err = client.Now(ctx)
	return s, err
}

// HasLedger reports whether any member has kept its addresses on the hub.
func (s *State) HasLedger() bool { return s.Pool != nil || len(s.Records) > 0 }

// ObjectsOf returns a member's exports and slices.
func (s *State) ObjectsOf(id string) []*Object {
	return slices.DeleteFunc(slices.Clone(s.Objects), func(object *Object) bool { return object.Member != id })
}

// ExportsOf returns each member's export of a service, the damaged ones too, in order of member.
func (s *State) ExportsOf(service model.Key) []*Object {
	latest := map[string]*Object{}
	for _, object := range s.Objects {
		if object.Service == service && object.Kind == KindExport {
			latest[object.Member] = object.Later(latest[object.Member])
		}
	}
	return slices.SortedFunc(maps.Values(latest), func(a, b *Object) int { return cmp.Compare(a.Member, b.Member) })
}

// Present lists the members that have a Lease and have not departed, in order.
func (s *State) Present() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Members)), func(id string) bool { return s.Members[id].Departed })
}

// HealthOf returns a member's health as far as the hub shows it. Each controller times silence for itself, and may disagree.
func (s *State) HealthOf(id string) Health {
	lease := s.Members[id]
	silent := lease == nil || lease.Departed || lease.Renewal.Lapsed(s.Now, ShortestTimeout(slices.Collect(maps.Values(s.Members))))
	elsewhere := (lease != nil && lease.Moved) || (silent && s.isAwaited(id))
	return Health{Silent: silent && !elsewhere, Elsewhere: elsewhere, Drain: s.DrainOf(DrainScope(id))}
}

// isAwaited reports whether some member has moved here from another hub, and says that the given member has yet to follow.
func (s *State) isAwaited(id string) bool {
	for _, member := range s.Members {
		if slices.Contains(member.Elsewhere, id) && s.Members[id].Departure() == 0 {
			return true
		}
	}
	return false
}

// Elsewhere lists the members that use another hub, in order.
func (s *State) Elsewhere() []string {
	ids := s.Present()
	for _, member := range s.Members {
		ids = append(ids, member.Elsewhere...)
	}
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return CheckMemberID(id) != nil || !s.HealthOf(id).Elsewhere })
}

// Knows reports whether anything on the hub names a member that has not departed, even if its Lease has been lost.
func (s *State) Knows(id string) bool {
	return slices.Contains(s.Present(), id) || len(s.ObjectsOf(id)) > 0 || s.HealthOf(id).Drain.Stamp != 0 || s.isAwaited(id)
}

// Lagging lists the present members for whose Leases shows is false.
func (s *State) Lagging(shows func(*MemberLease) bool) (live, silent []string) {
	for _, id := range s.Present() {
		switch {
		case shows(s.Members[id]):
		case s.HealthOf(id).Silent || s.HealthOf(id).Elsewhere:
			silent = append(silent, id)
		default:
			live = append(live, id)
		}
	}
	return live, silent
}

const pollEvery = 250 * time.Millisecond

// AwaitMembers reads the hub's Leases until awaited returns no member, and returns the last reading.
func AwaitMembers(ctx context.Context, client *kube.Client, timeout time.Duration, awaited func(*State) []string) (*State, error) {
	var latest *State
	// The requests use the outer context, so that the timeout never cuts one off and is not mistaken for a network error.
	err := wait.PollUntilContextTimeout(ctx, pollEvery, timeout, true, func(context.Context) (done bool, err error) {
		latest, err = ReadMembers(ctx, client)
		return err == nil && len(awaited(latest)) == 0, err
	})
	if wait.Interrupted(err) && latest != nil && ctx.Err() == nil {
		left := strings.Join(awaited(latest), ", ")
		return nil, fmt.Errorf("after %s it still waits for %s: run `kubectl clusterset diagnose` there", timeout, left)
	}
	return latest, err
}
