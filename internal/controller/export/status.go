package export

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/hub/merge"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/exportstatus"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model/marks"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// attempt is how one sync of an export went.
type attempt struct {
	offer      *Offer
	invalid    *Obstacle
	hubErr     error // why the hub was not tried
	publishErr error // how the try failed
}

// outage returns why the hub is unavailable, as opposed to refusing this export, or nil.
func (a attempt) outage() error {
	if a.hubErr != nil && !errors.Is(a.hubErr, credential.ErrIDTaken) {
		return a.hubErr
	}
	for _, err := range reconcile.Split(a.publishErr) {
		if !kube.Refused(err) && reconcile.ReasonOf(err) == "" {
			return err
		}
	}
	return nil
}

// conditionsFor returns the API's three conditions, and ours on the hub.
func conditionsFor(export *kube.ServiceExport, tried attempt, conflicts []merge.Conflict) []metav1.Condition {
	const yes, no = metav1.ConditionTrue, metav1.ConditionFalse
	condition := mcs.NewServiceExportCondition
	if tried.invalid != nil {
		return []metav1.Condition{
			condition(mcs.ServiceExportConditionValid, no, tried.invalid.Reason, tried.invalid.Message),
			condition(mcs.ServiceExportConditionReady, no, mcs.ServiceExportReasonFailed, tried.invalid.Message),
			conflictCondition(nil),
		}
	}
	conditions := []metav1.Condition{
		condition(mcs.ServiceExportConditionValid, yes, mcs.ServiceExportReasonValid, exportstatus.ValidMessage),
		readyCondition(export, tried),
		conflictCondition(conflicts),
	}
	if tried.outage() != nil {
		const message = "The hub cannot be used, so other clusters miss any change of its endpoints; the controller's log says why."
		conditions = append(conditions, condition(exportstatus.HubUnavailable, yes, "HubUnavailable", message))
	}
	return conditions
}

// readyCondition stays True in an outage if the hub was last given what the export says now, so that no deploy fails for it.
// Its message names the revision that the hub has, which is how a replica that starts in the outage knows.
func readyCondition(export *kube.ServiceExport, tried attempt) metav1.Condition {
	const ready = mcs.ServiceExportConditionReady
	const yes, no, unknown = metav1.ConditionTrue, metav1.ConditionFalse, metav1.ConditionUnknown
	condition := mcs.NewServiceExportCondition
	earlier := cmp.Or(meta.FindStatusCondition(export.Status.Conditions, string(ready)), &metav1.Condition{})
	given := revisionInMessage.FindString(earlier.Message)
	revision := "revision " + revisionOf(export, tried.offer)
	switch {
	case tried.offer.Unready != nil:
		return condition(ready, no, tried.offer.Unready.Reason, tried.offer.Unready.Message)
	case errors.Is(tried.hubErr, credential.ErrIDTaken):
		what, fix := credential.IDTaken.Explain()
		return condition(ready, no, mcs.ServiceExportReasonFailed, fmt.Sprintf("The hub refuses it, as %s: %s.", what, fix))
	case tried.outage() != nil && given != revision:
		message := fmt.Sprintf("The hub cannot be used, and has %s of the service.", cmp.Or(given, "no known revision"))
		return condition(ready, unknown, mcs.ServiceExportReasonPending, message)
	case tried.outage() == nil && tried.publishErr != nil:
		cause := kube.Cause(reconcile.Split(tried.publishErr)[0])
		return condition(ready, no, mcs.ServiceExportReasonFailed, fmt.Sprintf("The export is incomplete: %.500s.", cause))
	}
	return condition(ready, yes, mcs.ServiceExportReasonExported, "The hub has "+revision+" of the service.")
}

var revisionInMessage = regexp.MustCompile(`revision [0-9a-f]+`)

// revisionOf sums up what an export says, apart from its endpoints. Those change in every deploy.
func revisionOf(export *kube.ServiceExport, offer *Offer) string {
	service, _ := json.Marshal(offer.Export.Export.Service) // it has only plain values
	settings := export.Annotations[marks.Endpoints] + export.Annotations[marks.EndpointAddrs] +
		export.Annotations[marks.Weight] + offer.Export.Export.To.String()
	sum := sha256.Sum256(append(service, settings...))
	return hex.EncodeToString(sum[:4])
}

func conflictCondition(conflicts []merge.Conflict) metav1.Condition {
	const conflict = mcs.ServiceExportConditionConflict
	if len(conflicts) == 0 {
		return mcs.NewServiceExportCondition(conflict, metav1.ConditionFalse, mcs.ServiceExportReasonNoConflicts, "No other export differs.")
	}
	var reasons, messages []string
	for _, found := range conflicts {
		reasons = append(reasons, string(found.Reason))
		messages = append(messages, found.Message)
	}
	reason := mcs.ServiceExportConditionReason(strings.Join(reasons, ","))
	return mcs.NewServiceExportCondition(conflict, metav1.ConditionTrue, reason, strings.Join(messages, " "))
}

func (e *Exporter) writeStatus(ctx context.Context, export *kube.ServiceExport, conditions []metav1.Condition) error {
	written, err := exportstatus.Patch(ctx, e.local.Cluster, export, conditions)
	if err != nil || written == export {
		return err
	}
	return kube.AwaitWrite(ctx, e.local.Exports, written)
}
