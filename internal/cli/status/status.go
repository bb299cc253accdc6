// Package status builds the results of `status` and `members`: a cluster's imports and exports, and a hub's members and services.
//
// It makes no requests. The JSON form of its types is documented output, so their fields must keep their names.
// An import is only ever Serving if a replica has been asked for its name, and has given the expected records.
package status

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/cli/judge"
	"github.com/clusterset/clusterset/internal/cli/replica"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/routing"

	"k8s.io/apimachinery/pkg/labels"
)

// Status is the result of `status`. Leader and Controller name the replicas that lead, and Members has each member's state
// as the controller sees it. Unseen lists what the user may not read.
type Status struct {
	Imports []Import             `json:"imports"`
	Pools   []survey.PoolStatus  `json:"pools"`
	Leader  string               `json:"leader"`
	Replica replica.Confirmation `json:"replica"`

	Extended   []Extended              `json:"extendedServices,omitempty"`
	Exports    []survey.ExportStatus   `json:"exports"`
	Controller string                  `json:"controller"`
	Members    map[string]string       `json:"members"`
	Probes     map[string]survey.Probe `json:"probes,omitempty"`
	HubTrouble string                  `json:"hubTrouble,omitempty"`

	Unseen []string `json:"unseen,omitempty"`
}

// Import says how one import is served. Ready counts the endpoints of each source cluster.
// Members has the states of only those clusters that are not known to be live.
type Import struct {
	model.Key
	Type      string         `json:"type"`
	Addresses []string       `json:"addresses"`
	Ready     map[string]int `json:"readyEndpoints"`
	State     string         `json:"state"`
	Members   model.Members  `json:"members,omitempty"`
	// Failing has, by source cluster, the endpoints that fail this cluster's check.
	Failing map[string][]netip.Addr `json:"failingEndpoints,omitempty"`
}

// Extended says what stands behind a Service that asks for the other clusters' endpoints. Ready counts the endpoints of each cluster.
type Extended struct {
	model.Key
	Extend string         `json:"extend"`
	Ready  map[string]int `json:"readyEndpoints"`
	State  string         `json:"state"`
}

const serving = string(routing.Serving)

// Selection says which imports and exports to show.
type Selection struct {
	// Namespace is "" for all namespaces.
	Namespace string
	// Name is "" for all names, or else has the form NAME, NAMESPACE/NAME or NAME.NAMESPACE.
	Name   string
	Labels labels.Selector
}

// OnlyNamespace returns the namespace that the selection is limited to, or "".
func (s Selection) OnlyNamespace() string {
	if namespace, _, found := strings.Cut(s.Name, "/"); found {
		return namespace
	}
	if _, namespace, found := strings.Cut(s.Name, "."); found {
		return namespace
	}
	return s.Namespace
}

func (s Selection) has(key model.Key, set labels.Set) bool {
	if s.Name == key.String() || s.Name == key.Name+"."+key.Namespace {
		return true
	}
	return (s.Namespace == "" || s.Namespace == key.Namespace) && (s.Name == "" || s.Name == key.Name) && s.Labels.Matches(set)
}

// Of works the status out. An import is Serving only if confirm finds that a replica gives the records of its name.
func Of(v *survey.Survey, selection Selection, confirm func(names []string) replica.Confirmation) Status {
	status := Status{
		Imports:    []Import{},
		Pools:      v.Ledger.Usage(v.Settings.Pool),
		Leader:     v.Allocator,
		Exports:    []survey.ExportStatus{},
		Controller: v.Exports.Leader,
		Members:    map[string]string{},
		Probes:     v.Exports.Probes(),
		HubTrouble: hubTrouble(v.Exports),
		Unseen:     v.Unseen(),
	}
	for id, member := range v.Exports.Seen.Members {
		status.Members[id] = member.String()
		if v.Exports.IsDown() {
			status.Members[id] = model.MemberUnknown.String()
		}
	}
	for _, key := range v.Exports.Keys() {
		if selection.has(key, v.Exports.Exports[key].Labels) {
			status.Exports = append(status.Exports, v.Exports.StatusOf(key))
		}
	}
	for _, key := range v.ExtendedKeys() {
		if selection.has(key, cmp.Or(v.Services[key].Import, &model.Import{}).Labels) {
			judged := judge.Extended(v, key)
			status.Extended = append(status.Extended, Extended{key, v.Extended[key].Mode, judged.Ready, judged.State})
		}
	}
	names := []string{replica.VersionName(v.Zone())}
	for _, service := range v.Imports() {
		if !selection.has(service.Import.Key, service.Import.Labels) {
			continue
		}
		imp := importOf(v, service)
		status.Imports = append(status.Imports, imp)
		if imp.State == serving {
			names = append(names, survey.Domain(v.Settings, imp.Key))
		}
	}
	status.Replica = confirm(names)
	confirmed := map[replica.Result]string{replica.Agrees: serving, replica.Differs: "Differs", "": "Unconfirmed"}
	for i, imp := range status.Imports {
		if imp.State == serving {
			status.Imports[i].State = confirmed[status.Replica.ByName[survey.Domain(v.Settings, imp.Key)]]
		}
	}
	return status
}

// hubTrouble says what is wrong with the hub. It prefers what the controller finds, as the pods' way there is what matters.
func hubTrouble(exports *survey.Exports) string {
	what, fix := exports.HubFault()
	switch {
	case what != "":
		return what + ": " + fix
	case exports.HubErr != nil:
		return exports.HubErr.Error()
	}
	return ""
}

func importOf(v *survey.Survey, service model.Service) Import {
	imp := Import{
		Key:       service.Import.Key,
		Type:      typeOf(service.Import),
		Addresses: model.AddrStrings(service.Addrs()),
		Ready:     map[string]int{},
		State:     stateOf(v, service),
		Members:   model.Members{},
		Failing:   map[string][]netip.Addr{},
	}
	maps.Copy(imp.Members, service.Import.Members)
	for _, verdict := range judge.Verdicts(v, service) {
		imp.Ready[verdict.Cluster] = verdict.Ready
		if verdict.State != model.MemberLive {
			imp.Members[verdict.Cluster] = verdict.State
		}
		if len(verdict.Failing) > 0 {
			imp.Failing[verdict.Cluster] = verdict.Failing
		}
	}
	return imp
}

func typeOf(imp *model.Import) string {
	if imp.Headless {
		return "Headless"
	}
	return "ClusterSetIP"
}

func stateOf(v *survey.Survey, service model.Service) string {
	served := v.Snapshot.Service(service.Import.Key)
	if served == nil {
		return "FilteredOut"
	}
	switch {
	case served.State == cache.Unassigned:
		return "NoAddress"
	case served.State == cache.Unusable:
		return "Unusable"
	case served.LacksEndpoints():
		return "NoneReady"
	}
	state, _ := judge.Routing(v, service)
	return string(state)
}

// ReadyText gives the ready endpoints as "east:2,west:1(silent)".
func (i Import) ReadyText() string {
	var counts []string
	for _, cluster := range slices.Sorted(maps.Keys(i.Ready)) {
		count := fmt.Sprint(cluster, ":", i.Ready[cluster])
		if i.Members[cluster] != model.MemberLive {
			count += fmt.Sprintf("(%s)", i.Members[cluster])
		}
		if failing := len(i.Failing[cluster]); failing > 0 {
			count += fmt.Sprintf("(failing:%d)", failing)
		}
		counts = append(counts, count)
	}
	return strings.Join(counts, ",")
}
