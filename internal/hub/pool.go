package hub

import (
	"strings"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/model/pool"

	corev1 "k8s.io/api/core/v1"
)

const poolKey = "pool"

// Pool returns the ConfigMap that records a hub's pool. It is found by name, as an operator may have written it without our labels.
func Pool(hub *kube.Client) kube.Collection {
	return hub.Core("configmaps", "").In(hub.Namespace).Named(marks.HubPool).Restorable()
}

// PoolObject returns the ConfigMap that records a pool on a hub.
func PoolObject(hub *kube.Client, ranges pool.Pool) *corev1.ConfigMap {
	return configMap(hub, marks.HubPool, poolKey, ranges.String())
}

// ReadPool returns the pool that such a ConfigMap records.
func ReadPool(object *corev1.ConfigMap) (pool.Pool, error) {
	if err := checkFormat(object); err != nil {
		return nil, err
	}
	return pool.Parse(strings.Fields(object.Data[poolKey]))
}
