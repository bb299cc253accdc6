package export

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/controller/merge"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

const validMessage = "The Service can be exported."

// ourConditions are the types that the controller sets or removes.
var ourConditions = []mcs.ServiceExportConditionType{
	mcs.ServiceExportConditionValid, mcs.ServiceExportConditionReady, mcs.ServiceExportConditionConflict, ConditionIgnored,
}

// conditionsFor returns the API's three conditions. hubErr says why the hub was not tried, and publishErr how the try failed.
func conditionsFor(offer *Offer, invalid *Obstacle, hubErr, publishErr error, conflicts []merge.Conflict) []metav1.Condition {
	const yes, no, unknown = metav1.ConditionTrue, metav1.ConditionFalse, metav1.ConditionUnknown
	const valid, ready = mcs.ServiceExportConditionValid, mcs.ServiceExportConditionReady
	condition := mcs.NewServiceExportCondition
	if invalid != nil {
		return []metav1.Condition{
			condition(valid, no, invalid.Reason, invalid.Message),
			condition(ready, no, mcs.ServiceExportReasonFailed, invalid.Message),
			conflictCondition(nil),
		}
	}
	readiness := condition(ready, yes, mcs.ServiceExportReasonExported, "The hub has the service and its endpoints.")
	switch {
	case offer.Unready != nil:
		readiness = condition(ready, no, offer.Unready.Reason, offer.Unready.Message)
	case errors.Is(hubErr, credential.ErrIDTaken):
		what, fix := credential.IDTaken.Explain()
		readiness = condition(ready, no, mcs.ServiceExportReasonFailed, fmt.Sprintf("The hub refuses it, as %s: %s.", what, fix))
	case hubErr != nil:
		const message = "The hub cannot be used, so other clusters miss any change; the controller's log says why."
		readiness = condition(ready, unknown, mcs.ServiceExportReasonPending, message)
	case publishErr != nil:
		cause := kube.Cause(reconcile.Split(publishErr)[0])
		readiness = condition(ready, no, mcs.ServiceExportReasonFailed, fmt.Sprintf("The export is incomplete: %.500s.", cause))
	}
	return []metav1.Condition{
		condition(valid, yes, mcs.ServiceExportReasonValid, validMessage),
		readiness,
		conflictCondition(conflicts),
	}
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
	written, err := patchStatus(ctx, e.local.Cluster, export, conditions)
	if err != nil || written == export {
		return err
	}
	return kube.AwaitWrite(ctx, e.local.Exports, written)
}

// patchStatus replaces our conditions and keeps any others. If none has changed, it returns the export that it was given.
func patchStatus(
	ctx context.Context,
	cluster *kube.Client,
	export *kube.ServiceExport,
	ours []metav1.Condition,
) (*kube.ServiceExport, error) {
	status := mcs.ServiceExportStatus{Conditions: slices.Clone(export.Status.Conditions)}
	changed := false
	for _, kind := range ourConditions {
		condition := meta.FindStatusCondition(ours, string(kind))
		if condition == nil {
			changed = meta.RemoveStatusCondition(&status.Conditions, string(kind)) || changed
			continue
		}
		condition.ObservedGeneration = export.Generation
		changed = meta.SetStatusCondition(&status.Conditions, *condition) || changed
	}
	if !changed {
		return export, nil
	}
	patch := kube.MergePatch(kube.MetadataPatch{ResourceVersion: export.ResourceVersion}, "status", status)
	return cluster.Exports.Patch(ctx, kube.KeyOf(export), patch, "status")
}
