// Package pool is the address arithmetic of `allocate CIDR...`. It keeps no state, so a /64 costs no more than a /24.
package pool

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"iter"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/model"
)

// Pool is a list of ranges that do not overlap. Earlier ones fill first.
type Pool []netip.Prefix

// unusable holds the addresses that DNS would refuse to give out.
var unusable = []netip.Prefix{
	netip.MustParsePrefix("127.0.0.0/8"),
	netip.MustParsePrefix("169.254.0.0/16"),
	netip.MustParsePrefix("224.0.0.0/4"),
	netip.MustParsePrefix("::1/128"),
	netip.MustParsePrefix("::ffff:0:0/96"),
	netip.MustParsePrefix("fe80::/10"),
	netip.MustParsePrefix("ff00::/8"),
}

// Parse checks a list of CIDRs.
func Parse(cidrs []string) (Pool, error) {
	var pool Pool
	for _, cidr := range cidrs {
		prefix, err := netip.ParsePrefix(cidr)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s is not a CIDR: write one like 243.0.0.0/16 or fd00:243::/64", model.Quote(cidr))
		case prefix != prefix.Masked():
			return nil, fmt.Errorf("%s has host bits set: write %s", prefix, prefix.Masked())
		case size(prefix) < 1:
			return nil, fmt.Errorf("%s has no address to give: use a shorter prefix", prefix)
		}
		i := slices.IndexFunc(unusable, prefix.Overlaps)
		if i >= 0 {
			return nil, fmt.Errorf("%s overlaps %s, which clients cannot reach: choose another range", prefix, unusable[i])
		}
		i = slices.IndexFunc(pool, prefix.Overlaps)
		if i >= 0 {
			return nil, fmt.Errorf("%s overlaps %s: list each address once", prefix, pool[i])
		}
		pool = append(pool, prefix)
	}
	return pool, nil
}

func (p Pool) String() string {
	cidrs := make([]string, len(p))
	for i, prefix := range p {
		cidrs[i] = prefix.String()
	}
	return strings.Join(cidrs, " ")
}

// Contains reports whether addr lies in one of the ranges.
func (p Pool) Contains(addr netip.Addr) bool {
	return slices.ContainsFunc(p, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}

// Around returns the range that addr lies in, if there is one.
func (p Pool) Around(addr netip.Addr) Pool {
	return slices.DeleteFunc(slices.Clone(p), func(prefix netip.Prefix) bool { return !prefix.Contains(addr) })
}

// SameRanges reports whether two pools differ at most in order.
func (p Pool) SameRanges(other Pool) bool {
	return len(p) == len(other) && !slices.ContainsFunc(p, func(prefix netip.Prefix) bool { return !slices.Contains(other, prefix) })
}

// DefaultFamily is the family for an import that names none.
func (p Pool) DefaultFamily() model.Family { return model.FamilyOf(p[0].Addr()) }

// Of returns the ranges of one family.
func (p Pool) Of(family model.Family) Pool {
	return slices.DeleteFunc(slices.Clone(p), func(prefix netip.Prefix) bool { return model.FamilyOf(prefix.Addr()) != family })
}

// Size returns how many addresses the pool can give.
func (p Pool) Size() (total float64) {
	for _, prefix := range p {
		total += size(prefix)
	}
	return total
}

// size returns how many addresses a range can give. Its first address is never given, nor is the last of an IPv4 range.
func size(prefix netip.Prefix) float64 {
	all := math.Exp2(float64(prefix.Addr().BitLen() - prefix.Bits()))
	if prefix.Addr().Is4() {
		return all - 2
	}
	return all - 1
}

// Candidates yields each address of a range once, in the order that a service should try them. The order depends only on the service's
// name. So two allocators that race for one service try to claim the same address, and a rebuilt cluster tends to get its old addresses.
func Candidates(prefix netip.Prefix, service model.Key) iter.Seq[netip.Addr] {
	sum := sha256.Sum256([]byte(service.String()))
	seed := binary.BigEndian.Uint64(sum[:])
	// The cap is exact as a float64, and is more than any cluster will use.
	count := uint64(min(size(prefix), 1<<52))
	return func(yield func(netip.Addr) bool) {
		for i := range count {
			if !yield(add(prefix.Addr(), 1+(seed%count+i)%count)) {
				return
			}
		}
	}
}

// add returns base plus offset. The offset must fit in the host bits of base, which must be zero.
func add(base netip.Addr, offset uint64) netip.Addr {
	bytes := base.As16()
	binary.BigEndian.PutUint64(bytes[8:], binary.BigEndian.Uint64(bytes[8:])|offset)
	return netip.AddrFrom16(bytes).Unmap()
}
