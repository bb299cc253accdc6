package hub

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Departure says how to take a member off a hub.
type Departure struct {
	ID string
	// Imported says that some cluster has the member's exports, which an emptied hub no longer shows.
	Imported bool
	// KeepLeases leaves the member's drain marks and its Lease, for a cluster that may install the controller again.
	KeepLeases bool
	// Timeout bounds the wait for the live members to apply the departure.
	Timeout time.Duration
	// OnUnread, if set, is given the silent members that have yet to apply the departure. The Lease stays on the hub for their sake.
	OnUnread func(silent []string)
}

// PlanDeparture returns the changes that remove a member's holds, exports and Leases. It is safe to plan and apply again.
func (s *State) PlanDeparture(d Departure) []kube.Change {
	changes := s.PlanRelease(d.ID)
	if d.KeepLeases {
		return append(changes, s.planWithdrawal(d)...)
	}
	for _, scope := range slices.Sorted(maps.Keys(s.Drains)) {
		if scope.Member() == d.ID {
			changes = append(changes, s.markDeletion(s.Drains[scope]))
		}
	}
	withdrawal := s.planWithdrawal(d)
	if len(withdrawal) == 0 && s.Members[d.ID] == nil {
		return changes
	}
	return append(append(changes, withdrawal...), kube.Change{
		Action: "delete",
		Object: "the hub's Lease " + MemberName(d.ID) + ", once every other member has read it",
		Apply:  func(ctx context.Context) error { return d.deleteOnceRead(ctx, s.Client) },
	})
}

// PlanRelease returns the changes that drop a member's holds. The remaining members then quarantine the addresses.
func (s *State) PlanRelease(id string) (changes []kube.Change) {
	for _, record := range s.Records {
		hold, holding := record.Holds[id]
		if holding {
			changes = append(changes, kube.Change{
				Action: "drop",
				Object: fmt.Sprintf("the hub's hold of %s on %s", id, record.Service),
				Diff:   fmt.Sprintf("-%s: %s\n", id, model.JoinAddrs(hold.Addrs)),
				Apply:  func(ctx context.Context) error { return s.dropHold(ctx, record.Service, id) },
			})
		}
	}
	quarantine := s.Quarantines[id]
	if quarantine != nil {
		ref := s.ref(QuarantineName(id), quarantine.UID, quarantine.Version)
		changes = append(changes, kube.Deletion("the hub's ConfigMap", Ledger(s.Client), ref))
	}
	return changes
}

// dropHold reads the record again, since the other members go on writing it.
func (s *State) dropHold(ctx context.Context, service model.Key, id string) error {
	return kube.RetryLostRaces(func() error {
		object, err := s.Client.CoreV1().ConfigMaps(s.Client.Namespace).Get(ctx, RecordName(service), metav1.GetOptions{})
		if err != nil {
			return kube.IgnoreGone(err)
		}
		record := ReadRecord(object)
		if record.Holds[id].Empty() {
			return nil
		}
		return record.With(id, Hold{}).Store(ctx, s.Client)
	})
}

// UsesPool reports whether the ledger has a member's hold, or its quarantine.
func (s *State) UsesPool(id string) bool {
	return s.Quarantines[id] != nil || slices.ContainsFunc(s.Records, func(record *Record) bool { return !record.Holds[id].Empty() })
}

// PlanEndOfLedger returns the changes that delete the claims and the pool, if the member is the last to use them.
// known lists the members that have an account on the hub.
func (s *State) PlanEndOfLedger(ctx context.Context, id string, known []string) (changes []kube.Change, err error) {
	isOther := func(member string) bool { return member != id }
	heldByOthers := func(record *Record) bool { return record.Damaged || len(record.With(id, Hold{}).Holds) > 0 }
	usedByOthers := slices.ContainsFunc(s.Records, heldByOthers) || slices.ContainsFunc(slices.Collect(maps.Keys(s.Quarantines)), isOther)
	if usedByOthers || !s.UsesPool(id) {
		return nil, nil
	}
	claims, err := ledger.ListClaims(ctx, s.Client, s.Client.Namespace)
	// Stored claims may be in quarantine without a record of whose they were, so any other member may be waiting for one.
	inQuarantine := slices.ContainsFunc(claims, func(claim *ledger.Claim) bool { return claim.State == ledger.Quarantined })
	othersMayWait := inQuarantine && slices.ContainsFunc(slices.Concat(known, s.Present()), isOther)
	for _, claim := range claims {
		if claim.State != ledger.Quarantined || !othersMayWait {
			changes = append(changes, kube.Deletion("the hub's IPAddress", s.Client.IPAddresses(""), claim.Ref()))
		}
	}
	if s.Pool != nil && !othersMayWait {
		changes = append(changes, kube.Deletion("the hub's ConfigMap", Ledger(s.Client), kube.RefOf(s.Pool)))
	}
	return changes, err
}

func (s *State) ref(name, uid, version string) kube.Ref {
	return kube.Ref{Key: model.Key{Namespace: s.Client.Namespace, Name: name}, UID: uid, Version: version}
}

// planWithdrawal deletes the member's objects, and then writes the member's Lease to say that it has departed.
func (s *State) planWithdrawal(d Departure) (changes []kube.Change) {
	for _, object := range s.ObjectsOf(d.ID) {
		changes = append(changes, kube.Change{
			Action: "delete",
			Object: fmt.Sprintf("the hub's %s of %s from %s", object.Kind, object.Service, d.ID),
			Apply:  func(ctx context.Context) error { return s.deleteObject(ctx, object) },
		})
	}
	lease := s.Members[d.ID]
	if len(changes) == 0 && (lease.Departure() != 0 || (lease == nil && !d.Imported)) {
		return nil
	}
	return append(changes, kube.Change{
		Action: "update",
		Object: "the hub's Lease " + MemberName(d.ID) + ", to say that it exports nothing",
		Apply: func(ctx context.Context) error {
			return kube.RetryLostRaces(func() error { return s.markDeparted(ctx, d.ID) })
		},
	})
}

// deleteObject has no precondition, since the member may have gone on writing until its access was revoked.
func (s *State) deleteObject(ctx context.Context, object *Object) error {
	return kube.IgnoreGone(ConfigMaps(s.Client).Delete(ctx, object.Name(), metav1.DeleteOptions{}))
}

// markDeparted writes an empty inventory that is later than all that the member has published. It first reads the hub again, since the
// member may have gone on writing until its access was revoked.
func (s *State) markDeparted(ctx context.Context, id string) error {
	now, err := ReadState(ctx, s.Client)
	if err != nil {
		return err
	}
	stamp := Stamp(time.Now().UnixMicro())
	for _, object := range slices.Concat(s.ObjectsOf(id), now.ObjectsOf(id)) {
		stamp = max(stamp, object.Stamp+1)
	}
	for _, object := range now.ObjectsOf(id) {
		if err := s.deleteObject(ctx, object); err != nil {
			return err
		}
	}
	last := cmp.Or(now.Members[id], &MemberLease{})
	if last.Inventory != nil {
		stamp = max(stamp, last.Inventory.Stamp+1)
	}
	departed := MemberLease{
		ID:        id,
		Inventory: InventoryOf(slices.Values([]*Object{}), stamp),
		Status:    Status{Departed: true},
		Version:   last.Version,
	}
	return departed.Store(ctx, s.Client)
}

// deleteOnceRead deletes departed members' Leases once every other member has read them.
// Until then they stay: without one, a member that is offline now would keep the exports for ever.
func (d Departure) deleteOnceRead(ctx context.Context, client *kube.Client) error {
	s, err := AwaitMembers(ctx, client, d.Timeout, func(s *State) []string {
		live, _ := s.yetToRead(d.ID)
		return live
	})
	if err != nil {
		return err
	}
	if slices.Contains(s.Present(), d.ID) {
		return fmt.Errorf("the controller of %s still runs, and has put its exports back: stop it first", d.ID)
	}
	_, silent := s.yetToRead(d.ID)
	if len(silent) > 0 && d.OnUnread != nil {
		d.OnUnread(silent)
	}
	for id, lease := range s.Members {
		live, silent := s.yetToRead(id)
		if !lease.Departed || len(live)+len(silent) > 0 {
			continue
		}
		if err := kube.IgnoreGone(Members(client).Delete(ctx, s.ref(MemberName(id), lease.UID, lease.Version))); err != nil {
			return err
		}
	}
	return nil
}

// yetToRead lists the members that have not applied a member's departure. It lists none for one that has not departed.
func (s *State) yetToRead(id string) (live, silent []string) {
	departure := s.Members[id].Departure()
	return s.Lagging(func(member *MemberLease) bool { return member.Departures[id] >= departure })
}
