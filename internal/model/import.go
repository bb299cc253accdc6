package model

import (
	"encoding/json"
	"net/netip"
	"slices"
)

// Choice is an import's own say on whether it gets an address.
type Choice uint8

// The choices.
const (
	Undecided Choice = iota
	Requested
	Refused
)

// Import is a ServiceImport.
type Import struct {
	Key
	APIVersion string            `json:"apiVersion,omitempty"` // that it was read in, and so one that the server has
	UID        string            `json:"uid,omitempty"`
	Version    string            `json:"version,omitempty"` // the resourceVersion
	Created    int64             `json:"created,omitempty"` // Unix time
	Labels     map[string]string `json:"labels,omitempty"`

	Headless bool         `json:"headless,omitempty"`
	Addrs    []netip.Addr `json:"addrs,omitempty"` // the usable entries of spec.ips
	Junk     []string     `json:"junk,omitempty"`  // the other entries, as written
	Families []Family     `json:"families,omitempty"`
	Ports    []Port       `json:"ports,omitempty"`
	Traffic  Traffic      `json:"traffic,omitzero"`
	Members  Members      `json:"members,omitempty"`
	// LostFamily has the source clusters that cannot be reached in one IP family, whatever their state in the other.
	LostFamily map[string]Family `json:"-"`

	Frontends  Frontends     `json:"frontends,omitempty"`
	Properties Properties    `json:"properties,omitempty"`
	Weights    Weights       `json:"weights,omitempty"`
	Weighted   WeightedAddrs `json:"weighted,omitempty"`

	Ours     bool     `json:"ours,omitempty"` // our controller looks after it
	Adopting Adoption `json:"adopting,omitempty"`
	Allocate Choice   `json:"allocate,omitempty"`
	Foreign  bool     `json:"foreign,omitempty"` // its annotations show that another controller gives it an address
	Derived  Derived  `json:"derived,omitzero"`
	Pooled   Assigned `json:"pooled,omitzero"`

	Unusable bool   `json:"unusable,omitempty"` // it cannot be served at all; Dropped says why
	Dropped  []Drop `json:"dropped,omitempty"`
}

// StateOf returns the state of a slice's cluster, in the slice's IP family.
func (i *Import) StateOf(slice *Slice) MemberState {
	if lost, hasLostOne := i.LostFamily[slice.Cluster]; hasLostOne && lost == slice.Family {
		return MemberUnreachable
	}
	return i.Members.State(slice.Cluster)
}

// AcceptedBy reports whether something that asks for the families, or for none in particular, may have an address of this one.
func (f Family) AcceptedBy(families []Family) bool {
	return len(families) == 0 || slices.Contains(families, f)
}

// Derived is what the allocator has noted on an import about the Service behind it.
type Derived struct {
	Service string       `json:"service,omitempty"`
	Addrs   []netip.Addr `json:"addrs,omitempty"`
	// ShownAs is the Service that gateways are told of. Only the allocator needs it, which never works from saved state.
	ShownAs string `json:"-"`
}

// Traffic says which endpoints a client should reach.
type Traffic struct {
	Distribution    string `json:"distribution,omitempty"` // trafficDistribution, as written
	NodeOnly        bool   `json:"nodeOnly,omitempty"`     // internalTrafficPolicy is Local
	Prefer          string `json:"prefer,omitempty"`       // the tiers, as written
	PreferNone      bool   `json:"preferNone,omitempty"`   // they are written as none, so no default holds
	PreferDefault   bool   `json:"-"`                      // they are the Corefile's
	MinReady        int32  `json:"minReady,omitempty"`
	AffinitySeconds int32  `json:"affinitySeconds,omitempty"`
}

// UnmarshalJSON also reads saved state from before there were tiers.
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

// Tiers returns none if Prefer cannot be read.
func (t Traffic) Tiers() []Tier {
	tiers, _ := ParseTiers(t.Prefer)
	return tiers
}

// NeedsClusterID reports whether some tier depends on which cluster the importer is.
func (t Traffic) NeedsClusterID() bool {
	return slices.ContainsFunc(t.Tiers(), func(tier Tier) bool { return tier.Value == "" })
}

// The values of trafficDistribution.
const (
	PreferClose    = "PreferClose" // the older name of PreferSameZone
	PreferSameZone = "PreferSameZone"
	PreferSameNode = "PreferSameNode"
)

// PrefersNode reports whether clients should try their own node first.
func (t Traffic) PrefersNode() bool { return t.Distribution == PreferSameNode }

// PrefersZone reports whether clients should try their own zone before others.
func (t Traffic) PrefersZone() bool {
	return t.PrefersNode() || t.Distribution == PreferSameZone || t.Distribution == PreferClose
}
