package model

import (
	"net/netip"
	"slices"
	"strings"
)

// Mode is a way of giving addresses, as the chart names it.
type Mode string

// These are the modes of allocation.
const (
	ModeNone    Mode = "none"
	ModeService Mode = "service"
	ModePool    Mode = "pool"
	ModeHub     Mode = "hub"
)

// Assigned is the allocator's note on an import: which addresses it gave, and in which mode.
// After a change of mode, the note tells the new one which addresses to replace.
type Assigned struct {
	Mode  Mode         `json:"mode,omitempty"`
	Addrs []netip.Addr `json:"addrs,omitempty"`
}

// ParseAssigned reads what String writes, or returns a zero note.
func ParseAssigned(text string) Assigned {
	word, rest, _ := strings.Cut(text, " ")
	mode := Mode(word)
	if mode != ModePool && mode != ModeHub {
		return Assigned{}
	}
	return Assigned{mode, SplitAddrs(strings.ReplaceAll(rest, " ", ","))}
}

// String writes the note of a pool or a hub, as "hub 243.0.0.1 fd00:243::1".
// A derived Service's addresses are stored in the same annotation with commas between, so this form has none.
func (a Assigned) String() string {
	return strings.Join(append([]string{string(a.Mode)}, AddrStrings(a.Addrs)...), " ")
}

// Assigned returns the allocator's note in any mode, with only the noted addresses that the import still has.
func (i *Import) Assigned() Assigned {
	note := i.Pooled
	if i.Derived.Service != "" {
		note = Assigned{ModeService, i.Derived.Addrs}
	}
	note.Addrs = slices.DeleteFunc(slices.Clone(i.Addrs), func(addr netip.Addr) bool { return !slices.Contains(note.Addrs, addr) })
	return note
}
