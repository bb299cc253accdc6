package export

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/exportstatus"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/source"
	"github.com/clusterset/clusterset/internal/traffic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// These are reasons of the condition SettingsIgnored.
const (
	reasonStrayKey     = "MisplacedOrUnknownKey"
	reasonBadValue     = "BadValue"
	reasonOwnershipKey = "OwnershipKey"
	reasonAffinity     = "AffinityWithWeights"
	reasonTopologyMode = "TopologyMode"
)

// mostNamed is how many settings the condition's message names.
const mostNamed = 20

func strays(where string, keys map[string]string, place marks.Place) (found []*reconcile.Problem) {
	for _, key := range marks.Strays(keys, place) {
		if !marks.Means(key, marks.ExportTo) {
			found = append(found, reconcile.Problemf(reasonStrayKey, "%s in %s is ignored: %s.", model.Quote(key), where, marks.Advice(key)))
		}
	}
	return found
}

func ownershipKeys(where string, keys map[string]string) (found []*reconcile.Problem) {
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if exported.MarksOwner(key) {
			const format = "%s in %s is dropped, as it would mark the import as another tool's."
			found = append(found, reconcile.Problemf(reasonOwnershipKey, format, model.Quote(key), where))
		}
	}
	return found
}

func ignoredOnService(object *corev1.Service) []*reconcile.Problem {
	if marks.IsDerived(object) {
		return nil
	}
	found := slices.Concat(
		strays("the Service's annotations", object.Annotations, marks.OnService),
		strays("the Service's labels", object.Labels, marks.Nowhere),
	)
	for _, key := range []string{corev1.AnnotationTopologyMode, corev1.DeprecatedAnnotationTopologyAwareHints} {
		if strings.EqualFold(object.Annotations[key], "auto") {
			const format = "The Service's annotation %s does not hold for the import: set its trafficDistribution to %s for that."
			found = append(found, reconcile.Problemf(reasonTopologyMode, format, key, model.PreferClose))
		}
	}
	return found
}

func (e *Exporter) badValues(export *kube.ServiceExport) (found []*reconcile.Problem) {
	if weight, _, err := e.local.weightOf(export); err != nil {
		bad := source.BadValue{Key: marks.Weight, Value: export.Annotations[marks.Weight], Cause: err}
		found = append(found, reconcile.Problemf(reasonBadValue, "Ignoring %s, so the weight is %d.", bad, *weight))
	}
	_, isWeighted := export.Annotations[marks.Weight]
	if own := e.local.services.Get(kube.KeyOf(export)); isWeighted && own != nil && own.AffinitySeconds > 0 {
		found = append(found, reconcile.Problemf(reasonAffinity, "The Service has a weight, so %s.", traffic.AffinityAgainstWeights))
	}
	ports := cmp.Or(e.local.services.Get(kube.KeyOf(export)), &service{}).Ports
	if _, err := statedAddrs(export.Annotations[marks.EndpointAddrs], len(ports)); err != nil {
		found = append(found, reconcile.Problemf(reasonBadValue, "In %s, %v.", marks.EndpointAddrs, err))
	}
	if _, err := e.local.audienceOf(export); err != nil {
		found = append(found, reconcile.Problemf(reasonBadValue, "In %s, %v.", marks.ExportTo, err))
	}
	for _, fault := range e.members.SteeringFaults(export.Spec.ExportedAnnotations) {
		found = append(found, reconcile.Problemf(reasonBadValue, "Ignoring %s.", fault))
	}
	return found
}

// ignoredCondition returns the condition SettingsIgnored, or nothing if every setting has its effect.
func (e *Exporter) ignoredCondition(export *kube.ServiceExport) []metav1.Condition {
	all := slices.Concat(
		e.local.misplacedAudiences(export),
		strays(marks.InAnnotations, export.Annotations, marks.OnExport),
		strays(marks.InLabels, export.Labels, marks.Nowhere),
		strays("exportedAnnotations", export.Spec.ExportedAnnotations, marks.OnImport),
		strays("exportedLabels", export.Spec.ExportedLabels, marks.Nowhere),
		cmp.Or(e.local.services.Get(kube.KeyOf(export)), &service{}).ignored,
		ownershipKeys("exportedAnnotations", export.Spec.ExportedAnnotations),
		ownershipKeys("exportedLabels", export.Spec.ExportedLabels),
		e.badValues(export),
	)
	if len(all) == 0 {
		return nil
	}
	var reasons, messages []string
	for _, one := range all {
		reasons = append(reasons, one.Reason)
		messages = append(messages, one.Message)
	}
	if len(messages) > mostNamed {
		messages = append(messages[:mostNamed], fmt.Sprintf("So are %d more.", len(messages)-mostNamed))
	}
	reason := mcs.ServiceExportConditionReason(strings.Join(slices.Compact(reasons), ","))
	return []metav1.Condition{
		mcs.NewServiceExportCondition(exportstatus.SettingsIgnored, metav1.ConditionTrue, reason, strings.Join(messages, " ")),
	}
}
