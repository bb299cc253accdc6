package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/cli/account"
	"github.com/clusterset/clusterset/internal/cli/output"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/duration"
)

type memberStatus struct {
	ID             string    `json:"id"`
	State          string    `json:"state"`
	LastHeard      time.Time `json:"lastHeard,omitzero"`
	Exports        int       `json:"exports"`
	Version        string    `json:"version,omitempty"`
	CredentialEnds time.Time `json:"credentialEnds,omitzero"`
}

// The states of a member that has no Lease of its own.
const (
	stateJoined   = "joined" // it has an account, and no controller of its has been heard from
	stateDeparted = "departed"
)

type membersOptions struct{}

func (*membersOptions) AddFlags(*pflag.FlagSet) {}

func (*membersOptions) Validate([]string) error { return nil }

func (*membersOptions) Run(ctx context.Context, s *session) error {
	client, err := s.requireHub(ctx)
	if err != nil {
		return err
	}
	stored, err := hub.ReadState(ctx, client)
	if err != nil {
		return err
	}
	if stored.LeasesDenied != nil {
		return stored.LeasesDenied
	}
	accounts, err := account.All(ctx, client)
	if err != nil {
		return err
	}
	all := memberStatuses(stored, accounts)
	for _, member := range all {
		if stored.StandingOf(member.ID).Drain != stored.MarkOf(member.ID).Drain {
			s.out.Warn("the hub has lost the latest `drain` or `undrain` of %s, which only the members remember: run it again", member.ID)
		}
	}
	return output.Show(s.out, map[string][]memberStatus{"members": all}, func() { printMembers(s, stored, all) })
}

func memberStatuses(stored *hub.State, accounts []account.Account) []memberStatus {
	exports := map[string]int{}
	for _, known := range accounts {
		exports[known.ID] = 0
	}
	for id := range stored.Members {
		exports[id] = 0
	}
	for _, object := range stored.Objects {
		if object.Kind == hub.KindExport {
			exports[object.Member]++
		}
	}
	all := []memberStatus{}
	for _, id := range slices.Sorted(maps.Keys(exports)) {
		status := memberStatus{ID: id, State: stored.StandingOf(id).String(), Exports: exports[id]}
		lease := stored.Members[id]
		switch {
		case lease == nil && status.Exports == 0:
			status.State = stateJoined
		case lease == nil:
		case lease.Departed:
			status.State = stateDeparted
		default:
			status.LastHeard = lease.Renewal.At
			status.Version = lease.Release
			status.CredentialEnds = lease.CredentialEnds.Time
		}
		all = append(all, status)
	}
	return all
}

func printMembers(s *session, stored *hub.State, all []memberStatus) {
	if len(all) == 0 {
		s.out.Say("No members found in the %s namespace of %s. If that is not the hub, %s.", stored.Client.Namespace, stored.Client.Host, survey.NameTheHub)
		return
	}
	rows := [][]string{{"ID", "STATE", "LAST HEARD", "EXPORTS", "VERSION", "CREDENTIAL ENDS"}}
	for _, member := range all {
		var heard, ends string
		if !member.LastHeard.IsZero() {
			heard = duration.HumanDuration(max(0, stored.Now.Sub(member.LastHeard))) + " ago"
		}
		if member.CredentialEnds.After(stored.Now) {
			ends = "in " + duration.HumanDuration(member.CredentialEnds.Sub(stored.Now))
		} else if !member.CredentialEnds.IsZero() {
			ends = "expired"
		}
		rows = append(rows, []string{member.ID, member.State, heard, fmt.Sprint(member.Exports), member.Version, ends})
	}
	s.out.Table(rows)
}
