package diagnose

import (
	"context"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/survey"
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
	d.noteUnreachedAudiences()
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
	if slices.Contains(survey.NotSteering(onHub), d.Exports.Seen.ClusterID) {
		d.problem(
			"upgrade the controller",
			"the namespace %s has %s, which this cluster's controller is too old to know",
			namespace.Name,
			marks.AcceptFrom,
		)
	}
	strangers := slices.DeleteFunc(accepted.IDs(), onHub.Knows)
	if len(strangers) > 0 {
		d.note("correct them, unless they have yet to join", "the namespace %s accepts exports from these, which are not members: %s",
			namespace.Name, strings.Join(strangers, ", "))
	}
}

// noteUnreachedAudiences names what this cluster's export-to asks for in vain.
func (d *diagnosis) noteUnreachedAudiences() {
	onHub := d.Exports.OnHub
	if onHub == nil {
		return
	}
	earlier := survey.NotSteering(onHub)
	for _, object := range onHub.ObjectsOf(d.Exports.Seen.ClusterID) {
		if object.Export == nil {
			continue
		}
		for _, entry := range object.Export.To {
			matching := slices.DeleteFunc(onHub.Present(), func(id string) bool {
				return !model.Audience{entry}.Has(id, onHub.Members[id].Properties)
			})
			var trouble survey.Trouble
			switch {
			case len(matching) == 0:
				trouble = survey.Trouble{
					Why: "it is exported to " + entry + ", which no member matches",
					Fix: "correct that, unless one has yet to join",
				}
			case slices.Contains(earlier, matching[0]):
				trouble = survey.Trouble{
					Why: "it is exported to " + matching[0] + ", whose earlier release imports nothing that has an export-to",
					Fix: "upgrade it",
				}
			case len(earlier) > 0 && !strings.HasPrefix(entry, "cluster="): // they publish no properties, so they may well be meant
				trouble = survey.Trouble{
					Why: "it is exported to " + entry + ", and so not to " + strings.Join(earlier, " or ") + ", on an earlier release",
					Fix: "upgrade those that are meant",
				}
			}
			d.trouble(SeverityNote, "ServiceExport", object.Service, trouble)
		}
	}
}
