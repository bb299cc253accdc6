package answer

import (
	"net/netip"
	"strconv"
	"strings"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/model"
)

const (
	reverseIPv4 = "in-addr.arpa."
	reverseIPv6 = "ip6.arpa."
)

// Zone is a zone that the plugin answers in.
type Zone struct {
	// Name is in lower case and has its final dot.
	Name    string
	Reverse bool

	// home is the forward zone that this zone's PTR, NS and SOA records point into.
	home       string
	nameServer string
	mailbox    string
}

// Zones is a set of zones.
type Zones []Zone

// NewZones returns the zones with the given normalised names. Reverse zones point into the first forward zone.
func NewZones(names []string) Zones {
	zones := make(Zones, len(names))
	for i, name := range names {
		zones[i] = Zone{Name: name, Reverse: model.IsReverseZone(name), home: name}
	}
	for i := range zones {
		zone := &zones[i]
		if zone.Reverse {
			zone.home = zones.Forward()[0]
		}
		zone.nameServer, zone.mailbox = nameServerLabels+"."+zone.home, "hostmaster."+zone.home
	}
	return zones
}

// Forward returns the names of the forward zones.
func (z Zones) Forward() []string {
	var names []string
	for _, zone := range z {
		if !zone.Reverse {
			names = append(names, zone.Name)
		}
	}
	return names
}

// CacheOptions returns the settings for a snapshot that these zones answer from.
func (z Zones) CacheOptions(clusterID string, clusterNames bool) cache.Options {
	options := cache.Options{ClusterID: clusterID, ClusterNames: clusterNames}
	for _, zone := range z {
		if zone.Reverse {
			options.Reverse = true
		} else {
			options.ZoneBytes = max(options.ZoneBytes, len(zone.Name))
		}
	}
	return options
}

// match returns the longest zone that holds qname, and the labels before it. Unlike plugin.Zones.Matches it does not allocate.
func (z Zones) match(qname string) (best *Zone, relative string) {
	for i := range z {
		before, inside := strings.CutSuffix(qname, z[i].Name)
		if !inside || (best != nil && len(best.Name) > len(z[i].Name)) {
			continue
		}
		if before == "" {
			return &z[i], ""
		}
		labels, dotted := strings.CutSuffix(before, ".")
		escaped := (len(labels)-len(strings.TrimRight(labels, `\`)))%2 == 1
		if dotted && !escaped {
			best, relative = &z[i], labels
		}
	}
	return best, relative
}

// reversePrefix returns the addresses whose reverse names are at or below name. Only the canonical spelling counts.
func reversePrefix(name string) (netip.Prefix, bool) {
	var bytes [16]byte
	labels, isIPv4 := strings.CutSuffix(name, reverseIPv4)
	if isIPv4 {
		bits, ok := readDigits(bytes[:4], labels, 10, 8)
		return netip.PrefixFrom(netip.AddrFrom4([4]byte(bytes[:4])), bits), ok
	}
	bits, ok := readDigits(bytes[:], strings.TrimSuffix(name, reverseIPv6), 16, 4)
	return netip.PrefixFrom(netip.AddrFrom16(bytes), bits), ok
}

// readDigits fills addr from labels, last label first, each worth width bits. It returns how many bits it filled.
func readDigits(addr []byte, labels string, base, width int) (bits int, ok bool) {
	for rest := strings.TrimSuffix(labels, "."); rest != ""; bits += width {
		var label string
		rest, label = cutLastLabel(rest)
		digit, err := strconv.ParseUint(label, base, width)
		if err != nil || bits == 8*len(addr) || (len(label) > 1 && label[0] == '0') {
			return 0, false
		}
		addr[bits/8] |= byte(digit) << (8 - width - bits%8) //nolint:gosec // ParseUint has kept it to width bits.
	}
	return bits, true
}
