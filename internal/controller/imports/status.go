package imports

import (
	"context"
	"fmt"
	"slices"

	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// syncResult is what a sync has found that bears on an import's Ready condition.
type syncResult struct {
	slicesErr error
	// unsupported is true if the cluster has none of the service's IP families.
	unsupported bool
}

func lacksAddress(imp *kube.ServiceImport) bool {
	return imp.Spec.Type == mcs.ClusterSetIP && len(imp.Spec.IPs) == 0
}

// syncStatus corrects an import's status. It returns the given import if that needed no write.
func (w *importWriter) syncStatus(
	ctx context.Context,
	imp *kube.ServiceImport,
	clusters []string,
	done syncResult,
) (*kube.ServiceImport, error) {
	wanted := &kube.ServiceImport{}
	wanted.Status = statusOf(imp, clusters, done)
	if isSameStatus(wanted.Status, w.crd.fillIn(imp, wanted).Status) {
		return imp, nil
	}
	patch := kube.MergePatch(kube.MetadataPatch{ResourceVersion: imp.ResourceVersion}, "status", wanted.Status)
	written, err := w.cluster.Imports.Patch(ctx, kube.KeyOf(imp), patch, "status")
	if err == nil {
		w.crd.noteWrite(wanted, written)
	}
	return written, err
}

func isSameStatus(a, b mcs.ServiceImportStatus) bool {
	return slices.Equal(a.Clusters, b.Clusters) && a.EndpointSliceObjects == b.EndpointSliceObjects &&
		equality.Semantic.DeepEqual(a.Conditions, b.Conditions)
}

// statusOf returns the wanted status, which keeps any conditions that others have set.
func statusOf(imp *kube.ServiceImport, clusters []string, done syncResult) mcs.ServiceImportStatus {
	status := mcs.ServiceImportStatus{EndpointSliceObjects: mcs.EndpointSliceObjectsPresent, Conditions: slices.Clone(imp.Status.Conditions)}
	for _, cluster := range clusters {
		status.Clusters = append(status.Clusters, mcs.ClusterStatus{Cluster: cluster})
	}
	kube.SetCondition(&status.Conditions, readyCondition(imp, done), imp.Generation)
	return status
}

// readyCondition has a fixed message for refused slices. The API server's own message differs at each try, and each change would cost a
// write.
func readyCondition(imp *kube.ServiceImport, done syncResult) metav1.Condition {
	const ready, no = mcs.ServiceImportConditionReady, metav1.ConditionFalse
	condition := mcs.NewServiceImportCondition
	earlier := meta.FindStatusCondition(imp.Status.Conditions, string(ready))
	switch {
	case done.unsupported:
		message := fmt.Sprintf("The service is exported only with the IP families %v, which this cluster lacks.", imp.Spec.IPFamilies)
		return condition(ready, no, mcs.ServiceImportReasonIPFamilyNotSupported, message)
	case kube.OverQuota(done.slicesErr):
		return condition(ready, no, imported.ReasonSlicesRefused, "A ResourceQuota refuses some of its EndpointSlices.")
	case kube.Refused(done.slicesErr):
		return condition(ready, no, imported.ReasonSlicesRefused, "The API server refuses some of its EndpointSlices; its Events say why.")
	case done.slicesErr != nil && earlier != nil && earlier.Reason == imported.ReasonSlicesRefused:
		// This try has failed for another reason, which does not show that the refusal has ended.
		return *earlier
	case lacksAddress(imp):
		const message = "The import waits for a clusterset IP, which the plugin's `allocate` option gives."
		return condition(ready, no, mcs.ServiceImportReasonPending, message)
	}
	return condition(ready, metav1.ConditionTrue, mcs.ServiceImportReasonReady, "The service is imported.")
}
