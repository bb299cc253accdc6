package export

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
)

// A mistake must never let more in. So export-to and accept-from restrict wherever they stand on their object, however they are spelt.
// If there are several, a cluster must be named by each.

const (
	inAnnotations = "metadata.annotations"
	inLabels      = "metadata.labels"
)

// restriction is one occurrence of export-to or accept-from.
type restriction struct {
	key, value, where string
	isProper          bool
}

// restrictionsIn returns the keys that mean one of the two, in order. Only metadata.annotations is their proper place.
func restrictionsIn(where string, keys map[string]string, ours string) (found []restriction) {
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if marks.Means(key, ours) {
			found = append(found, restriction{key, keys[key], where, key == ours && where == inAnnotations})
		}
	}
	return found
}

func restrictionsOnService(object *corev1.Service) []restriction {
	return slices.Concat(
		restrictionsIn("the Service's annotations", object.Annotations, marks.ExportTo),
		restrictionsIn("the Service's labels", object.Labels, marks.ExportTo),
	)
}

func (l *Local) restrictionsOn(export *kube.ServiceExport) []restriction {
	return slices.Concat(
		restrictionsIn(inAnnotations, export.Annotations, marks.ExportTo),
		restrictionsIn(inLabels, export.Labels, marks.ExportTo),
		restrictionsIn("exportedAnnotations", export.Spec.ExportedAnnotations, marks.ExportTo),
		restrictionsIn("exportedLabels", export.Spec.ExportedLabels, marks.ExportTo),
		cmp.Or(l.services.Get(kube.KeyOf(export)), &service{}).restrictions,
	)
}

// audienceOf returns none for an export to all. What it returns holds even with an error.
func (l *Local) audienceOf(export *kube.ServiceExport) (audience model.Audience, fault error) {
	for n, one := range l.restrictionsOn(export) {
		properties, _ := l.hub.OwnProperties()
		named, err := model.ResolveAudience(one.value, l.ClusterID, properties)
		fault = cmp.Or(fault, err)
		if n > 0 {
			named = slices.DeleteFunc(named, func(entry string) bool { return !slices.Contains(audience, entry) })
		}
		audience = named
	}
	return audience, fault
}

// misplacedAudiences tells of each export-to that holds although it is misspelt or misplaced.
func (l *Local) misplacedAudiences(export *kube.ServiceExport) (found []ignored) {
	for _, one := range l.restrictionsOn(export) {
		if !one.isProper {
			const format = "%s in %s is taken for %s, which belongs in %s."
			found = append(
				found,
				ignored{ReasonMisplacedAudience, fmt.Sprintf(format, model.Quote(one.key), one.where, marks.ExportTo, marks.OnExport)},
			)
		}
	}
	return found
}

// AcceptFromOf reads a namespace's accept-from. What it returns holds even with an error.
func AcceptFromOf(namespace *corev1.Namespace) (accepted model.AcceptFrom, fault error) {
	all := slices.Concat(
		restrictionsIn(inAnnotations, namespace.Annotations, marks.AcceptFrom),
		restrictionsIn(inLabels, namespace.Labels, marks.AcceptFrom),
	)
	for _, one := range all {
		named, err := model.ParseAcceptFrom(one.value)
		if err != nil {
			fault = cmp.Or(fault, fmt.Errorf("in %s of the namespace %s, %w", marks.AcceptFrom, namespace.Name, err))
		}
		if !one.isProper {
			const format = "%s in %s of the namespace %s is taken for the annotation %s"
			fault = cmp.Or(fault, fmt.Errorf(format, model.Quote(one.key), one.where, namespace.Name, marks.AcceptFrom))
		}
		accepted = accepted.And(named)
	}
	return accepted, fault
}
