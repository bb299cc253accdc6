package account

import (
	"fmt"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestTheChartsAccountsGiveTheirMembersIDs(t *testing.T) {
	t.Parallel()
	for name, release := range map[string]string{
		"hub-clusterset-east.eu":             "hub",
		"clusterset-hub-east.eu":             "clusterset-hub",
		strings.Repeat("r", 49) + "-east.eu": strings.Repeat("r", 49),
	} {
		labels := map[string]string{"app.kubernetes.io/name": "clusterset", "app.kubernetes.io/instance": release}
		account := read(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "fleet", Name: name, Labels: labels}})
		if account.ID != "east.eu" || account.Admitted || account.ChartBinding != strings.TrimSuffix(name, "-east.eu")+".fleet" {
			t.Errorf("%s: got %+v", name, account)
		}
	}
}

func TestAGitOpsToolsLabelChangesNoMembersID(t *testing.T) {
	t.Parallel()
	for _, application := range []string{"clusterset", "clusterset-member", "platform"} {
		labels := map[string]string{marks.Joined: "west", "app.kubernetes.io/instance": application}
		account := read(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "clusterset-member-west-809a5117", Labels: labels}})
		if account.ID != "west" || !account.Admitted || account.ChartBinding != "" {
			t.Errorf("%s: got %+v", application, account)
		}
	}
}

func TestAnAccountIsConfinedBeforeItIsGrantedAnything(t *testing.T) {
	t.Parallel()
	// YAML would take this ID for a number.
	objects, err := Of(nil, "hub", "123").Objects()
	if err != nil {
		t.Fatal(err)
	}
	policies, grants := 0, 0
	for _, object := range objects {
		switch {
		case object.GetLabels()[marks.Joined] != "123" || object.GetName() == "":
			t.Errorf("`leave` would not find %v", object)
		case strings.HasPrefix(object.GetKind(), "ValidatingAdmissionPolicy") && grants > 0:
			t.Errorf("the %s comes after a grant", object.GetKind())
		case strings.HasPrefix(object.GetKind(), "ValidatingAdmissionPolicy"):
			policies++
		case strings.HasSuffix(object.GetKind(), "RoleBinding"):
			grants++
		}
	}
	if policies == 0 || grants == 0 {
		t.Errorf("%d policy objects and %d grants", policies, grants)
	}
}

func TestOnlyANewAccountGetsANewName(t *testing.T) {
	t.Parallel()
	first := Of(nil, "hub", "west").Distinct()
	successor := Of(nil, "hub", "west").Distinct()
	if first.Name == successor.Name {
		t.Errorf("two accounts have the name %s", first.Name)
	}
	first.UID = "stored"
	again := Of([]Account{first}, "hub", "west").Distinct()
	if again.Key != first.Key {
		t.Errorf("joining again: got %+v, want %+v", again, first)
	}
}

func TestAUsersNameStaysText(t *testing.T) {
	t.Parallel()
	const name = `a"||true||'{{.}}\#:`
	member := Of(nil, "hub", "west")
	member.Users = []string{name}
	objects, err := member.Objects()
	if err != nil {
		t.Fatal(err)
	}
	conditions, _, _ := unstructured.NestedSlice(objects[1].Object, "spec", "matchConditions")
	subjects, _, _ := unstructured.NestedSlice(objects[len(objects)-1].Object, "subjects")
	if !strings.Contains(fmt.Sprint(conditions), `== "a\"||true||'{{.}}\\#:" `) || !strings.Contains(fmt.Sprint(subjects), "name:"+name+"]") {
		t.Errorf("got %v and %v", conditions, subjects)
	}
}
