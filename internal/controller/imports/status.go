package imports

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/kube"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

func lacksAddress(imp *kube.ServiceImport) bool {
	return imp.Spec.Type == mcs.ClusterSetIP && len(imp.Spec.IPs) == 0
}

// awaitsAddress reports whether an import's first status should wait, and if so asks for a sync at the end of that.
func (i *Importer) awaitsAddress(imp *kube.ServiceImport, isNew bool) bool {
	if !lacksAddress(imp) {
		return false
	}
	key := kube.KeyOf(imp)
	i.mu.Lock()
	defer i.mu.Unlock()
	if isNew {
		i.created[key] = time.Now()
	}
	left := addressTime - time.Since(i.created[key])
	if left > 0 {
		i.queue.AddAfter(key, left)
	}
	return left > 0
}

// syncStatus returns the import as it now is, which is the given one if that needed no write.
func (i *Importer) syncStatus(ctx context.Context, imp *kube.ServiceImport, clusters []string) (*kube.ServiceImport, error) {
	wanted := &kube.ServiceImport{}
	wanted.Status = statusOf(imp, clusters)
	if equality.Semantic.DeepEqual(wanted.Status, i.crd.fillIn(imp, wanted).Status) {
		return imp, nil
	}
	written, err := writeStatus(ctx, i.local.Cluster, imp, wanted.Status)
	if err == nil {
		i.crd.noteWrite(wanted, written)
	}
	return written, err
}

// statusOf keeps any conditions that others have set.
func statusOf(imp *kube.ServiceImport, clusters []string) mcs.ServiceImportStatus {
	status := mcs.ServiceImportStatus{EndpointSliceObjects: mcs.EndpointSliceObjectsPresent, Conditions: slices.Clone(imp.Status.Conditions)}
	for _, cluster := range clusters {
		status.Clusters = append(status.Clusters, mcs.ClusterStatus{Cluster: cluster})
	}
	meta.SetStatusCondition(&status.Conditions, readyCondition(imp))
	return status
}

func writeStatus(
	ctx context.Context,
	client *kube.Client,
	imp *kube.ServiceImport,
	status mcs.ServiceImportStatus,
) (*kube.ServiceImport, error) {
	var patch struct {
		Metadata metav1.ObjectMeta       `json:"metadata"`
		Status   mcs.ServiceImportStatus `json:"status"`
	}
	patch.Metadata.ResourceVersion = imp.ResourceVersion
	patch.Status = status
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	return client.Imports.Patch(ctx, kube.KeyOf(imp), body, "status")
}

func readyCondition(imp *kube.ServiceImport) metav1.Condition {
	const ready = mcs.ServiceImportConditionReady
	condition := mcs.NewServiceImportCondition(ready, metav1.ConditionTrue, mcs.ServiceImportReasonReady, "The service is imported.")
	if lacksAddress(imp) {
		const message = "The import waits for a clusterset IP, which the plugin's `allocate` option gives."
		condition = mcs.NewServiceImportCondition(ready, metav1.ConditionFalse, mcs.ServiceImportReasonPending, message)
	}
	condition.ObservedGeneration = imp.Generation
	return condition
}
