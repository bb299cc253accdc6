package gather

import (
	"regexp"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const redacted = "REDACTED"

// knownAnnotation matches the annotations that bear on answers. Anyone's other annotations may hold anything.
var knownAnnotation = regexp.MustCompile(`^(clusterset\.local|multicluster\.kubernetes\.io|lighthouse\.submariner\.io)/|/derived-service$`)

// redact blanks other parties' annotations, and the copies of them that exports make.
func redact(object metav1.Object) {
	redactAnnotations(object.GetAnnotations())
	if object.GetAnnotations()[marks.Exports] != "" {
		object.GetAnnotations()[marks.Exports] = redacted
	}
	switch typed := object.(type) {
	case *kube.ServiceExport:
		redactAnnotations(typed.Spec.ExportedAnnotations)
	case *corev1.ConfigMap:
		redactHubExport(typed)
	}
}

func redactHubExport(configMap *corev1.ConfigMap) {
	stored := hub.ReadObject(configMap)
	if stored == nil || stored.Kind != hub.KindExport {
		return
	}
	configMap.Data[string(hub.KindExport)] = redacted
	if stored.Damage != nil {
		return
	}
	redactAnnotations(stored.Export.Service.Annotations)
	encoded, err := stored.ConfigMap(stored.Stamp)
	if err == nil {
		configMap.Data = encoded.Data
	}
}

func redactAnnotations(annotations map[string]string) {
	for key := range annotations {
		if !knownAnnotation.MatchString(key) {
			annotations[key] = redacted
		}
	}
}
