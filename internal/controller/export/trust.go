package export

import (
	"cmp"
	"slices"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/exportstatus"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
)

func restrictionsOnService(object *corev1.Service) []marks.Restriction {
	return slices.Concat(
		marks.RestrictionsIn("the Service's annotations", object.Annotations, marks.ExportTo),
		marks.RestrictionsIn("the Service's labels", object.Labels, marks.ExportTo),
	)
}

func (l *Local) restrictionsOn(export *kube.ServiceExport) []marks.Restriction {
	return slices.Concat(
		marks.RestrictionsIn(marks.InAnnotations, export.Annotations, marks.ExportTo),
		marks.RestrictionsIn(marks.InLabels, export.Labels, marks.ExportTo),
		marks.RestrictionsIn("exportedAnnotations", export.Spec.ExportedAnnotations, marks.ExportTo),
		marks.RestrictionsIn("exportedLabels", export.Spec.ExportedLabels, marks.ExportTo),
		cmp.Or(l.services.Get(kube.KeyOf(export)), &service{}).restrictions,
	)
}

// audienceOf returns the clusters that an export is restricted to, or nil if it is for all. The result holds even when there is an error.
func (l *Local) audienceOf(export *kube.ServiceExport) (audience model.Audience, fault error) {
	for n, one := range l.restrictionsOn(export) {
		properties, _ := l.Hub.OwnProperties()
		named, err := model.ResolveAudience(one.Value, l.Hub.ClusterID, properties)
		fault = cmp.Or(fault, err)
		if n > 0 {
			named = slices.DeleteFunc(named, func(entry string) bool { return !slices.Contains(audience, entry) })
		}
		audience = named
	}
	return audience, fault
}

// misplacedAudiences reports each export-to that holds although it is misspelt or misplaced.
func (l *Local) misplacedAudiences(export *kube.ServiceExport) (found []*reconcile.Problem) {
	for _, one := range l.restrictionsOn(export) {
		if !one.IsProper {
			const format = "%s in %s is taken for %s, which belongs in %s."
			found = append(
				found,
				reconcile.Problemf(exportstatus.ReasonMisplacedAudience, format, model.Quote(one.Key), one.Where, marks.ExportTo, marks.OnExport),
			)
		}
	}
	return found
}
