package model

import (
	"encoding/json"
	"net/netip"
	"slices"
)

// Choice is what an import's clusterset.local/allocate annotation says about giving it an address.
type Choice uint8

// An import is Undecided without the annotation, Requested with "true", and Refused with "false".
const (
	Undecided Choice = iota
	Requested
	Refused
)

// Import is a ServiceImport.
type Import struct {
	Key
	// APIVersion is the version that the import was read in, and so one that the server has.
	APIVersion string `json:"apiVersion,omitempty"`
	UID        string `json:"uid,omitempty"`
	// Version is the resourceVersion.
	Version string `json:"version,omitempty"`
	// Created is in Unix time.
	Created int64             `json:"created,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`

	Headless bool `json:"headless,omitempty"`
	// Addrs has the usable entries of spec.ips.
	Addrs []netip.Addr `json:"addrs,omitempty"`
	// Junk has the other entries of spec.ips, as they were written.
	Junk     []string `json:"junk,omitempty"`
	Families []Family `json:"families,omitempty"`
	Ports    []Port   `json:"ports,omitempty"`
	Traffic  Traffic  `json:"traffic,omitzero"`
	Members  Members  `json:"members,omitempty"`
	// MembersStamp orders Members against the cluster state. It is not saved, as a saved import has whichever of the two was later.
	MembersStamp int64 `json:"-"`
	// LostFamily has the source clusters that cannot be reached in one IP family, whatever their state in the other.
	LostFamily map[string]Family `json:"-"`

	Frontends  Frontends     `json:"frontends,omitempty"`
	Properties Properties    `json:"properties,omitempty"`
	Weights    Weights       `json:"weights,omitempty"`
	Weighted   WeightedAddrs `json:"weighted,omitempty"`

	// Ours is true if our controller manages the import.
	Ours     bool     `json:"ours,omitempty"`
	Adopting Adoption `json:"adopting,omitempty"`
	Allocate Choice   `json:"allocate,omitempty"`
	// Foreign is true if the annotations show that another controller gives the import its address.
	Foreign bool     `json:"foreign,omitempty"`
	Derived Derived  `json:"derived,omitzero"`
	Pooled  Assigned `json:"pooled,omitzero"`

	// Routing is the allocator's status as text, for routing.Parse. It is not saved, since answers do not depend on it.
	Routing string `json:"-"`

	// Unusable is true if the import cannot be served at all. Dropped then says why.
	Unusable bool   `json:"unusable,omitempty"`
	Dropped  []Drop `json:"dropped,omitempty"`
}

// StateOf returns the state of a slice's cluster, in the slice's IP family.
func (i *Import) StateOf(slice *Slice) MemberState {
	state := i.Members[slice.Cluster]
	if lost, hasLostOne := i.LostFamily[slice.Cluster]; hasLostOne && lost == slice.Family {
		state |= MemberUnreachable
	}
	return state
}

// AcceptedBy reports whether f is one of the families that an object asks for. An empty list accepts both.
func (f Family) AcceptedBy(families []Family) bool {
	return len(families) == 0 || slices.Contains(families, f)
}

// Derived is what the allocator has noted on an import about the Service behind it.
type Derived struct {
	Service string       `json:"service,omitempty"`
	Addrs   []netip.Addr `json:"addrs,omitempty"`
	// ShownAs is the Service that the import's annotation names for gateways.
	// It is not saved, because only the allocator needs it, and the allocator never works from saved state.
	ShownAs string `json:"-"`
}

// Traffic says which endpoints a client should reach.
type Traffic struct {
	// Distribution is the trafficDistribution, as it was written.
	Distribution string `json:"distribution,omitempty"`
	// NodeOnly is true if internalTrafficPolicy is Local.
	NodeOnly bool `json:"nodeOnly,omitempty"`
	// Prefer has the tiers, as they were written.
	Prefer string `json:"prefer,omitempty"`
	// PreferNone is true if the prefer annotation is present and empty, which turns the Corefile's default off.
	PreferNone bool `json:"preferNone,omitempty"`
	// PreferDefault is true if Prefer comes from the Corefile.
	PreferDefault   bool  `json:"-"`
	MinReady        int32 `json:"minReady,omitempty"`
	AffinitySeconds int32 `json:"affinitySeconds,omitempty"`
	// Manual is true if traffic may leave the first tier only when that is drained.
	Manual bool `json:"manual,omitempty"`
}

// UnmarshalJSON also reads the field preferLocal, which older saved state has in place of tiers.
func (t *Traffic) UnmarshalJSON(data []byte) error {
	type fields Traffic
	var saved struct {
		fields
		PreferLocal bool `json:"preferLocal"`
	}
	err := json.Unmarshal(data, &saved)
	*t = Traffic(saved.fields)
	if saved.PreferLocal {
		t.Prefer = Local
	}
	return err
}

// Tiers returns the parsed form of Prefer, or nil if Prefer cannot be parsed.
func (t Traffic) Tiers() []Tier {
	tiers, _ := ParseTiers(t.Prefer)
	return tiers
}

// NeedsClusterID reports whether some tier depends on which cluster the importer is.
func (t Traffic) NeedsClusterID() bool {
	return slices.ContainsFunc(t.Tiers(), func(tier Tier) bool { return tier.Value == "" })
}

// These are the values of trafficDistribution. PreferClose is the older name of PreferSameZone.
const (
	PreferClose    = "PreferClose"
	PreferSameZone = "PreferSameZone"
	PreferSameNode = "PreferSameNode"
)

// PrefersNode reports whether clients should try their own node first.
func (t Traffic) PrefersNode() bool { return t.Distribution == PreferSameNode }

// PrefersZone reports whether clients should try their own zone before others.
func (t Traffic) PrefersZone() bool {
	return t.PrefersNode() || t.Distribution == PreferSameZone || t.Distribution == PreferClose
}
