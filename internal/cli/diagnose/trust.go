package diagnose

import (
	"context"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/judge"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
)

// checkTrust finds each accept-from and export-to that does not do what it seems to.
func (d *diagnosis) checkTrust(ctx context.Context) error {
	if !d.Exports.HasRun {
		return nil
	}
	d.noteUnmatchedAudiences()
	namespaces, err := kube.List[*corev1.Namespace](ctx, d.Cluster.Namespaces())
	for _, namespace := range namespaces {
		d.checkAcceptFrom(namespace)
	}
	return err
}

func (d *diagnosis) checkAcceptFrom(namespace *corev1.Namespace) {
	strays := slices.Concat(marks.Strays(namespace.Annotations, marks.OnNamespace), marks.Strays(namespace.Labels, marks.Nowhere))
	for _, key := range slices.DeleteFunc(strays, func(key string) bool { return marks.Means(key, marks.AcceptFrom) }) {
		d.note("correct, move or remove it", "%s on the namespace %s is ignored: only the annotation %s has a meaning there",
			model.Quote(key), namespace.Name, marks.AcceptFrom)
	}
	accepted, err := marks.AcceptFromOf(namespace)
	if err != nil {
		d.problem("give it only the annotation "+marks.AcceptFrom+", and write cluster IDs with commas between, or *", "%v", err)
	}
	onHub := d.Exports.OnHub
	if accepted == model.AcceptUnset || onHub == nil {
		return
	}
	strangers := slices.DeleteFunc(accepted.IDs(), onHub.Knows)
	if len(strangers) > 0 {
		d.note("correct them, unless they have yet to join", "the namespace %s accepts exports from these, which are not members: %s",
			namespace.Name, strings.Join(strangers, ", "))
	}
}

// noteUnmatchedAudiences finds each entry of this cluster's export-to annotations that no member matches.
func (d *diagnosis) noteUnmatchedAudiences() {
	onHub := d.Exports.OnHub
	if onHub == nil {
		return
	}
	for _, object := range onHub.ObjectsOf(d.Exports.Seen.ClusterID) {
		if object.Export == nil {
			continue
		}
		for _, entry := range object.Export.To {
			matches := func(id string) bool { return model.Audience{entry}.Has(id, onHub.Members[id].Properties) }
			if !slices.ContainsFunc(onHub.Present(), matches) {
				note := judge.Note("it is exported to "+entry+", which no member matches", "correct that, unless one has yet to join")
				d.about("ServiceExport", object.Service, note)
			}
		}
	}
}
