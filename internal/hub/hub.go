// Package hub defines what is stored on a hub: the names and formats of its objects. It also reads a hub once for the commands, and plans
// a member's departure. The formats only ever gain fields, so members can be upgraded one at a time. An object of an unknown format
// version is never changed. Any member may have written anything, so whatever is read is validated and bounded.
package hub

import (
	"fmt"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	formatKey = "format"
	// formatVersion is the version of every ConfigMap on a hub. One of another version is never changed.
	formatVersion = "1"
)

// Ledger returns the ConfigMaps that allocators keep on the hub: the records, the pool and the members' quarantines.
func Ledger(hub *kube.Client) kube.Collection {
	return hub.Core("configmaps", marks.Ours+","+marks.Hub).In(hub.Namespace).Restorable()
}

// ConfigMaps returns the API for the hub's ConfigMaps.
func ConfigMaps(hub *kube.Client) kube.API[*corev1.ConfigMap] {
	return hub.CoreV1().ConfigMaps(hub.Namespace)
}

func configMap(hub *kube.Client, name, key, value string) *corev1.ConfigMap {
	labels := marks.Labels()
	labels[marks.Hub] = hub.Namespace
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: hub.Namespace, Name: name, Labels: labels},
		Data:       map[string]string{formatKey: formatVersion, key: value},
	}
}

func checkFormat(object *corev1.ConfigMap) error {
	format := object.Data[formatKey]
	if format != formatVersion {
		return fmt.Errorf("it has format %s, and this build reads format %s", model.Quote(format), formatVersion)
	}
	return nil
}
