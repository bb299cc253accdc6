package status

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/cli/account"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/apimachinery/pkg/labels"
)

// Member is one of a hub's members. Probe is the result of the current cluster's probes of it.
type Member struct {
	ID             string            `json:"id"`
	State          string            `json:"state"`
	LastHeard      time.Time         `json:"lastHeard,omitzero"`
	Exports        int               `json:"exports"`
	Version        string            `json:"version,omitempty"`
	CredentialEnds time.Time         `json:"credentialEnds,omitzero"`
	Probe          survey.Probe      `json:"probe,omitzero"`
	Properties     map[string]string `json:"properties,omitempty"`

	Drains []Drain `json:"drains,omitempty"`
	// DrainLost is true if the hub has lost the member's latest drain or undrain, which the members still remember.
	DrainLost bool `json:"-"`
}

// Drain is a drain of a member, or of its export of one service, with who gave it, when and why.
type Drain struct {
	Service string `json:"service,omitempty"`
	// Here is true if the drain holds only for the current cluster's clients.
	Here   bool      `json:"here,omitempty"`
	By     string    `json:"by,omitempty"`
	At     time.Time `json:"at,omitzero"`
	Reason string    `json:"reason,omitempty"`
}

func drainsOf(member string, orders []clusterstate.Order) (drains []Drain) {
	for _, order := range orders {
		if !order.Drained || order.Scope.Member() != member {
			continue
		}
		drain := Drain{Here: order.Here, By: order.Note.By, At: order.Note.Time(), Reason: order.Note.Reason}
		if service, isService := order.Scope.Service(); isService {
			drain.Service = service.String()
		}
		drains = append(drains, drain)
	}
	return drains
}

const (
	// stateJoined is for a member that has an account, and whose controller has never been heard from.
	stateJoined = "joined"
	// stateDeparted is for a member that has left, or has been forgotten.
	stateDeparted = "departed"
)

// Members lists a hub's members whose properties match a selector.
// If the current cluster is a member too and its controller runs, the list has that controller's probes and local drains.
func Members(stored *hub.State, accounts []account.Account, here survey.Controller, selector labels.Selector) []Member {
	if stored.Members[here.Seen.ClusterID] == nil || here.Leader == "" {
		here = survey.Controller{}
	}
	probes, orders := here.Probes(), clusterstate.Orders(stored.Orders(), here.DrainsHere.Drains)
	exports := map[string]int{}
	for _, known := range accounts {
		exports[known.ID] = 0
	}
	for id := range stored.Members {
		exports[id] = 0
	}
	for _, id := range stored.Elsewhere() {
		exports[id] = 0
	}
	for _, object := range stored.Objects {
		if object.Kind == hub.KindExport {
			exports[object.Member]++
		}
	}
	all := []Member{}
	for _, id := range slices.Sorted(maps.Keys(exports)) {
		properties := cmp.Or(stored.Members[id], &hub.MemberLease{}).Properties
		if !selector.Matches(labels.Merge(properties, labels.Set{model.ClusterProperty: id})) {
			continue
		}
		health := stored.HealthOf(id)
		health.Reach = probes[id].Reach
		health.DrainedHere = here.Seen.Members[id].DrainedHere
		member := Member{ID: id, State: health.String(), Exports: exports[id], Probe: probes[id], Properties: properties}
		member.Drains = drainsOf(id, orders)
		member.DrainLost = health.Drain != stored.MarkOf(hub.DrainScope(id)).Drain
		lease := stored.Members[id]
		switch {
		case lease == nil && member.Exports == 0 && !health.Elsewhere:
			member.State = stateJoined
		case lease == nil:
		case lease.Departed:
			member.State = stateDeparted
		default:
			member.LastHeard = lease.Renewal.At
			member.Version = lease.Release
			member.CredentialEnds = lease.CredentialEnds.Time
		}
		all = append(all, member)
	}
	return all
}

// MembersSeen lists the members as the current cluster's controller knows them, for when the hub cannot be read.
func MembersSeen(here survey.Controller, selector labels.Selector) []Member {
	probes, orders := here.Probes(), here.Orders()
	all := []Member{}
	for _, id := range slices.Sorted(maps.Keys(here.Seen.Members)) {
		if selector.Matches(labels.Set{model.ClusterProperty: id}) {
			all = append(all, Member{ID: id, State: here.Seen.Members[id].String(), Probe: probes[id], Drains: drainsOf(id, orders)})
		}
	}
	return all
}
