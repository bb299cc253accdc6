package source

import (
	"fmt"
	"slices"

	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// mostStrays bounds how many of an import's stray keys are named.
const mostStrays = 5

// writtenByUs are the annotations that the allocator and the controller put on imports.
var writtenByUs = []string{marks.Exports, marks.Members, marks.DerivedService, marks.DerivedAddrs}

// convertSettings reads what users choose for an import, and notes each choice that has no effect.
func convertSettings(imp *model.Import, object *mcs.ServiceImport) {
	ignore := func(format string, args ...any) {
		imp.Dropped = append(imp.Dropped, model.Drop{Reason: model.DropField, Detail: fmt.Sprintf(format, args...), Count: 1})
	}
	switch allocate := object.Annotations[marks.Allocate]; allocate {
	case "":
	case "true":
		imp.Allocate = model.Requested
	case "false":
		imp.Allocate = model.Refused
	default:
		ignore("the annotation %s: %s, which is neither true nor false", marks.Allocate, model.Quote(allocate))
	}
	prefer := object.Annotations[marks.Prefer]
	imp.Traffic.PreferLocal = prefer == "local"
	if prefer != "" && !imp.Traffic.PreferLocal {
		ignore("the annotation %s: %s, whose only value is local", marks.Prefer, model.Quote(prefer))
	}
	if imp.Traffic.Distribution != "" && !imp.Traffic.PrefersZone() {
		ignore("the trafficDistribution %s, which is not %s, %s or %s",
			model.Quote(imp.Traffic.Distribution), model.PreferSameZone, model.PreferSameNode, model.PreferClose)
	}
	annotations := slices.DeleteFunc(marks.Strays(object.Annotations, marks.OnImport), func(key string) bool {
		return slices.Contains(writtenByUs, key)
	})
	for _, key := range annotations[:min(len(annotations), mostStrays)] {
		ignore("the annotation %s: %s", model.Quote(key), marks.Advice(key))
	}
	labels := marks.Strays(object.Labels, marks.Nowhere)
	for _, key := range labels[:min(len(labels), mostStrays)] {
		ignore("the label %s: %s", model.Quote(key), marks.Advice(key))
	}
}
