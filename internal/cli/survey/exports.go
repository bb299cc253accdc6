package survey

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/exportstatus"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/traffic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// Exports is the cluster's exports, its controller, and what the hub has.
type Exports struct {
	Controller
	CRDServed bool
	Exports   map[model.Key]*kube.ServiceExport

	// HubErr says why a hub that the command knows of cannot be used.
	HubErr error
	// HubState is nil if the hub is not known, or cannot be read.
	HubState *hub.State
	// OnHub is the same as HubState, except that it is also nil if the account may read only the hub's ledger.
	OnHub *hub.State
}

// TakeExports reads only the part of a survey that bears on exports.
func TakeExports(ctx context.Context, s install.Target) (*Exports, error) {
	e := &Exports{Exports: map[model.Key]*kube.ServiceExport{}, HubErr: s.HubErr}
	exports, err := kube.List[*kube.ServiceExport](ctx, s.Cluster.Exports.Collection().In(s.Only))
	if err != nil && !kube.NotServed(err) && !apierrors.IsForbidden(err) {
		return nil, err
	}
	e.CRDServed = !kube.NotServed(err)
	for _, object := range exports {
		e.Exports[kube.KeyOf(object)] = object
	}
	e.Controller, err = ReadController(ctx, s)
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

// ExportStatus sums up an export's conditions. Ignored tells of the export's settings that have no effect.
type ExportStatus struct {
	model.Key
	State   string `json:"state"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	Ignored string `json:"ignored,omitempty"`

	// MisplacedAudience is true if Ignored tells of an export-to that is misspelt or misplaced.
	MisplacedAudience bool `json:"-"`
}

// These are the states of an export.
const (
	Exported       = "Exported"
	ExportConflict = "Conflict"
	ExportNotReady = "NotReady"
	ExportInvalid  = "Invalid"
	ExportUnknown  = "Unknown"
)

// exportStates gives each state its name for users, and the condition that has the reason for it.
var exportStates = map[string]struct {
	name      string
	condition mcs.ServiceExportConditionType
}{
	exportstatus.StateInvalid:  {ExportInvalid, mcs.ServiceExportConditionValid},
	exportstatus.StateNotReady: {ExportNotReady, mcs.ServiceExportConditionReady},
	exportstatus.StateConflict: {ExportConflict, mcs.ServiceExportConditionConflict},
	exportstatus.StateReady:    {Exported, ""},
}

// StatusOfExport sums up an export's conditions, whichever controller set them.
func StatusOfExport(object *kube.ServiceExport) ExportStatus {
	state := exportStates[exportstatus.StateOf(object)]
	status := ExportStatus{Key: kube.KeyOf(object), State: state.name}
	deciding := meta.FindStatusCondition(object.Status.Conditions, string(state.condition))
	if deciding != nil {
		status.Reason = deciding.Reason
		status.Message = deciding.Message
	} else if state.condition != "" {
		status.State = ExportUnknown
		status.Message = "No controller has said whether it is ready."
	}
	unavailable := meta.FindStatusCondition(object.Status.Conditions, string(exportstatus.HubUnavailable))
	if unavailable != nil && status.State == Exported {
		status.Reason = unavailable.Reason
		status.Message = unavailable.Message
	}
	ignored := meta.FindStatusCondition(object.Status.Conditions, string(exportstatus.SettingsIgnored))
	if ignored != nil {
		status.Ignored = strings.TrimSuffix(ignored.Message, ".")
		status.MisplacedAudience = strings.Contains(ignored.Reason, exportstatus.ReasonMisplacedAudience)
	}
	return status
}

func (s ExportStatus) String() string {
	if s.Message == "" {
		return s.State
	}
	return fmt.Sprintf("%s: %s", s.State, strings.TrimSuffix(s.Message, "."))
}

// IsDown reports whether our controller has run here, and has no leader now.
func (e *Exports) IsDown() bool { return e.HasRun && e.Leader == "" }

// HubFault says what keeps a running controller from its hub, and how to fix it. Both are "" if nothing does.
func (e *Exports) HubFault() (what, fix string) {
	if e.Leader == "" || e.Seen.Fault == "" {
		return "", ""
	}
	return e.Seen.Fault.Explain()
}

// StatusOf returns the status of one of the cluster's exports.
// It is Unknown while the controller is down, since nothing then keeps the conditions up to date.
func (e *Exports) StatusOf(key model.Key) ExportStatus {
	if e.IsDown() {
		return ExportStatus{Key: key, State: ExportUnknown, Reason: "NoController", Message: "No replica of the controller holds its Lease."}
	}
	return StatusOfExport(e.Exports[key])
}

// HubExports returns the members' exports of a service, the damaged ones too. There are none if the hub cannot be read.
func (e *Exports) HubExports(key model.Key) []*hub.Object {
	if e.OnHub == nil {
		return nil
	}
	return e.OnHub.ExportsOf(key)
}

// IsExported reports whether this cluster or any other is known to export a service.
func (e *Exports) IsExported(key model.Key) bool {
	return e.Exports[key] != nil || len(e.HubExports(key)) > 0
}

// Visible returns the exports of a service that are on the hub, can be read, and pass both export-to and this cluster's accept-from.
func (e *Exports) Visible(key model.Key) []*hub.Object {
	return slices.DeleteFunc(e.HubExports(key), func(object *hub.Object) bool { return object.Damage != nil || e.whyIgnored(object) != "" })
}

// Ignored returns a verdict on each export of a service that export-to or accept-from keeps out of this cluster.
func (e *Exports) Ignored(key model.Key) (verdicts []traffic.Verdict) {
	for _, object := range e.HubExports(key) {
		if object.Damage == nil && e.Seen.ClusterID != "" && e.whyIgnored(object) != "" {
			state := e.OnHub.HealthOf(object.Member).State()
			verdicts = append(verdicts, traffic.Verdict{Cluster: object.Member, State: state, Reason: e.whyIgnored(object)})
		}
	}
	return verdicts
}

func (e *Exports) whyIgnored(export *hub.Object) traffic.Reason {
	return e.OnHub.Importer(e.Seen.ClusterID, export.Service.Namespace).Ignores(export.Member, export.Export.To)
}
