package marks

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/model"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These name the two places in an object's metadata, for messages.
const (
	InAnnotations = "metadata.annotations"
	InLabels      = "metadata.labels"
)

// Restriction is one occurrence of export-to or accept-from on an object.
//
// A mistake must never let more in, so either key restricts wherever it stands on its object and however it is spelt.
// If an object has several, a cluster must be named by each.
type Restriction struct {
	Key, Value, Where string
	// IsProper is true for the exact key in metadata.annotations. Any other occurrence is reported to the user.
	IsProper bool
}

// RestrictionsIn returns the entries of a map whose keys mean the given key of ours, in order. The name of the place is for messages.
func RestrictionsIn(where string, keys map[string]string, ours string) (found []Restriction) {
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if Means(key, ours) {
			found = append(found, Restriction{key, keys[key], where, key == ours && where == InAnnotations})
		}
	}
	return found
}

// AcceptFromOf reads a namespace's accept-from. The result holds even when there is an error, which is for telling the user.
func AcceptFromOf(namespace metav1.Object) (accepted model.AcceptFrom, fault error) {
	all := slices.Concat(
		RestrictionsIn(InAnnotations, namespace.GetAnnotations(), AcceptFrom),
		RestrictionsIn(InLabels, namespace.GetLabels(), AcceptFrom),
	)
	for _, one := range all {
		named, err := model.ParseAcceptFrom(one.Value)
		if err != nil {
			fault = cmp.Or(fault, fmt.Errorf("in %s of the namespace %s, %w", AcceptFrom, namespace.GetName(), err))
		}
		if !one.IsProper {
			const format = "%s in %s of the namespace %s is taken for the annotation %s"
			fault = cmp.Or(fault, fmt.Errorf(format, model.Quote(one.Key), one.Where, namespace.GetName(), AcceptFrom))
		}
		accepted = accepted.And(named)
	}
	return accepted, fault
}
