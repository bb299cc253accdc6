// Package model holds the small, validated types that the rest of the plugin shares.
// A value is never changed once it has been published. The JSON tags are the saved-state format.
package model

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
)

// Key names an object within its kind.
type Key struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (k Key) String() string { return k.Namespace + "/" + k.Name }

// ParseKey reads what String writes.
func ParseKey(text string) Key {
	namespace, name, _ := strings.Cut(text, "/")
	return Key{namespace, name}
}

// Compare orders keys by namespace, then name.
func (k Key) Compare(other Key) int {
	order := cmp.Compare(k.Namespace, other.Namespace)
	if order != 0 {
		return order
	}
	return cmp.Compare(k.Name, other.Name)
}

// Port is a usable port of an import or a slice.
type Port struct {
	Name        string `json:"name,omitempty"` // lower case; empty when unnamed or when the name is unusable
	Protocol    string `json:"protocol"`       // upper case
	Number      uint16 `json:"number"`
	AppProtocol string `json:"appProtocol,omitempty"`
}

// Nameable reports whether the port's name, if it has one, and its protocol can be spelled in an SRV name.
func (p Port) Nameable() bool {
	return p.Name == "" || (isServiceLabel(p.Name) && isServiceLabel(strings.ToLower(p.Protocol)))
}

// Phase says how far a set of data can be trusted.
type Phase uint8

// The phases, from least to most trusted.
const (
	Unsynced Phase = iota // nothing is known
	Saved                 // read from saved state: what is there was true once, what is absent is unknown
	Live                  // read whole from the source at least once
)

// Service is an import with everything that bears on its answers.
type Service struct {
	Import *Import
	Slices []*Slice     // ordered by name
	Claims []netip.Addr // what the allocator's ledger holds for the import
	Hidden bool         // a filter leaves it out of the answers

	Outgoing []*Slice // Lighthouse's, where our controller's take their place
	Own      []*Slice // those of this cluster's Service of that name, if Globalnet hides its pods' addresses
}

// Addrs returns the clusterset IPs to answer with: the import's own, and for each family
// missing there its sole claim, which bridges the time until a wiped address is written back.
func (s Service) Addrs() []netip.Addr {
	if s.Import.Headless {
		return nil
	}
	addrs := slices.Clip(s.Import.Addrs)
	if len(s.Claims) == 0 || s.LeftAlone() {
		return addrs
	}
	for _, family := range Families {
		claims := family.Among(s.Claims)
		if len(claims) == 1 && len(family.Among(addrs)) == 0 && family.AcceptedBy(s.Import.Families) {
			addrs = append(addrs, claims[0])
		}
	}
	return addrs
}

// AnswersWithServiceIPs reports whether the clusters' own Service IPs stand in for a clusterset IP, as they do with Lighthouse.
func (s Service) AnswersWithServiceIPs() bool {
	return !s.Import.Headless && len(s.Addrs()) == 0 && slices.ContainsFunc(s.Slices, isLighthouses)
}

// WithTraffic returns the service with other traffic settings in a copy of its import.
func (s Service) WithTraffic(traffic Traffic) Service {
	s.Import = new(*s.Import)
	s.Import.Traffic = traffic
	return s
}

// Ready reports whether one of the service's slices says that an endpoint may be given out.
func (s Service) Ready(slice *Slice, endpoint Endpoint) bool {
	return endpoint.Ready || (slice.AllReady && s.Import.Headless)
}

// LeftAlone reports whether the allocator must keep out, because the import
// says so or because another controller looks after its address.
func (s Service) LeftAlone() bool { return s.Import.Allocate == Refused || s.Foreign() }

// Foreign reports whether another controller looks after the address, and the import does not overrule that.
func (s Service) Foreign() bool {
	if s.Import.Allocate != Undecided {
		return false
	}
	return s.Import.Foreign || (!s.Import.Ours && s.HasLighthouses())
}

// Client is a pod or a node, cut down to what places a DNS client.
type Client struct {
	Addrs   []netip.Addr
	Node    string
	Zone    string // nodes only
	Created int64
}
