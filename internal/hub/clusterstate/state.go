// Package clusterstate is the format of the cluster state: the ConfigMap clusterset-state, in the namespace of a member's controller.
//
// Each key has one kind of writer. The controller's leader writes the State, the commands write the DrainsHere and the order to take over,
// and each replica adds its own address. Every write has a resourceVersion precondition, and none needs the hub.
package clusterstate

import (
	"encoding/json"
	"maps"
	"net/netip"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
)

const stateFormat = 1

// These are the keys of the ConfigMap's data.
const (
	// StateKey has the State.
	StateKey = reconcile.StateKey
	// DrainsKey has the DrainsHere.
	DrainsKey = "drains"
	// TakeOverKey has the token of the State's Rival, once the operator has told the controller to take the cluster's ID from that rival.
	TakeOverKey = "take-over"
	// ReplicasKey has the addresses at which the controller's replicas answer probes, with spaces between them.
	ReplicasKey = "replicas"
)

// State is what the controller's leader knows of the clusterset. With it the next leader, even without the hub,
// neither revives a dead member nor ends a drain, and knows where to probe. The commands read it to say what the controller sees,
// and the plugin watches it, so that one write changes the answers for every service.
type State struct {
	Format    int    `json:"format"`
	ClusterID string `json:"clusterID"`

	// Hub is the hub's address and namespace. Account is the UID of the member's account there, which changes if the hub is rebuilt.
	Hub     string `json:"hub,omitempty"`
	Account string `json:"account,omitempty"`
	// Instance names the process that last renewed the member's Lease on the hub.
	Instance string `json:"instance,omitempty"`
	// Fault says why the controller cannot use the hub, if it cannot.
	Fault credential.Fault `json:"fault,omitempty"`
	Rival *Rival           `json:"rival,omitempty"`

	// Stamp grows whenever the state of a member or the drain of a service changes.
	Stamp   hub.Stamp             `json:"stamp,omitempty"`
	Members map[string]hub.Health `json:"members"`
	// Probing is false if this cluster's controller makes no probes.
	Probing bool             `json:"probing,omitempty"`
	Probes  map[string]Probe `json:"probes,omitempty"`

	// AppliedHere has those of the DrainsHere that the cluster's traffic already follows.
	AppliedHere map[hub.DrainScope]hub.Drain `json:"appliedHere"`
	// ServiceDrains has the drains of single services that came from the hub, and ServiceDrainsHere those that hold only here.
	ServiceDrains     map[hub.DrainScope]hub.Drain `json:"serviceDrains,omitempty"`
	ServiceDrainsHere map[hub.DrainScope]hub.Drain `json:"serviceDrainsHere,omitempty"`
	// Excess counts the objects of each member that are left out because it is past --member-limit.
	Excess map[string]int `json:"excess,omitempty"`
	// ChecksOff is true if this cluster's controller checks no endpoints. Unchecked has the services that are past its limit on checks.
	ChecksOff bool        `json:"checksOff,omitempty"`
	Unchecked []model.Key `json:"unchecked,omitempty"`
	// ExtendsServices is true if a Service in this cluster may ask for the other clusters' endpoints.
	ExtendsServices bool `json:"extendsServices,omitempty"`
}

// MaxUnchecked is how many unchecked services a State lists.
const MaxUnchecked = 100

// Rival says that the controller has seen another cluster use its ID on the hub, and has stopped.
type Rival struct {
	// Token is new each time that a rival is seen, so that an order to take over holds for that time only.
	Token string `json:"token"`
	// IsCopy is true for a cluster with the same UID, which means that one was restored from the other's backup.
	IsCopy bool `json:"isCopy,omitempty"`
}

// Probe is what the probes have found out about one member.
type Probe struct {
	Reach model.Reachability `json:"reach"`
	// Addrs has the addresses that the member has published. Answering is the one that answered last, which it may no longer publish.
	Addrs     []netip.AddrPort `json:"addrs,omitempty"`
	Answering netip.AddrPort   `json:"answering,omitzero"`
	RoundTrip time.Duration    `json:"roundTrip,omitempty"`
	Answers   int              `json:"answers,omitempty"`
	Flaps     int              `json:"flaps,omitempty"`
	// ClosingSince is when a replica said that it is shutting down, unless another has answered since.
	ClosingSince time.Time `json:"farewell,omitzero"`
	// Pods has those of the member's pod addresses that are known to answer probes. OnlyPods is true while they do and no controller does.
	Pods     []netip.Addr `json:"pods,omitempty"`
	OnlyPods bool         `json:"onlyPods,omitempty"`
	// ReturnsIn is how much longer an unreachable member that answers again must do so before it gets traffic.
	ReturnsIn time.Duration `json:"returnsIn,omitempty"`
	// Failure says why the latest probe failed. An answer clears it.
	Failure string `json:"failure,omitempty"`
}

// WithoutFigures returns the probe without the fields that may change every time the member is probed.
func (p Probe) WithoutFigures() Probe {
	p.RoundTrip, p.Answers, p.Failure, p.Pods, p.ReturnsIn = 0, 0, "", nil, 0
	return p
}

// StateFor returns a member's state for one service, which may have been drained by itself. It reports false for an unknown member.
func (s *State) StateFor(member string, service model.Key) (model.MemberState, bool) {
	memberHealth, isKnown := s.Members[member]
	scope := hub.ScopeOf(member, service)
	if s.ServiceDrains[scope].Drained || s.ServiceDrainsHere[scope].Drained {
		return memberHealth.State() | model.MemberDrained, isKnown
	}
	return memberHealth.State(), isKnown
}

// HubOrders returns the hub's latest drain or undrain of each member and of each single service, as the controller has seen them.
func (s *State) HubOrders() map[hub.DrainScope]hub.Drain {
	orders := maps.Collect(maps.All(s.ServiceDrains))
	for member, memberHealth := range s.Members {
		orders[hub.DrainScope(member)] = memberHealth.Drain
	}
	return orders
}

// ParseState returns a zero State for a text that it cannot read.
func ParseState(text string) State {
	var state State
	if json.Unmarshal([]byte(text), &state) != nil || state.Format != stateFormat {
		return State{}
	}
	return state
}

func (s State) String() string {
	s.Format = stateFormat
	encoded, _ := json.Marshal(s) // Encoding plain values cannot fail.
	return string(encoded)
}
