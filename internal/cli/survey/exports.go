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

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	mcsapi "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// Exports is the cluster's exports, its controller, and what the hub has.
type Exports struct {
	CRDServed bool
	Exports   map[model.Key]*kube.ServiceExport
	Controller
	LeaseHidden bool // from the user, so nothing is known of the controller

	HubErr   error
	HubState *hub.State // nil if the hub is not known, or cannot be read
	OnHub    *hub.State // the same, and nil too if only its ledger can be read
}

// TakeExports reads what bears on exports.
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

// ExportStatus sums up an export's conditions.
type ExportStatus struct {
	model.Key
	State   string `json:"state"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	Ignored string `json:"ignored,omitempty"` // the settings that have no effect

	MisplacedAudience bool `json:"-"` // MisplacedAudience is true if Ignored tells of an export-to that is misspelt or misplaced.
}

// The states of an export.
const (
	Exported       = "Exported"
	ExportConflict = "Conflict"
	ExportNotReady = "NotReady"
	ExportInvalid  = "Invalid"
	ExportUnknown  = "Unknown"
)

var exportStates = map[string]struct {
	name      string
	condition mcsapi.ServiceExportConditionType
}{
	exportstatus.StateInvalid:  {ExportInvalid, mcsapi.ServiceExportConditionValid},
	exportstatus.StateNotReady: {ExportNotReady, mcsapi.ServiceExportConditionReady},
	exportstatus.StateConflict: {ExportConflict, mcsapi.ServiceExportConditionConflict},
	exportstatus.StateReady:    {Exported, ""},
}

// StatusOfExport goes by the export's conditions, whichever controller set them.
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

// HubFault says what keeps a running controller from its hub, or is "".
func (e *Exports) HubFault() (what, fix string) {
	if e.Leader == "" || e.Seen.Fault == "" {
		return "", ""
	}
	return e.Seen.Fault.Explain()
}

// StatusOf returns that of one of the cluster's exports. Conditions that nothing keeps up say nothing.
func (e *Exports) StatusOf(key model.Key) ExportStatus {
	if e.IsDown() {
		return ExportStatus{Key: key, State: ExportUnknown, Reason: "NoController", Message: "No replica of the controller holds its Lease."}
	}
	return StatusOfExport(e.Exports[key])
}

// Exporters lists the members whose export of a service is on the hub, or is "".
func (e *Exports) Exporters(key model.Key) string {
	if e.OnHub == nil {
		return ""
	}
	return describeExporters(e.OnHub, key)
}

func (e *Exports) isExported(key model.Key) bool {
	return e.Exports[key] != nil || e.Exporters(key) != ""
}

// WhyNotImported says where a service that is exported stops. There is no trouble if it is not known to be exported.
func (e *Exports) WhyNotImported(key model.Key) Trouble {
	const but = "it is exported, but "
	here := e.Exports[key] != nil
	fault, faultFix := e.HubFault()
	switch {
	case !e.isExported(key):
		return Trouble{}
	case e.whyAllIgnored(key).Why != "":
		return e.whyAllIgnored(key)
	case e.IsDown():
		return Trouble{but + "no replica of the controller holds its Lease", ControllerFix, ControllerDown}
	case here && e.StatusOf(key).State == ExportInvalid:
		return Trouble{Why: "its ServiceExport is " + e.StatusOf(key).String(), Fix: "correct that; the export is tried again by itself"}
	case e.LeaseHidden:
		return Trouble{Why: but + "there is no import, and you may not see why", Fix: AskAnAdministrator}
	case e.Leader == "":
		const fix = "install the chart with controller.enabled=true, or check the MCS controller that you use"
		return Trouble{but + "no MCS controller has made an import", fix, ControllerDown}
	case fault != "":
		return Trouble{but + fault, faultFix, HubDown}
	case here:
		const why = "it is exported from this cluster, but the controller has not made an import"
		return Trouble{Why: why, Fix: "read the controller's log, which says why"}
	case !hasReadableExport(e.OnHub, key):
		const fix = "upgrade this cluster's controller if the record is of a later format; else check that the exporting cluster's runs"
		return Trouble{Why: but + "no record of it on the hub can be read", Fix: fix}
	}
	fix := "create the namespace " + key.Namespace + " here and match it to --namespace-labels; else read the controller's log"
	return Trouble{Why: but + "the controller has not made an import in this cluster", Fix: fix}
}
