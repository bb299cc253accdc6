// Package owner says which addresses an owner has, and which it should get. An owner is the object that addresses
// are written into: an import or, on a hub, a service's record. It is an immutable view of one resourceVersion, and every write
// that is based on it has that version as its precondition.
package owner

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

// Policy says which addresses the allocator may write into an owner.
type Policy uint8

const (
	// Ignore is for an import that is headless or unusable, refuses an address, or is another controller's.
	Ignore Policy = iota
	// RestoreOnly is for an import that is filtered out or has not opted in. It gets back the addresses that it had, and no new ones.
	RestoreOnly
	// Assign is for an owner that gets every address that it lacks.
	Assign
)

// Owner is an object that addresses are published in.
type Owner struct {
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

// Store is where one kind of owner lives. An owner that does not exist is nil.
type Store interface {
	// Cached reads the watch cache.
	Cached(key model.Key) *Owner
	// Live confirms the cached owner with the API server.
	Live(ctx context.Context, key model.Key) (*Owner, error)
	// UsersOf lists the owners that use an address, in no order and perhaps twice.
	UsersOf(addr netip.Addr) []model.Key
	// Publish sets the owner's addresses if it is still at its version, and returns when Cached shows that.
	Publish(ctx context.Context, o *Owner, addrs []netip.Addr, restored bool) error
	// CheckRestore returns a problem while an address that was erased from the owner must not be written back.
	CheckRestore(o *Owner) error
}

// Of returns a service's import as an owner, or nil if it has none.
func Of(service model.Service, optIn bool) *Owner {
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
	return &Owner{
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

// OrGone returns the owner or, if it is nil, one with nothing but the key.
func (o *Owner) OrGone(key model.Key) *Owner { return cmp.Or(o, &Owner{Key: key}) }

// Reference names the owner's import, for an Event.
func (o *Owner) Reference() corev1.ObjectReference {
	imp := cmp.Or(o.Import, &model.Import{})
	return kube.Reference(imp.APIVersion, mcs.ServiceImportKindName, o.Key, imp.UID)
}

// Has reports whether the owner has an address of the family.
func (o *Owner) Has(family model.Family) bool { return len(family.Among(o.Addrs)) > 0 }

// Noted reports whether the owner is an import whose note says that a pool of ours gave it the address.
func (o *Owner) Noted(addr netip.Addr) bool {
	return o.Import != nil && slices.Contains(o.Import.Pooled.Addrs, addr)
}

// Accepts reports whether an address of the family has a place in the owner.
func (o *Owner) Accepts(family model.Family) bool {
	return !o.Headless && family.AcceptedBy(o.Families)
}

// Waiting reports whether an owner, which may be nil, lacks an address that it should get.
func (o *Owner) Waiting() bool {
	if o == nil || o.Policy != Assign {
		return false
	}
	return len(o.Addrs) == 0 || slices.ContainsFunc(o.Families, func(family model.Family) bool { return !o.Has(family) })
}

// Missing returns the families to give the owner an address of, given those that it has had one of.
func (o *Owner) Missing(had []model.Family, fallback model.Family) []model.Family {
	if o.Policy == Ignore {
		return nil
	}
	wanted := slices.Clone(o.Families)
	if len(wanted) == 0 {
		wanted = slices.Compact(slices.Sorted(slices.Values(had)))
	}
	if len(wanted) == 0 && len(o.Addrs) == 0 {
		wanted = []model.Family{fallback}
	}
	return slices.DeleteFunc(wanted, func(family model.Family) bool {
		return o.Has(family) || (o.Policy == RestoreOnly && !slices.Contains(had, family))
	})
}

// Arrange returns the owner's addresses with some added, less those that we assigned and it no longer accepts.
// They are put in the order of its families, unless none of them is ours.
func (o *Owner) Arrange(added []netip.Addr, assigned func(netip.Addr) bool) []netip.Addr {
	addrs := slices.DeleteFunc(slices.Concat(o.Addrs, added), func(addr netip.Addr) bool {
		return assigned(addr) && !o.Accepts(model.FamilyOf(addr))
	})
	if len(added) > 0 || slices.ContainsFunc(addrs, assigned) {
		slices.SortStableFunc(addrs, func(a, b netip.Addr) int { return cmp.Compare(o.position(a), o.position(b)) })
	}
	return addrs
}

func (o *Owner) position(addr netip.Addr) int {
	i := slices.Index(o.Families, model.FamilyOf(addr))
	if i < 0 {
		return len(o.Families)
	}
	return i
}

// CheckShared returns a problem if the owner has an address in common with another.
func (o *Owner) CheckShared(usersOf func(netip.Addr) []model.Key) error {
	for _, addr := range o.InUse {
		// Naming the first in order keeps the message the same each time.
		var first model.Key
		for _, user := range usersOf(addr) {
			if user != o.Key && (first == model.Key{} || user.Compare(first) < 0) {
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
