package allocator

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/model"
)

// entitlement is how far the allocator may go for a tenant.
type entitlement uint8

const (
	nothing     entitlement = iota // headless, unusable, refusing, or another controller's
	restoration                    // filtered out or not opted in: it gets back what it had, and no more
	assignment
)

// tenant is something that addresses are published in: an import, or on a hub a service's record.
type tenant struct {
	key         model.Key
	version     string         // a write succeeds only while the tenant still has it
	addrs       []netip.Addr   // published
	inUse       []netip.Addr   // those, and on a hub members' own
	families    []model.Family // asked for, in order; empty for the default
	headless    bool
	entitlement entitlement

	imp    *model.Import // nil for a record
	slices []*model.Slice
	since  time.Time // when it was first seen with these addresses
}

// tenants is where one kind of tenant lives. A tenant that does not exist is nil.
type tenants interface {
	cached(key model.Key) *tenant
	live(ctx context.Context, key model.Key) (*tenant, error)
	usersOf(addr netip.Addr) []model.Key
	// publish sets the tenant's addresses if it is still at its version, and returns when cached shows that.
	publish(ctx context.Context, t *tenant, addrs []netip.Addr, restored bool) error
}

func tenantOf(service model.Service, optIn bool) *tenant {
	imp := service.Import
	if imp == nil {
		return nil
	}
	t := &tenant{
		key: imp.Key, version: imp.Version, addrs: imp.Addrs, inUse: imp.Addrs, families: imp.Families, headless: imp.Headless,
		imp: imp, slices: service.Slices, entitlement: assignment,
	}
	if imp.Headless || imp.Unusable || service.LeftAlone() {
		t.entitlement = nothing
	} else if service.Hidden || (optIn && imp.Allocate != model.Requested) {
		t.entitlement = restoration
	}
	return t
}

// Waiting reports whether an allocator with these options owes the service an address.
func (o Options) Waiting(service model.Service) bool { return tenantOf(service, o.OptIn).waiting() }

// or stands in a tenant with a name alone for one that is gone.
func (t *tenant) or(key model.Key) *tenant { return cmp.Or(t, &tenant{key: key}) }

func (t *tenant) has(family model.Family) bool { return len(family.Among(t.addrs)) > 0 }

// accepts reports whether an address of the family has a place in the tenant.
func (t *tenant) accepts(family model.Family) bool {
	return !t.headless && family.AcceptedBy(t.families)
}

// waiting reports whether a tenant, which may be nil, lacks an address that it should get.
func (t *tenant) waiting() bool {
	return t != nil && t.entitlement == assignment &&
		(len(t.addrs) == 0 || slices.ContainsFunc(t.families, func(family model.Family) bool { return !t.has(family) }))
}

// missing returns the families to give the tenant an address of, given those that it has had one of.
func (t *tenant) missing(had []model.Family, fallback model.Family) []model.Family {
	if t.entitlement == nothing {
		return nil
	}
	wanted := t.families
	if len(wanted) == 0 {
		if wanted = slices.Compact(slices.Sorted(slices.Values(had))); len(wanted) == 0 && len(t.addrs) == 0 {
			wanted = []model.Family{fallback}
		}
	}
	return slices.DeleteFunc(slices.Clone(wanted), func(family model.Family) bool {
		return t.has(family) || (t.entitlement == restoration && !slices.Contains(had, family))
	})
}

// arrange returns the tenant's addresses with some added, less those that we assigned and it no longer accepts.
// They are put in the order of its families, unless that would only shuffle someone else's.
func (t *tenant) arrange(added []netip.Addr, assigned func(netip.Addr) bool) []netip.Addr {
	addrs := slices.DeleteFunc(slices.Concat(t.addrs, added), func(addr netip.Addr) bool {
		return assigned(addr) && !t.accepts(model.FamilyOf(addr))
	})
	if len(added) > 0 || slices.ContainsFunc(addrs, assigned) {
		slices.SortStableFunc(addrs, func(a, b netip.Addr) int { return cmp.Compare(t.position(a), t.position(b)) })
	}
	return addrs
}

func (t *tenant) position(addr netip.Addr) int {
	if i := slices.Index(t.families, model.FamilyOf(addr)); i >= 0 {
		return i
	}
	return len(t.families)
}

// maxIPs is the CRD's limit on spec.ips.
const maxIPs = 2

func familiesOf(addrs []netip.Addr) []model.Family {
	families := make([]model.Family, len(addrs))
	for i, addr := range addrs {
		families[i] = model.FamilyOf(addr)
	}
	return families
}

// sharing reports an address that the tenant has in common with another.
func sharing(t *tenant, usersOf func(netip.Addr) []model.Key) error {
	for _, addr := range t.inUse {
		for _, other := range usersOf(addr) {
			if other != t.key {
				return lastingf(reasonConflict, "%s is also the address of %s; both answer with it until one of them is given another", addr, other)
			}
		}
	}
	return nil
}
