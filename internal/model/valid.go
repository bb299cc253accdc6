package model

import (
	"net/netip"
	"slices"
)

// Valid reports whether an import that was read from disk meets the same rules as one that was converted from an API object.
func (i *Import) Valid() bool {
	for _, addrs := range i.Weighted {
		if !all(addrs, usable) {
			return false
		}
	}
	for _, frontend := range i.Frontends {
		if !frontend.valid() {
			return false
		}
	}
	_, badWeights := ParseWeights(i.Weights.String())
	return badWeights == nil && (i.Unusable || (IsLabel(i.Name) && IsLabel(i.Namespace))) &&
		all(i.Addrs, usable) && all(i.Ports, Port.valid) && all(i.Dropped, Drop.valid)
}

// Valid reports whether a slice that was read from disk meets the same rules as one that was converted from an API object.
func (s *Slice) Valid() bool {
	return all(s.Ports, Port.valid) && all(s.Dropped, Drop.valid) && all(s.Endpoints, func(e Endpoint) bool {
		return usable(e.Addr) && FamilyOf(e.Addr) == s.Family && (e.Hostname == "" || IsLabel(e.Hostname))
	})
}

func (p Port) valid() bool { return p.Number != 0 && p.Nameable() }

func (d Drop) valid() bool { return slices.Contains(DropReasons[:], d.Reason) }

func usable(addr netip.Addr) bool { return CheckAddr(addr) == nil }

func all[T any](items []T, ok func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !ok(item) })
}
