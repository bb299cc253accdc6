package survey

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/controller"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcsapi "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// Exports is the cluster's exports, its controller, and what the hub has.
type Exports struct {
	CRDServed bool
	Exports   map[model.Key]*kube.ServiceExport
	Controller

	HubErr   error
	HubState *hub.State // nil if the hub is not known, or cannot be read
	OnHub    *hub.State // the same, and nil too if only its ledger can be read
}

// TakeExports reads what bears on exports.
func TakeExports(ctx context.Context, s install.Target) (*Exports, error) {
	e := &Exports{Exports: map[model.Key]*kube.ServiceExport{}, HubErr: s.HubErr}
	exports, err := kube.List[*kube.ServiceExport](ctx, s.Cluster.Exports.Collection())
	if err != nil && !kube.NotServed(err) && !apierrors.IsForbidden(err) {
		return nil, err
	}
	e.CRDServed = !kube.NotServed(err)
	for _, export := range exports {
		e.Exports[kube.KeyOf(export)] = export
	}
	e.Controller, err = ReadController(ctx, s.Cluster)
	if err != nil {
		return nil, err
	}
	e.HubState, err = readHub(ctx, s, e.Controller)
	if e.HubState != nil && e.HubState.LeasesDenied == nil {
		e.OnHub = e.HubState
	}
	return e, err
}

// Keys lists the exports in order.
func (e *Exports) Keys() []model.Key {
	return slices.SortedFunc(maps.Keys(e.Exports), model.Key.Compare)
}

// ExportStatus sums up an export's conditions.
type ExportStatus struct {
	model.Key
	State   string `json:"state"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

var exportStates = map[string]struct {
	name      string
	condition mcsapi.ServiceExportConditionType
}{
	controller.StateInvalid:  {"Invalid", mcsapi.ServiceExportConditionValid},
	controller.StateNotReady: {"NotReady", mcsapi.ServiceExportConditionReady},
	controller.StateConflict: {"Conflict", mcsapi.ServiceExportConditionConflict},
	controller.StateReady:    {"Exported", ""},
}

// StatusOfExport goes by the export's conditions, whichever controller set them.
func StatusOfExport(export *kube.ServiceExport) ExportStatus {
	state := exportStates[controller.StateOf(export)]
	status := ExportStatus{Key: kube.KeyOf(export), State: state.name}
	i := slices.IndexFunc(export.Status.Conditions, func(c metav1.Condition) bool { return c.Type == string(state.condition) })
	if i >= 0 {
		status.Reason = export.Status.Conditions[i].Reason
		status.Message = export.Status.Conditions[i].Message
	} else if state.condition != "" {
		status.State = "Unknown"
		status.Message = "No controller has said whether it is ready."
	}
	return status
}

func (s ExportStatus) String() string {
	if s.Message == "" {
		return s.State
	}
	return fmt.Sprintf("%s: %s", s.State, strings.TrimSuffix(s.Message, "."))
}

// Statuses returns those of the exports that a function picks.
func (e *Exports) Statuses(wanted func(model.Key) bool) []ExportStatus {
	statuses := []ExportStatus{}
	for _, key := range e.Keys() {
		if wanted(key) {
			statuses = append(statuses, StatusOfExport(e.Exports[key]))
		}
	}
	return statuses
}

// Hop is one stage on the way from an export to an answer.
type Hop struct {
	Stage  string `json:"stage"`
	Detail string `json:"detail"`
}

// Trace follows a service from its exports to its import. It is empty where our controller is not in use.
func (e *Exports) Trace(key model.Key, service model.Service) []Hop {
	if key.Name == "" || (!e.HasRun && e.Exports[key] == nil) {
		return nil
	}
	export := "none in this cluster"
	if e.Exports[key] != nil {
		export = StatusOfExport(e.Exports[key]).String()
	}
	onHub := "not checked; " + NameTheHub
	if e.HubErr != nil {
		onHub = "not checked; " + e.HubErr.Error()
	}
	if e.OnHub != nil {
		onHub = cmp.Or(describeExporters(e.OnHub, key), "no cluster's export")
	}
	imported := "none"
	if service.Import != nil {
		imported = fmt.Sprintf("present, with slices: %d", len(service.Slices))
	}
	hops := []Hop{{"Export", export}, {"Hub", onHub}, {"Import", imported}}
	if service.Import != nil && len(service.Slices) > 0 && e.HasRun {
		hops = append(hops, Hop{"Members", describeMembers(service, e.Seen.ClusterID)})
	}
	return hops
}

// WhyNotImported says where a service that is exported stops, or returns "" if it is not known to be exported.
func (e *Exports) WhyNotImported(key model.Key) (why, fix string) {
	export := e.Exports[key]
	elsewhere := e.OnHub != nil && describeExporters(e.OnHub, key) != ""
	switch {
	case export == nil && !elsewhere:
		return "", ""
	case export != nil && controller.StateOf(export) == controller.StateInvalid:
		return "its ServiceExport is " + StatusOfExport(export).String(), "correct that; the export is tried again by itself"
	case e.Leader == "" && e.HasRun:
		return "it is exported, but no replica of the controller holds its Lease", "check that the controller's pods run, and read their logs"
	case e.Leader == "":
		return "it is exported, but no MCS controller has made an import",
			"install the chart with controller.enabled=true, or check the MCS controller that you use"
	case export != nil:
		return "it is exported from this cluster, but the controller has not made an import", "read the controller's log, which says why"
	case !hasReadableExport(e.OnHub, key):
		return "it is exported, but no record of it on the hub can be read",
			"upgrade this cluster's controller if the record is of a later format; else check that the exporting cluster's runs"
	}
	return "it is exported, but the controller has not made an import in this cluster",
		"create the namespace " + key.Namespace + " here and match it to --namespace-labels; else read the controller's log"
}
