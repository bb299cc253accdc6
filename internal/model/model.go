// Package model holds the small, validated types that the plugin, the controller and the commands have in common.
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
	// Name is in lower case. It is empty if the port has no name, or one that DNS cannot carry.
	Name string `json:"name,omitempty"`
	// Protocol is in upper case.
	Protocol    string `json:"protocol"`
	Number      uint16 `json:"number"`
	AppProtocol string `json:"appProtocol,omitempty"`
}

// Nameable reports whether the port's name, if it has one, and its protocol can be spelled in an SRV name.
func (p Port) Nameable() bool {
	return p.Name == "" || (isServiceLabel(p.Name) && isServiceLabel(strings.ToLower(p.Protocol)))
}

// Phase says how far a set of data can be trusted.
type Phase uint8

// These are the phases, from least to most trusted.
const (
	// Unsynced means that nothing is known yet.
	Unsynced Phase = iota
	// Saved data was read from saved state. What it has was true once, and what it lacks may still exist.
	Saved
	// Live data has been read whole from the source at least once.
	Live
)

// Service is an import with everything that bears on its answers.
type Service struct {
	Import *Import
	// Slices is in order of name.
	Slices []*Slice
	// Claims has the addresses that the allocator's ledger holds for the import.
	Claims []netip.Addr
	// Hidden is true if a filter leaves the service out of the answers.
	Hidden bool

	// Outgoing has the slices of Lighthouse's that our controller's are replacing.
	Outgoing []*Slice
	// Own has the slices of this cluster's Service of the same name. It is set only where Globalnet hides the pods' addresses.
	Own []*Slice
}

// Addrs returns the clusterset IPs to answer with. If the import lacks an address of some family and has exactly one claim in
// it, that claim is added. This keeps the name answered until a wiped address has been written back.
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

// Foreign reports whether another controller manages the import's address. The allocate annotation overrules that.
func (s Service) Foreign() bool {
	if s.Import.Allocate != Undecided {
		return false
	}
	return s.Import.Foreign || (!s.Import.Ours && s.HasLighthouses())
}

// Client is a pod or a node, cut down to what places a DNS client.
type Client struct {
	Addrs []netip.Addr
	Node  string
	// Zone is set only for a node.
	Zone    string
	Created int64
}
