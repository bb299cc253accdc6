// Package exportstatus is the conditions that the controller sets on a ServiceExport, and that the commands read.
//
// Another controller may set conditions on the same export. Those of other types are never changed.
package exportstatus

import (
	"context"
	"slices"

	"github.com/clusterset/clusterset/internal/kube"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// These condition types are ours, beside the three that the MCS API defines.
const (
	// HubUnavailable is on an export only while changes to it cannot be published to the hub.
	HubUnavailable mcs.ServiceExportConditionType = "HubUnavailable"
	// SettingsIgnored is on an export only while one of its settings, or of its Service's, has no effect.
	SettingsIgnored mcs.ServiceExportConditionType = "SettingsIgnored"
)

const (
	// ReasonDeleted is the reason of Valid=False on an export that waits for its finalizers.
	ReasonDeleted mcs.ServiceExportConditionReason = "BeingDeleted"
	// ReasonMisplacedAudience is a reason of SettingsIgnored. It is for an export-to that is misspelt or misplaced, and holds all the same.
	ReasonMisplacedAudience = "MisplacedExportTo"

	// ValidMessage is the message of Valid=True. Nothing else tells our conditions from another controller's.
	ValidMessage = "The Service can be exported."
)

// ourConditions lists the types that the controller sets or removes.
var ourConditions = []mcs.ServiceExportConditionType{
	mcs.ServiceExportConditionValid, mcs.ServiceExportConditionReady, mcs.ServiceExportConditionConflict, SettingsIgnored, HubUnavailable,
}

// The states of an export. Each is in the first of these that fits it.
const (
	StateInvalid  = "invalid"
	StateNotReady = "not_ready"
	StateConflict = "conflict"
	StateReady    = "ready"
)

// StateOf sums up an export's conditions.
func StateOf(export *kube.ServiceExport) string {
	conditions := export.Status.Conditions
	switch {
	case meta.IsStatusConditionFalse(conditions, string(mcs.ServiceExportConditionValid)):
		return StateInvalid
	case !meta.IsStatusConditionTrue(conditions, string(mcs.ServiceExportConditionReady)):
		return StateNotReady
	case meta.IsStatusConditionTrue(conditions, string(mcs.ServiceExportConditionConflict)):
		return StateConflict
	}
	return StateReady
}

// Patch replaces our conditions and keeps any others. If none has changed, it returns the export that it was given.
func Patch(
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
		changed = kube.SetCondition(&status.Conditions, *condition, export.Generation) || changed
	}
	if !changed {
		return export, nil
	}
	patch := kube.MergePatch(kube.MetadataPatch{ResourceVersion: export.ResourceVersion}, "status", status)
	return cluster.Exports.Patch(ctx, kube.KeyOf(export), patch, "status")
}
