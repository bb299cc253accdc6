package judge

import (
	"errors"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestNotImportedGivesTheFixThatFits(t *testing.T) {
	t.Parallel()
	key := model.Key{Namespace: "demo", Name: "web"}
	local := func(valid metav1.ConditionStatus) map[model.Key]*kube.ServiceExport {
		export := &kube.ServiceExport{}
		export.Status.Conditions = []metav1.Condition{{Type: "Valid", Status: valid}}
		return map[model.Key]*kube.ServiceExport{key: export}
	}
	onHub := func(damage error) *hub.State {
		return &hub.State{Objects: []*hub.Object{{Kind: hub.KindExport, Member: "west", Service: key, Export: &hub.Export{}, Damage: damage}}}
	}
	running := survey.Controller{HasRun: true, Leader: "a"}
	for want, exports := range map[string]survey.Exports{
		"correct that":              {Exports: local(metav1.ConditionFalse), Controller: running},
		"install the chart":         {Exports: local(metav1.ConditionTrue)},
		"check that the controller": {OnHub: onHub(nil), Controller: survey.Controller{HasRun: true}},
		"read the controller's log": {Exports: local(metav1.ConditionTrue), OnHub: onHub(nil), Controller: running},
		"upgrade this cluster's":    {OnHub: onHub(errors.New("format 2")), Controller: running},
		"create the namespace demo": {OnHub: onHub(nil), Controller: running},
	} {
		fix := NotImported(&survey.Survey{Exports: &exports}, key).Fix
		if !strings.HasPrefix(fix, want) {
			t.Errorf("got the fix %q, want %q", fix, want)
		}
	}
}
