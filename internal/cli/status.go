package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/cli/output"
	"github.com/clusterset/clusterset/internal/cli/replica"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/spf13/pflag"
)

type status struct {
	Imports []importStatus       `json:"imports"`
	Pools   []survey.PoolStatus  `json:"pools"`
	Leader  string               `json:"leader"`
	Replica replica.Confirmation `json:"replica"`

	Exports    []survey.ExportStatus `json:"exports"`
	Controller string                `json:"controller"` // its leader
	Members    map[string]string     `json:"members"`    // their states, as that controller sees them
	HubTrouble string                `json:"hubTrouble,omitempty"`
}

type importStatus struct {
	model.Key
	Type      string         `json:"type"`
	Addresses []string       `json:"addresses"`
	Ready     map[string]int `json:"readyEndpoints"` // by source cluster
	State     string         `json:"state"`
	Members   model.Members  `json:"members,omitempty"` // the source clusters that are not live
}

var stateNames = map[cache.State]string{
	cache.Serving:    "Serving",
	cache.Unassigned: "NoAddress",
	cache.NoneReady:  "NoneReady",
	cache.Unusable:   "Unusable",
}

type statusOptions struct {
	args       []string
	everywhere bool
	server     string
}

func (o *statusOptions) AddFlags(flags *pflag.FlagSet) {
	flags.BoolVarP(&o.everywhere, "all-namespaces", "A", false, "List imports in all namespaces")
	addDNSServerFlag(flags, &o.server)
}

func (o *statusOptions) Validate(args []string) error {
	o.args = args
	return nil
}

func (o *statusOptions) Run(ctx context.Context, s *session) error {
	v, err := survey.Take(ctx, s.Target)
	if err != nil {
		return err
	}
	if v.LedgerUnseen && s.HubErr == nil {
		s.out.Warn("pool use is not shown, as the ledger is on a hub: %s", survey.NameTheHub)
	}
	result := status{Imports: []importStatus{}, Pools: v.Pools(), Leader: v.Leader, Controller: v.Exports.Leader}
	result.HubTrouble = hubTrouble(v.Exports)
	result.Members = map[string]string{}
	for id, record := range v.Exports.Seen.Members {
		result.Members[id] = record.String()
		if v.Exports.Leader == "" { // nothing is keeping track
			result.Members[id] = "unknown"
		}
	}
	wanted := selection(o.args, s.Cluster.Namespace, o.everywhere)
	result.Exports = v.Exports.Statuses(wanted)
	for _, service := range v.Imports() {
		if wanted(service.Import.Key) {
			result.Imports = append(result.Imports, statusOf(v, service))
		}
	}
	if len(o.args) > 0 && len(result.Imports)+len(result.Exports) == 0 {
		return fmt.Errorf("there is no import or export %s: `kubectl clusterset explain` tells more", model.Quote(o.args[0]))
	}
	result.confirm(ctx, s, v, o.server)
	return output.Show(s.out, result, func() { result.print(s, o.everywhere, o.args) })
}

// selection takes no argument, or one of NAME, NAMESPACE/NAME and NAME.NAMESPACE.
func selection(args []string, namespace string, everywhere bool) func(model.Key) bool {
	return func(key model.Key) bool {
		inScope := everywhere || key.Namespace == namespace
		if len(args) == 0 {
			return inScope
		}
		return (inScope && args[0] == key.Name) || args[0] == key.String() || args[0] == key.Name+"."+key.Namespace
	}
}

// confirm lets an import be Serving only if a replica has given its records.
func (result *status) confirm(ctx context.Context, s *session, v *survey.Survey, server string) {
	serving := stateNames[cache.Serving]
	names := []string{"dns-version." + v.Zone()}
	for _, imp := range result.Imports {
		if imp.State == serving {
			names = append(names, v.Domain(imp.Key))
		}
	}
	result.Replica = replica.Confirm(ctx, s.Target, v, server, names)
	states := map[replica.Result]string{replica.Agrees: serving, replica.Differs: "Differs", "": "Unconfirmed"}
	for i, imp := range result.Imports {
		if imp.State == serving {
			result.Imports[i].State = states[result.Replica.ByName[v.Domain(imp.Key)]]
		}
	}
}

// hubTrouble prefers what the controller finds, since the pods' way to the hub is the one that matters.
func hubTrouble(exports *survey.Exports) string {
	switch {
	case exports.Leader != "" && exports.Seen.Fault != "":
		what, fix := exports.Seen.Fault.Explain()
		return what + ": " + fix
	case exports.HubErr != nil:
		return exports.HubErr.Error()
	}
	return ""
}

func statusOf(v *survey.Survey, service model.Service) importStatus {
	result := importStatus{
		Key:       service.Import.Key,
		Type:      "ClusterSetIP",
		Addresses: model.AddrStrings(service.Addrs()),
		Ready:     map[string]int{},
		State:     "FilteredOut",
		Members:   service.Import.Members,
	}
	if service.Import.Headless {
		result.Type = "Headless"
	}
	served := v.Snapshot.Service(result.Key)
	if served != nil {
		result.State = stateNames[served.State]
	}
	if served != nil && served.State == cache.Serving {
		result.State = servingState(v, service)
	}
	ready := map[string]map[netip.Addr]bool{}
	for _, slice := range service.Slices {
		cluster := cmp.Or(slice.Cluster, "<unknown>")
		if ready[cluster] == nil {
			ready[cluster] = map[netip.Addr]bool{}
		}
		for _, endpoint := range slice.Endpoints {
			if service.Ready(slice, endpoint) {
				ready[cluster][endpoint.Addr] = true
			}
		}
		result.Ready[cluster] = len(ready[cluster])
	}
	return result
}

// servingState tells whether an address that DNS gives out leads anywhere.
func servingState(v *survey.Survey, service model.Service) string {
	why, whole := v.NoBackend(service)
	switch {
	case len(v.Unmaintained(service).Addrs) > 0:
		return "Unmaintained"
	case len(v.Unrouted(service)) > 0:
		return "NotRouted"
	case whole:
		return "NoBackend"
	case why != "":
		return "PartlyServing"
	}
	return stateNames[cache.Serving]
}

func (result *status) print(s *session, everywhere bool, args []string) {
	rows := [][]string{{"NAMESPACE", "NAME", "TYPE", "ADDRESSES", "READY", "STATE"}}
	for _, imp := range result.Imports {
		var ready []string
		for _, cluster := range slices.Sorted(maps.Keys(imp.Ready)) {
			count := fmt.Sprint(cluster, ":", imp.Ready[cluster])
			if imp.Members.State(cluster) != model.MemberLive {
				count += fmt.Sprintf("(%s)", imp.Members[cluster])
			}
			ready = append(ready, count)
		}
		rows = append(rows, []string{imp.Namespace, imp.Name, imp.Type, strings.Join(imp.Addresses, ","), strings.Join(ready, ","), imp.State})
	}
	switch {
	case len(rows) > 1:
		s.out.Table(rows)
	case len(args) > 0:
		s.out.Say("No import %s found.", model.Quote(args[0]))
	case everywhere:
		s.out.Say("No imports found.")
	default:
		s.out.Say("No imports found in the %s namespace; -A lists all.", s.Cluster.Namespace)
	}
	printExports(s, result.Exports)
	if len(result.Pools) > 0 {
		rows = [][]string{{"POOL", "SIZE", "USED", "QUARANTINED"}}
		for _, pool := range result.Pools {
			size := "<unknown>"
			if pool.Size > 0 {
				size = fmt.Sprintf("%.10g", pool.Size)
			}
			rows = append(rows, []string{cmp.Or(pool.Ranges, pool.Family.String()), size, fmt.Sprint(pool.Used), fmt.Sprint(pool.Quarantined)})
		}
		s.out.Say("")
		s.out.Table(rows)
	}
	printStates(s, result.Members)
	s.out.Say("")
	s.out.Say("Replica: %s.", result.Replica)
	s.out.Say("Leader: %s", cmp.Or(result.Leader, "<none>"))
	if result.Controller != "" {
		s.out.Say("Controller: %s", result.Controller)
	}
	if result.HubTrouble != "" {
		s.out.Say("Hub: %s", result.HubTrouble)
	}
}

func printStates(s *session, members map[string]string) {
	if len(members) == 0 {
		return
	}
	rows := [][]string{{"MEMBER", "STATE"}}
	for _, id := range slices.Sorted(maps.Keys(members)) {
		rows = append(rows, []string{id, members[id]})
	}
	s.out.Say("")
	s.out.Table(rows)
}

func printExports(s *session, exports []survey.ExportStatus) {
	if len(exports) == 0 {
		return
	}
	rows := [][]string{{"NAMESPACE", "EXPORT", "STATE", "REASON"}}
	for _, export := range exports {
		rows = append(rows, []string{export.Namespace, export.Name, export.State, export.Reason})
	}
	s.out.Say("")
	s.out.Table(rows)
}
