package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/clusterset/clusterset/internal/cli/account"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/output"
	"github.com/clusterset/clusterset/internal/cli/status"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/duration"
)

type membersOptions struct{ listFlags }

type membersList = output.List[map[string][]status.Member]

func (o *membersOptions) Run(ctx context.Context, s *session) error {
	err := showList(ctx, s, o.listFlags, o.read)
	if s.HubErr == nil || !errors.Is(err, s.HubErr) || !s.out.Format.IsText() {
		return err
	}
	here := s.readController(ctx)
	if here.Leader != "" {
		s.out.Say("As this cluster's controller sees them, without the hub:")
		rows := [][]string{{"ID", "STATE", "PROBE"}}
		members := status.MembersSeen(here, o.selector)
		for _, member := range members {
			rows = append(rows, []string{member.ID, member.State, member.Probe.String()})
		}
		s.out.Table(rows)
		printDrains(s.out, members)
	}
	return err
}

// printDrains adds a table of the drains that are in force, if there are any. It is left out of a table that a script reads.
func printDrains(out *output.Printer, members []status.Member) {
	rows := [][]string{{"DRAINED", "SERVICE", "FOR CLIENTS IN", "SINCE", "BY", "REASON"}}
	for _, member := range members {
		for _, drain := range member.Drains {
			clients, since := "all clusters", ""
			if drain.Here {
				clients = "this cluster"
			}
			if !drain.At.IsZero() {
				since = drain.At.Format(time.RFC3339)
			}
			rows = append(rows, []string{member.ID, cmp.Or(drain.Service, "<all>"), clients, since, drain.By, drain.Reason})
		}
	}
	if len(rows) > 1 && !out.NoHeaders {
		out.Say("")
		out.Table(rows)
	}
}

// readController reads the controller's state for a command that can do without it.
// It only warns if that fails, since the current cluster may be the one that is down.
func (s *session) readController(ctx context.Context) survey.Controller {
	ctx, cancel := context.WithTimeout(ctx, install.OptionalTimeout)
	defer cancel()
	here, err := survey.ReadController(ctx, s.Target)
	if err != nil {
		s.out.Warn("probes are not shown, as this cluster cannot be read: %v", kube.Cause(err))
		return survey.Controller{}
	}
	return here
}

// readHub reads all of a hub, for a command that needs the members' Leases too. connect is requireHub or administerHub.
func readHub(ctx context.Context, connect func(context.Context) (*kube.Client, error)) (*hub.State, error) {
	client, err := connect(ctx)
	if err != nil {
		return nil, err
	}
	state, err := hub.ReadState(ctx, client)
	if err != nil {
		return nil, err
	}
	return state, state.LeasesDenied
}

// sayNoneOnHub is for an empty list, which most often means that the command has taken the wrong cluster for the hub.
func (s *session) sayNoneOnHub(what string, client *kube.Client) {
	s.out.Say("No %s found in the %s namespace of %s. If that is not the hub, %s.", what, client.Namespace, client.Host, survey.NameTheHub)
}

func (o *membersOptions) read(ctx context.Context, s *session) (list membersList, err error) {
	state, err := readHub(ctx, s.requireHub)
	if err != nil {
		return list, err
	}
	accounts, err := account.All(ctx, state.Client)
	if err != nil {
		return list, err
	}
	members := status.Members(state, accounts, s.readController(ctx), o.selector)
	list = membersList{
		Result: map[string][]status.Member{"members": members},
		Header: []string{"ID", "STATE", "LAST HEARD", "EXPORTS", "VERSION", "CREDENTIAL ENDS", "PROBE", "PROPERTIES"},
		State:  1,
		Ages:   []int{2, 5, 6},
	}
	for _, member := range members {
		list.Rows = append(list.Rows, output.Row{Key: member.ID, Name: member.ID, Cells: memberCells(member, state.Now)})
		if member.DrainLost {
			s.out.Warn("the hub has lost the latest `drain` or `undrain` of %s, which only the members remember: run it again", member.ID)
		}
	}
	for _, drained := range state.DrainedServices() {
		if state.DrainOf(drained) != state.MarkOf(drained).Drain {
			s.out.Warn("the hub has lost the drain of %s, which only the members remember: drain or undrain it again", drained)
		}
	}
	list.AsText = func() {
		if len(members) > 0 {
			s.out.Table(list.Table())
			printDrains(s.out, members)
			return
		}
		s.sayNoneOnHub("members", state.Client)
	}
	return list, nil
}

func memberCells(member status.Member, now time.Time) []string {
	var heard, ends string
	if !member.LastHeard.IsZero() {
		heard = duration.HumanDuration(max(0, now.Sub(member.LastHeard))) + " ago"
	}
	if member.CredentialEnds.After(now) {
		ends = "in " + duration.HumanDuration(member.CredentialEnds.Sub(now))
	} else if !member.CredentialEnds.IsZero() {
		ends = "expired"
	}
	properties := labels.Set(maps.Clone(member.Properties))
	// The ID has a column of its own, and the clusterset's name is the same for every member.
	delete(properties, kube.IDProperty)
	delete(properties, kube.ClustersetProperty)
	exports := fmt.Sprint(member.Exports)
	return []string{member.ID, member.State, heard, exports, member.Version, ends, member.Probe.String(), properties.String()}
}
