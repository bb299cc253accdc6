package plan

import (
	"context"
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"

	"github.com/pmezard/go-difflib/difflib"
	corev1 "k8s.io/api/core/v1"
)

// EditConfigMap returns the change that gives some keys of a ConfigMap new texts, if they have others. "" removes a key.
// It creates a ConfigMap that has no UID, and deletes one of ours that it leaves empty.
func EditConfigMap(cluster *kube.Client, configMap *corev1.ConfigMap, texts map[string]string) []Change {
	edited := configMap.DeepCopy()
	edited.Data = map[string]string{}
	maps.Copy(edited.Data, configMap.Data)
	var diff string
	for _, key := range slices.Sorted(maps.Keys(texts)) {
		if texts[key] == configMap.Data[key] {
			continue
		}
		lines := difflib.UnifiedDiff{A: difflib.SplitLines(configMap.Data[key]), B: difflib.SplitLines(texts[key]), Context: 2}
		part, _ := difflib.GetUnifiedDiffString(lines) // it writes to memory
		diff += part
		edited.Data[key] = texts[key]
		if texts[key] == "" {
			delete(edited.Data, key)
		}
	}
	if diff == "" {
		return nil
	}
	change := Change{Action: "update", Object: "ConfigMap " + kube.KeyOf(edited).String(), Apply: func(ctx context.Context) error {
		_, err := kube.Save(ctx, cluster.CoreV1().ConfigMaps(edited.Namespace), edited)
		return err
	}}
	switch {
	case edited.UID == "":
		change.Action = "create"
		edited.Labels = marks.Labels()
	case len(edited.Data) == 0 && edited.Labels[marks.ManagedBy] == marks.Manager:
		change = kube.Deletion("ConfigMap", cluster.Core("configmaps", ""), kube.RefOf(edited))
	}
	change.Diff = diff
	return []Change{change}
}
