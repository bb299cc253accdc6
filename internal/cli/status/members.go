package status

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/cli/account"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/apimachinery/pkg/labels"
)

// Member is one of a hub's members.
type Member struct {
	ID             string            `json:"id"`
	State          string            `json:"state"`
	LastHeard      time.Time         `json:"lastHeard,omitzero"`
	Exports        int               `json:"exports"`
	Version        string            `json:"version,omitempty"`
	CredentialEnds time.Time         `json:"credentialEnds,omitzero"`
	Probe          survey.Probe      `json:"probe,omitzero"` // from this cluster
	Properties     map[string]string `json:"properties,omitempty"`

	DrainLost bool `json:"-"` // the hub has lost its latest drain or undrain, which the members remember
}

// The states of a member that has no Lease of its own.
const (
	stateJoined   = "joined" // it has an account, and no controller of its has been heard from
	stateDeparted = "departed"
)

// Members lists those that a hub knows of and that the selector takes. Its properties are its labels.
// It adds what this cluster's controller knows, if that is one of them.
func Members(stored *hub.State, accounts []account.Account, here survey.Controller, selector labels.Selector) []Member {
	if stored.Members[here.Seen.ClusterID] == nil || here.Leader == "" {
		here = survey.Controller{}
	}
	probes := here.Probes()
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
		standing := stored.StandingOf(id)
		standing.Reach = probes[id].Reach
		standing.DrainedHere = here.Seen.Members[id].DrainedHere
		member := Member{ID: id, State: standing.String(), Exports: exports[id], Probe: probes[id], Properties: properties}
		member.DrainLost = standing.Drain != stored.MarkOf(hub.Subject(id)).Drain
		lease := stored.Members[id]
		switch {
		case lease == nil && member.Exports == 0 && !standing.Elsewhere:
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

// MembersSeen is Members without the hub, as this cluster's controller knows them.
func MembersSeen(here survey.Controller, selector labels.Selector) []Member {
	probes := here.Probes()
	all := []Member{}
	for _, id := range slices.Sorted(maps.Keys(here.Seen.Members)) {
		if selector.Matches(labels.Set{model.ClusterProperty: id}) {
			all = append(all, Member{ID: id, State: here.Seen.Members[id].String(), Probe: probes[id]})
		}
	}
	return all
}
