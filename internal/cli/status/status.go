// Package status sums up a cluster's imports and exports, and a hub's members.
package status

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/cli/replica"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/apimachinery/pkg/labels"
)

// Status is the result of `status`.
type Status struct {
	Imports []Import             `json:"imports"`
	Pools   []survey.PoolStatus  `json:"pools"`
	Leader  string               `json:"leader"`
	Replica replica.Confirmation `json:"replica"`

	Exports    []survey.ExportStatus   `json:"exports"`
	Controller string                  `json:"controller"` // its leader
	Members    map[string]string       `json:"members"`    // their states, as that controller sees them
	Probes     map[string]survey.Probe `json:"probes,omitempty"`
	HubTrouble string                  `json:"hubTrouble,omitempty"`

	Unseen []string `json:"unseen,omitempty"` // what the user may not read
}

// Import is how one import is served.
type Import struct {
	model.Key
	Type      string         `json:"type"`
	Addresses []string       `json:"addresses"`
	Ready     map[string]int `json:"readyEndpoints"` // by source cluster
	State     string         `json:"state"`
	Members   model.Members  `json:"members,omitempty"` // the source clusters that are not known to be live
}

const serving = string(survey.Serving)

// Selection says which imports and exports to show.
type Selection struct {
	Namespace string // "" for all
	Name      string // "", or one of NAME, NAMESPACE/NAME and NAME.NAMESPACE
	Labels    labels.Selector
}

// OnlyNamespace returns the one that all of the selection is in, or "".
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
		Pools:      v.Pools(),
		Leader:     v.Leader,
		Exports:    []survey.ExportStatus{},
		Controller: v.Exports.Leader,
		Members:    map[string]string{},
		Probes:     v.Exports.Probes(),
		HubTrouble: hubTrouble(v.Exports),
		Unseen:     v.Unseen(),
	}
	for id, standing := range v.Exports.Seen.Members {
		status.Members[id] = standing.String()
		if v.Exports.IsDown() {
			status.Members[id] = string(survey.MemberUnknown)
		}
	}
	for _, key := range v.Exports.Keys() {
		if selection.has(key, v.Exports.Exports[key].Labels) {
			status.Exports = append(status.Exports, v.Exports.StatusOf(key))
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

// hubTrouble prefers what the controller finds, since the pods' way to the hub is the one that matters.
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
	}
	maps.Copy(imp.Members, service.Import.Members)
	for _, verdict := range v.Verdicts(service) {
		imp.Ready[verdict.Cluster] = verdict.Ready
		if verdict.State != model.MemberLive {
			imp.Members[verdict.Cluster] = verdict.State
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
	switch served.State {
	case cache.Unassigned:
		return "NoAddress"
	case cache.NoneReady:
		return "NoneReady"
	case cache.Unusable:
		return "Unusable"
	}
	routing, _ := v.RoutingOf(service)
	return string(routing)
}

// ReadyText gives the ready endpoints as "east:2,west:1(silent)".
func (i Import) ReadyText() string {
	var counts []string
	for _, cluster := range slices.Sorted(maps.Keys(i.Ready)) {
		count := fmt.Sprint(cluster, ":", i.Ready[cluster])
		if i.Members[cluster] != "" {
			count += fmt.Sprintf("(%s)", i.Members[cluster])
		}
		counts = append(counts, count)
	}
	return strings.Join(counts, ",")
}
