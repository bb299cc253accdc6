package kube

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestAPageThatIsCutShortIsNeverTakenForWhole(t *testing.T) {
	t.Parallel()
	const page = `{"kind":"L","metadata":{"resourceVersion":"7","continue":"next"},"items":[{"data":{"a":"1"}},{"data":{"a":"2"}}]}`
	collection := Collection{}.Large(func() runtime.Object { return &corev1.ConfigMap{} })
	for length := range len(page) + 1 {
		var metadata metav1.ListMeta
		var values string
		err := collection.decodePage(json.NewDecoder(strings.NewReader(page[:length])), &metadata, func(object runtime.Object) error {
			configMap, err := as[*corev1.ConfigMap](object)
			values += configMap.Data["a"]
			return err
		})
		if (err == nil) != (length == len(page)) || (err == nil && values+metadata.ResourceVersion+metadata.Continue != "127next") {
			t.Errorf("%s: got %s, %+v and %v", page[:length], values, metadata, err)
		}
	}
}
