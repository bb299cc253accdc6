package source

import (
	"errors"
	"fmt"
	"slices"

	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// mostStrays bounds how many of an import's unknown or misplaced clusterset.local/ keys are reported.
const mostStrays = 5

// writtenByUs are the annotations that the allocator and the controller put on imports.
var writtenByUs = []string{
	marks.Exports, marks.Members, marks.Properties, marks.Weights, marks.DerivedService, marks.DerivedAddrs, marks.WeightedAddrs,
	marks.Frontends, marks.Adopting, marks.Routing, marks.MembersStamp, marks.Choice,
}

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
	for _, bad := range ReadSteering(imp, object.Annotations) {
		ignore("the annotation %s", bad)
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

// BadValue is an annotation that has no effect.
type BadValue struct {
	Key, Value string
	Cause      error
}

func (b BadValue) String() string {
	return fmt.Sprintf("%s: %s, as %v", b.Key, model.Quote(b.Value), b.Cause)
}

// ReadSteering sets an import's order of clusters and its weights from the annotations. It returns the annotations that it could not use.
func ReadSteering(imp *model.Import, annotations map[string]string) (bad []BadValue) {
	check := func(key string, cause error) {
		if cause != nil {
			bad = append(bad, BadValue{key, annotations[key], cause})
		}
	}
	imp.Properties = model.ParseProperties(annotations[marks.Properties])
	order, isOrdered := annotations[marks.Prefer]
	imp.Traffic.PreferNone = isOrdered && order == ""
	tiers, err := model.ParseTiers(order)
	lacking := imp.Properties.Lacking(tiers)
	_, lookedUp := imp.Properties[lacking]
	_, ours := annotations[marks.Exports]
	switch {
	case err != nil:
	case lacking == "":
		imp.Traffic.Prefer = interned(order)
	case lookedUp:
		err = fmt.Errorf("no member has the property %s", lacking)
	case !ours:
		// Our controller's own imports are not reported, because it is about to look the property up.
		err = fmt.Errorf("only our controller knows the property %s; local and cluster=ID work with any", lacking)
	}
	manual, badFailover := model.ParseFailover(annotations[marks.Failover])
	if manual && order == "" {
		manual, badFailover = false, errors.New("there is no "+marks.Prefer)
	}
	if manual && err != nil {
		err = fmt.Errorf("%w; failover is manual, so no cluster gets traffic until that is corrected", err)
	}
	imp.Traffic.Manual = manual
	check(marks.Prefer, err)
	check(marks.Failover, badFailover)
	if annotations[marks.Check] != "" {
		_, err := model.ParseCheck(annotations[marks.Check])
		if !ours {
			err = errors.New("only our controller makes checks")
		}
		check(marks.Check, err)
	}
	text, isSet := annotations[marks.MinReady]
	if isSet {
		count, err := model.ParseMinReady(text)
		// With our controller it also says when an extended Service falls back, which needs no prefer.
		if err == nil && order == "" && !ours {
			err = errors.New("there is no " + marks.Prefer)
		}
		check(marks.MinReady, err)
		imp.Traffic.MinReady = int32(count) //nolint:gosec // Parsing has checked its range.
	}
	imp.Weights, err = model.ParseWeights(annotations[marks.Weights])
	check(marks.Weights, err)
	imp.Weighted = model.ParseWeightedAddrs(annotations[marks.WeightedAddrs])
	return bad
}
