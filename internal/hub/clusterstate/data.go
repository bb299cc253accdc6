package clusterstate

import (
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model/marks"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Data returns the data of the cluster state, given the controller's Lease and the ConfigMap, which may be nil.
//
// Release 0.2.0 stored the drains on the Lease. They count only if a leader has also left its state there, and the ConfigMap has
// no later order: in a rollout, a replica of that release may put back the drains that it remembers.
func Data(lease *coordinationv1.Lease, configMap *corev1.ConfigMap) map[string]string {
	data := reconcile.StateData(lease, configMap)
	drains, hasDrains := lease.Annotations[marks.DrainsHere]
	if hasDrains && IsOnLease(lease) && ParseDrainsHere(drains).LatestStamp() >= ParseDrainsHere(data[DrainsKey]).LatestStamp() {
		data[DrainsKey] = drains
	}
	return data
}

// IsOnLease reports whether the cluster state has yet to be moved from the controller's Lease into the ConfigMap.
func IsOnLease(lease *coordinationv1.Lease) bool {
	return metav1.HasAnnotation(lease.ObjectMeta, marks.Handover)
}
