package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/judge"
	"github.com/clusterset/clusterset/internal/cli/output"
	"github.com/clusterset/clusterset/internal/cli/replica"
	"github.com/clusterset/clusterset/internal/cli/status"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/spf13/pflag"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

type statusOptions struct {
	listFlags
	name, server           string
	everywhere, clusterset bool
}

func (o *statusOptions) AddFlags(flags *pflag.FlagSet) {
	flags.BoolVarP(&o.everywhere, "all-namespaces", "A", false, "List imports in all namespaces")
	flags.BoolVar(&o.clusterset, "clusterset", false,
		"List what all the members export, and who serves it, in all namespaces unless -n names one")
	addDNSServerFlag(flags, &o.server)
	o.listFlags.AddFlags(flags)
}

func (o *statusOptions) Validate(args []string) error {
	if len(args) > 0 {
		o.name = args[0]
	}
	if o.name != "" && o.selectorText != "" {
		return errors.New("--selector cannot go with a name")
	}
	return o.listFlags.Validate(args)
}

func (o *statusOptions) Run(ctx context.Context, s *session) error {
	if o.clusterset {
		return showList(ctx, s, o.listFlags, o.readClusterset)
	}
	return showList(ctx, s, o.listFlags, o.read)
}

func (o *statusOptions) readClusterset(ctx context.Context, s *session) (list output.List[map[string][]status.Service], err error) {
	state, err := readHub(ctx, s.requireHub)
	if err != nil {
		return list, err
	}
	selection := status.Selection{Namespace: s.overrides.Context.Namespace, Name: o.name, Labels: o.selector}
	if o.everywhere {
		selection.Namespace = ""
	}
	services := status.Clusterset(state, selection)
	if o.name != "" && !o.watch && len(services) == 0 {
		return list, fmt.Errorf("no member exports %s", model.Quote(o.name))
	}
	list.Result = map[string][]status.Service{"services": services}
	list.Header = []string{"NAMESPACE", "NAME", "TYPE", "READY", "SERVED BY", "WEIGHTS", "PREFER"}
	list.State = 4
	for _, service := range services {
		ready, weights, servedBy := service.Cells()
		cells := []string{service.Namespace, service.Name, service.Type, ready, servedBy, weights, service.Prefer}
		list.Rows = append(list.Rows, output.Row{Key: service.String(), Name: service.String(), Cells: cells})
	}
	list.AsText = func() {
		if len(services) > 0 {
			s.out.Table(list.Table())
			return
		}
		s.sayNoneOnHub("exports", state.Client)
	}
	return list, nil
}

func (o *statusOptions) read(ctx context.Context, s *session) (list output.List[status.Status], err error) {
	selection := status.Selection{Namespace: s.Cluster.Namespace, Name: o.name, Labels: o.selector}
	if o.everywhere {
		selection.Namespace = ""
	}
	v, err := survey.TakeFor(ctx, s.Target, selection.OnlyNamespace())
	if err != nil {
		return list, err
	}
	result := status.Of(v, selection, func(names []string) replica.Confirmation { return replica.Confirm(ctx, s.Target, v, o.server, names) })
	if o.name != "" && !o.watch && len(result.Imports)+len(result.Exports)+len(result.Extended) == 0 {
		return list, fmt.Errorf("there is no import or export %s: `kubectl clusterset explain` tells more", model.Quote(o.name))
	}
	if v.Ledger.Unseen && s.HubErr == nil {
		s.out.Warn("pool use is not shown, as the ledger is on a hub: %s", survey.NameTheHub)
	}
	if v.Exports.IsDown() {
		s.out.Warn("no replica of the controller holds its Lease, so its exports and members are unknown: %s", judge.ControllerFix)
	}
	// These two flags print only the imports, and not the line below them that tells of the hub.
	if result.HubTrouble != "" && (o.watch || o.noHeaders) {
		s.out.Warn("%s", result.HubTrouble)
	}
	list = output.List[status.Status]{Result: result, Header: []string{"NAMESPACE", "NAME", "TYPE", "ADDRESSES", "READY", "STATE"}, State: 5}
	for _, imp := range result.Imports {
		cells := []string{imp.Namespace, imp.Name, imp.Type, strings.Join(imp.Addresses, ","), imp.ReadyText(), imp.State}
		list.Rows = append(list.Rows, output.Row{Key: imp.String(), Name: "serviceimport." + mcs.GroupName + "/" + imp.Name, Cells: cells})
	}
	list.AsText = func() {
		o.printImports(s, list)
		printBesideImports(s.out, result)
	}
	return list, nil
}

func (o *statusOptions) printImports(s *session, list output.List[status.Status]) {
	switch {
	case len(list.Rows) > 0:
		s.out.Table(list.Table())
	case o.name != "":
		s.out.Say("No import %s found.", model.Quote(o.name))
	case o.everywhere:
		s.out.Say("No imports found.")
	default:
		s.out.Say("No imports found in the %s namespace; -A lists all.", s.Cluster.Namespace)
	}
}

func printBesideImports(out *output.Printer, result status.Status) {
	failing := [][]string{{"NAMESPACE", "NAME", "CLUSTER", "FAILING ENDPOINTS"}}
	for _, imp := range result.Imports {
		for _, cluster := range slices.Sorted(maps.Keys(imp.Failing)) {
			failing = append(failing, []string{imp.Namespace, imp.Name, cluster, output.JoinSome(model.AddrStrings(imp.Failing[cluster]), ", ")})
		}
	}
	extended := [][]string{{"NAMESPACE", "SERVICE", "EXTEND", "READY", "STATE"}}
	for _, service := range result.Extended {
		mode := fmt.Sprintf("%.20s", service.Extend)
		extended = append(extended, []string{service.Namespace, service.Name, mode, judge.ReadyText(service.Ready), service.State})
	}
	exports := [][]string{{"NAMESPACE", "EXPORT", "STATE", "REASON"}}
	for _, export := range result.Exports {
		exports = append(exports, []string{export.Namespace, export.Name, export.State, export.Reason})
	}
	pools := [][]string{{"POOL", "SIZE", "USED", "QUARANTINED"}}
	for _, pool := range result.Pools {
		size := "<unknown>"
		if pool.Size > 0 {
			size = fmt.Sprintf("%.10g", pool.Size)
		}
		pools = append(pools, []string{cmp.Or(pool.Ranges, pool.Family.String()), size, fmt.Sprint(pool.Used), fmt.Sprint(pool.Quarantined)})
	}
	members := [][]string{{"MEMBER", "STATE", "PROBE"}}
	for _, id := range slices.Sorted(maps.Keys(result.Members)) {
		members = append(members, []string{id, result.Members[id], result.Probes[id].String()})
	}
	for _, table := range [][][]string{failing, extended, exports, pools, members} {
		if len(table) > 1 {
			out.Say("")
			out.Table(table)
		}
	}
	out.Say("")
	out.Say("Replica: %s.", result.Replica)
	if result.Leader != "" || len(result.Unseen) == 0 {
		out.Say("Leader: %s", cmp.Or(result.Leader, "<none>"))
	}
	if result.Controller != "" {
		out.Say("Controller: %s", result.Controller)
	}
	if result.HubTrouble != "" {
		out.Say("Hub: %s", result.HubTrouble)
	}
}
