package membership

import (
	"context"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/exportstatus"
	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// planExportsStopped returns the changes that mark each export which our controller had accepted as no longer exported.
func planExportsStopped(ctx context.Context, cluster *kube.Client) (changes []kube.Change, err error) {
	exports, err := kube.ListIfAllowed[*kube.ServiceExport](ctx, cluster.Exports.Collection())
	for _, export := range exports {
		if isAccepted(export) {
			key := kube.KeyOf(export)
			changes = append(changes, kube.Change{
				Action: "update",
				Object: "the status of ServiceExport " + key.String() + ", to say that it is not exported",
				Apply: func(ctx context.Context) error {
					return kube.RetryLostRaces(func() error { return kube.IgnoreGone(markStopped(ctx, cluster, key)) })
				},
			})
		}
	}
	return changes, err
}

// isAccepted reports whether our controller, and not another, has found an export valid.
func isAccepted(export *kube.ServiceExport) bool {
	valid := meta.FindStatusCondition(export.Status.Conditions, string(mcs.ServiceExportConditionValid))
	return valid != nil && valid.Message == exportstatus.ValidMessage
}

func markStopped(ctx context.Context, cluster *kube.Client, key model.Key) error {
	export, err := cluster.Exports.Get(ctx, key)
	if err != nil || !isAccepted(export) {
		return err
	}
	const message = "The service is not exported, as the controller was removed."
	stopped := mcs.NewServiceExportCondition(mcs.ServiceExportConditionReady, metav1.ConditionFalse, mcs.ServiceExportReasonPending, message)
	_, err = exportstatus.Patch(ctx, cluster, export, []metav1.Condition{stopped})
	return err
}
