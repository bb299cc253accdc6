package model

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Family is an IP family. It can index an array of two.
type Family uint8

// These are the two families.
const (
	IPv4 Family = iota
	IPv6
)

// Families lists both families.
var Families = [...]Family{IPv4, IPv6}

// FamilyOf returns the family of addr.
func FamilyOf(addr netip.Addr) Family {
	if addr.Is4() {
		return IPv4
	}
	return IPv6
}

// String returns the name that Kubernetes uses.
func (f Family) String() string {
	if f == IPv4 {
		return "IPv4"
	}
	return "IPv6"
}

// MarshalText writes the family's name.
func (f Family) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// UnmarshalText reads a family's name.
func (f *Family) UnmarshalText(text []byte) error {
	for _, family := range Families {
		if family.String() == string(text) {
			*f = family
			return nil
		}
	}
	return fmt.Errorf("%q is not an IP family", text)
}

// Among returns the addresses that belong to the family.
func (f Family) Among(addrs []netip.Addr) []netip.Addr {
	var found []netip.Addr
	for _, addr := range addrs {
		if FamilyOf(addr) == f {
			found = append(found, addr)
		}
	}
	return found
}

// ParseAddr returns the address in text if it is one that DNS may give out.
func ParseAddr(text string) (netip.Addr, error) {
	// A failure leaves the zero Addr, which CheckAddr rejects.
	addr, _ := netip.ParseAddr(text)
	return addr, CheckAddr(addr)
}

// CheckAddr says why a client elsewhere could not use addr, if it could not.
func CheckAddr(addr netip.Addr) error {
	switch {
	case !addr.IsValid():
		return errors.New("not an IP address")
	case addr.Zone() != "":
		return errors.New("a zoned address")
	case addr.Is4In6():
		return errors.New("an IPv4-mapped address")
	case addr.IsLoopback():
		return errors.New("a loopback address")
	case addr.IsUnspecified():
		return errors.New("the unspecified address")
	case addr.IsMulticast():
		return errors.New("a multicast address")
	case addr.IsLinkLocalUnicast():
		return errors.New("a link-local address")
	case !addr.IsGlobalUnicast():
		return errors.New("the broadcast address")
	}
	return nil
}

// AddrStrings returns addrs as text.
func AddrStrings(addrs []netip.Addr) []string {
	texts := make([]string, len(addrs))
	for i, addr := range addrs {
		texts[i] = addr.String()
	}
	return texts
}

// JoinAddrs returns addrs as text, with commas between.
func JoinAddrs(addrs []netip.Addr) string { return strings.Join(AddrStrings(addrs), ",") }

// SplitAddrs reads what JoinAddrs writes, skipping whatever is not a usable address.
func SplitAddrs(text string) []netip.Addr {
	// We write at most two. The limit is there because a list that was edited to have thousands would cost a request for each.
	const most = 8
	addrs := SplitAllAddrs(text)
	return slices.Clip(addrs[:min(len(addrs), most)])
}

// SplitAllAddrs is SplitAddrs for a list of any length.
func SplitAllAddrs(text string) (addrs []netip.Addr) {
	if text == "" {
		return nil
	}
	for field := range strings.SplitSeq(text, ",") {
		if addr, err := ParseAddr(field); err == nil {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}
