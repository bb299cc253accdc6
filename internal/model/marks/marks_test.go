package marks

import (
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/apimachinery/pkg/util/validation"
)

func TestDerivedNamesAreStableValidAndDistinct(t *testing.T) {
	t.Parallel()
	web := DerivedKey(model.Key{Namespace: "demo", Name: "web"})
	// Existing Services have this name, so it must never change.
	if web.String() != "demo/clusterset-web-4b5e57f6eb" {
		t.Errorf("got %s", web)
	}
	long := strings.Repeat("9", 62)
	a, b := DerivedKey(model.Key{Name: long + "a"}), DerivedKey(model.Key{Name: long + "b"})
	if a == b || len(validation.IsDNS1035Label(a.Name)) > 0 {
		t.Errorf("got %s and %s", a, b)
	}
}

func TestLongClusterIDsFitALabelAndStayDistinct(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 49) + "." + strings.Repeat("y", 40)
	a, b := LabelValue(long+"a"), LabelValue(long+"b")
	if a == b || !model.IsLabel(a) || LabelValue("east.prod") != "east.prod" {
		t.Errorf("got %s and %s", a, b)
	}
}
