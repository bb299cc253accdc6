package export

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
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
	offer   *Offer
	invalid *reconcile.Problem
	// hubErr says why the hub was not tried, and publishErr why the try failed.
	hubErr, publishErr error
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

// conditionsFor returns the three conditions of the MCS API and, during an outage, HubUnavailable.
func conditionsFor(export *kube.ServiceExport, tried attempt, conflicts []merge.Conflict) []metav1.Condition {
	const yes, no = metav1.ConditionTrue, metav1.ConditionFalse
	condition := mcs.NewServiceExportCondition
	if tried.invalid != nil {
		return []metav1.Condition{
			condition(mcs.ServiceExportConditionValid, no, mcs.ServiceExportConditionReason(tried.invalid.Reason), tried.invalid.Message),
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

// readyCondition stays True during a hub outage if the hub already has the export as it is now, so that no deployment fails for the outage.
//
// Its message begins with a sentence that names the revision which the hub has. A replica that starts during the outage
// cannot ask the hub, so it checks whether that is the sentence that it would write itself.
func readyCondition(export *kube.ServiceExport, tried attempt) metav1.Condition {
	const ready = mcs.ServiceExportConditionReady
	const yes, no, unknown = metav1.ConditionTrue, metav1.ConditionFalse, metav1.ConditionUnknown
	condition := mcs.NewServiceExportCondition
	earlier := cmp.Or(meta.FindStatusCondition(export.Status.Conditions, string(ready)), &metav1.Condition{})
	published := "The hub has revision " + revisionOf(export, tried.offer) + " of the service."
	switch withheld := tried.offer.Withheld; {
	case withheld != nil:
		return condition(ready, no, mcs.ServiceExportConditionReason(withheld.Reason), "Other clusters get no endpoints: "+withheld.Message+".")
	case errors.Is(tried.hubErr, credential.ErrIDTaken):
		what, fix := credential.IDTaken.Explain()
		return condition(ready, no, mcs.ServiceExportReasonFailed, fmt.Sprintf("The hub refuses it, as %s: %s.", what, fix))
	case tried.outage() == nil && tried.publishErr != nil:
		cause := kube.Cause(reconcile.Split(tried.publishErr)[0])
		return condition(ready, no, mcs.ServiceExportReasonFailed, fmt.Sprintf("The export is incomplete: %.500s.", cause))
	case tried.outage() == nil || strings.HasPrefix(earlier.Message, published):
		return condition(ready, yes, mcs.ServiceExportReasonExported, published)
	case earlier.Status == yes:
		return condition(
			ready,
			unknown,
			mcs.ServiceExportReasonPending,
			earlier.Message+" The hub cannot be used, so it lacks the latest change.",
		)
	case earlier.Status == unknown:
		return condition(ready, unknown, mcs.ServiceExportReasonPending, earlier.Message)
	}
	return condition(ready, unknown, mcs.ServiceExportReasonPending, "The hub cannot be used, and has no known revision of the service.")
}

// revisionOf returns a hash of an export and its Service. It leaves out the endpoints, which change in every rollout.
func revisionOf(export *kube.ServiceExport, offer *Offer) string {
	service, _ := json.Marshal(offer.Export.Export.Service) // Encoding plain values cannot fail.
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
