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
	"k8s.io/utils/ptr"
)

// EditConfigMap returns the change that gives some keys of a ConfigMap new texts, or nothing if they have those already. A nil text
// removes its key. A ConfigMap without a UID is created, and one with our label that is left empty is deleted.
func EditConfigMap(cluster *kube.Client, configMap *corev1.ConfigMap, texts map[string]*string) []Change {
	edited := configMap.DeepCopy()
	edited.Data = map[string]string{}
	maps.Copy(edited.Data, configMap.Data)
	var diff string
	for _, key := range slices.Sorted(maps.Keys(texts)) {
		text := ptr.Deref(texts[key], "")
		if text == configMap.Data[key] {
			continue
		}
		lines := difflib.UnifiedDiff{A: difflib.SplitLines(configMap.Data[key]), B: difflib.SplitLines(text), Context: 2}
		// The diff is written to memory, which cannot fail.
		part, _ := difflib.GetUnifiedDiffString(lines)
		diff += part
		edited.Data[key] = text
		if texts[key] == nil {
			delete(edited.Data, key)
		}
	}
	if diff == "" {
		return nil
	}
	change := Change{
		Action: "update",
		Object: "ConfigMap " + kube.KeyOf(edited).String(),
		Apply:  func(ctx context.Context) error { return saveConfigMap(ctx, cluster, edited) },
		Try:    func(ctx context.Context) error { return saveConfigMap(ctx, cluster, edited, metav1.DryRunAll) },
	}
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

func saveConfigMap(ctx context.Context, cluster *kube.Client, configMap *corev1.ConfigMap, dryRun ...string) (err error) {
	api := cluster.CoreV1().ConfigMaps(configMap.Namespace)
	if configMap.UID == "" {
		_, err = api.Create(ctx, configMap, metav1.CreateOptions{DryRun: dryRun})
	} else {
		_, err = api.Update(ctx, configMap, metav1.UpdateOptions{DryRun: dryRun})
	}
	return err
}
