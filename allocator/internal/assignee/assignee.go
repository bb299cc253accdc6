// Package assignee says which addresses an assignee has, and which it should get. An assignee is the object that addresses
// are written into: an import or, on a hub, a service's record. It is an immutable view of one resourceVersion, and every write
// that is based on it has that version as its precondition.
package assignee

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// MaxIPs is the CRD's limit on spec.ips.
const MaxIPs = 2

// Policy says which addresses the allocator may write into an assignee.
type Policy uint8

const (
	// Ignore is for an import that is headless or unusable, refuses an address, or is another controller's.
	Ignore Policy = iota
	// RestoreOnly is for an import that is filtered out or has not opted in. It gets back the addresses that it had, and no new ones.
	RestoreOnly
	// Assign is for an assignee that gets every address that it lacks.
	Assign
)

// Assignee is an object that addresses are published in.
type Assignee struct {
	Key model.Key
	// Version is the resourceVersion. A write succeeds only while the object still has it.
	Version string
	// Addrs are the addresses that are published in the object.
	Addrs []netip.Addr
	// InUse adds, for a hub's record, the addresses that members' imports came with.
	InUse []netip.Addr
	// Families are those that it asks for, in order. If there are none, it gets one address of the default family.
	Families []model.Family
	Headless bool
	Policy   Policy

	// Service is the import with its slices, and Import is short for Service.Import. A record has neither.
	Service model.Service
	Import  *model.Import
	// Since is when the import's latest change arrived or, if it is waiting for an address, when that wait began.
	Since time.Time
}

// Store is where one kind of assignee lives. An assignee that does not exist is nil.
type Store interface {
	// Cached reads the watch cache.
	Cached(key model.Key) *Assignee
	// Live confirms the cached assignee with the API server.
	Live(ctx context.Context, key model.Key) (*Assignee, error)
	// UsersOf lists the assignees that use an address, in no order and perhaps twice.
	UsersOf(addr netip.Addr) []model.Key
	// Publish sets the assignee's addresses if it is still at its version, and returns when Cached shows that.
	Publish(ctx context.Context, a *Assignee, addrs []netip.Addr, restored bool) error
	// CheckRestore returns a problem while an address that was erased from the assignee must not be written back.
	CheckRestore(a *Assignee) error
}

// Of returns a service's import as an assignee, or nil if it has none.
func Of(service model.Service, optIn bool) *Assignee {
	imp := service.Import
	if imp == nil {
		return nil
	}
	policy := Assign
	switch {
	case imp.Headless || imp.Unusable || service.LeftAlone():
		policy = Ignore
	case service.Hidden || (optIn && imp.Allocate != model.Requested):
		policy = RestoreOnly
	}
	return &Assignee{
		Key:      imp.Key,
		Version:  imp.Version,
		Addrs:    imp.Addrs,
		InUse:    imp.Addrs,
		Families: imp.Families,
		Headless: imp.Headless,
		Policy:   policy,
		Import:   imp,
		Service:  service,
	}
}

// OrGone returns the assignee or, if it is nil, one with nothing but the key.
func (a *Assignee) OrGone(key model.Key) *Assignee { return cmp.Or(a, &Assignee{Key: key}) }

// Reference names the assignee's import, for an Event.
func (a *Assignee) Reference() corev1.ObjectReference {
	imp := cmp.Or(a.Import, &model.Import{})
	return kube.Reference(imp.APIVersion, mcs.ServiceImportKindName, a.Key, imp.UID)
}

// Has reports whether the assignee has an address of the family.
func (a *Assignee) Has(family model.Family) bool { return len(family.Among(a.Addrs)) > 0 }

// Noted reports whether the assignee is an import whose note says that a pool of ours gave it the address.
func (a *Assignee) Noted(addr netip.Addr) bool {
	return a.Import != nil && slices.Contains(a.Import.Pooled.Addrs, addr)
}

// Accepts reports whether an address of the family has a place in the assignee.
func (a *Assignee) Accepts(family model.Family) bool {
	return !a.Headless && family.AcceptedBy(a.Families)
}

// Waiting reports whether an assignee, which may be nil, lacks an address that it should get.
func (a *Assignee) Waiting() bool {
	if a == nil || a.Policy != Assign {
		return false
	}
	return len(a.Addrs) == 0 || slices.ContainsFunc(a.Families, func(family model.Family) bool { return !a.Has(family) })
}

// Missing returns the families to give the assignee an address of, given those that it has had one of.
func (a *Assignee) Missing(had []model.Family, fallback model.Family) []model.Family {
	if a.Policy == Ignore {
		return nil
	}
	wanted := slices.Clone(a.Families)
	if len(wanted) == 0 {
		wanted = slices.Compact(slices.Sorted(slices.Values(had)))
	}
	if len(wanted) == 0 && len(a.Addrs) == 0 {
		wanted = []model.Family{fallback}
	}
	return slices.DeleteFunc(wanted, func(family model.Family) bool {
		return a.Has(family) || (a.Policy == RestoreOnly && !slices.Contains(had, family))
	})
}

// Arrange returns the assignee's addresses with some added, less those that we assigned and it no longer accepts.
// They are put in the order of its families, unless none of them is ours.
func (a *Assignee) Arrange(added []netip.Addr, assigned func(netip.Addr) bool) []netip.Addr {
	addrs := slices.DeleteFunc(slices.Concat(a.Addrs, added), func(addr netip.Addr) bool {
		return assigned(addr) && !a.Accepts(model.FamilyOf(addr))
	})
	if len(added) > 0 || slices.ContainsFunc(addrs, assigned) {
		slices.SortStableFunc(addrs, func(x, y netip.Addr) int { return cmp.Compare(a.position(x), a.position(y)) })
	}
	return addrs
}

func (a *Assignee) position(addr netip.Addr) int {
	i := slices.Index(a.Families, model.FamilyOf(addr))
	if i < 0 {
		return len(a.Families)
	}
	return i
}

// CheckShared returns a problem if the assignee has an address in common with another.
func (a *Assignee) CheckShared(usersOf func(netip.Addr) []model.Key) error {
	for _, addr := range a.InUse {
		// Naming the first in order keeps the message the same each time.
		var first model.Key
		for _, user := range usersOf(addr) {
			if user != a.Key && (first == model.Key{} || user.Compare(first) < 0) {
				first = user
			}
		}
		if first != (model.Key{}) {
			return reconcile.Lastingf(outcome.ReasonConflict,
				"%s is also the address of %s; both answer with it until one of them is given another", addr, first)
		}
	}
	return nil
}

// FamiliesOf returns the family of each address.
func FamiliesOf(addrs []netip.Addr) []model.Family {
	families := make([]model.Family, len(addrs))
	for i, addr := range addrs {
		families[i] = model.FamilyOf(addr)
	}
	return families
}
