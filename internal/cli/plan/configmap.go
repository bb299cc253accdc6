package plan

import (
	"context"
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"

	"github.com/pmezard/go-difflib/difflib"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	api := cluster.CoreV1().ConfigMaps(edited.Namespace)
	object := "ConfigMap " + kube.KeyOf(edited).String()
	switch {
	case edited.UID == "":
		edited.Labels = marks.Labels()
		return []Change{{"create", object, diff, func(ctx context.Context) error {
			_, err := api.Create(ctx, edited, metav1.CreateOptions{})
			return err
		}}}
	case len(edited.Data) == 0 && edited.Labels[marks.ManagedBy] == marks.Manager:
		return []Change{{"delete", object, diff, func(ctx context.Context) error {
			return api.Delete(ctx, edited.Name, kube.IfUnchanged(string(edited.UID), edited.ResourceVersion))
		}}}
	}
	return []Change{{"update", object, diff, func(ctx context.Context) error {
		_, err := api.Update(ctx, edited, metav1.UpdateOptions{})
		return err
	}}}
}
