package install

import (
	"fmt"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTheInstallIsWhereTheChartsBindingsSay(t *testing.T) {
	t.Parallel()
	grant := func(program, binding, account string) Grant {
		meta := metav1.ObjectMeta{Name: binding, Labels: map[string]string{nameLabel: program}}
		return readGrant(&rbacv1.ClusterRoleBinding{ObjectMeta: meta}, model.ParseKey(account))
	}
	plugin := grant("clusterset", "clusterset.dns", "dns/clusterset")
	controller := grant(controllersName, "controller.clusterset.dns", "dns/clusterset-controller")
	inPlace := grant("clusterset", "clusterset.mcs", "kube-system/coredns")
	hub := grant("clusterset", "clusterset-hub.fleet", "fleet/clusterset-hub-east.eu")
	second := grant("clusterset", "my.clusterset.other", "other/my.clusterset")
	beside := grant("clusterset", "b-clusterset.dns", "dns/b-clusterset")
	for name, test := range map[string]struct {
		grants      []Grant
		named, want string
	}{
		"nothing":                 {nil, "", "{[clusterset] true false}"},
		"nothing, but named":      {nil, "dns", "{[dns] false false}"},
		"one release":             {[]Grant{controller, plugin}, "", "{[dns] false true}"},
		"in the cluster's DNS":    {[]Grant{inPlace}, "", "{[mcs kube-system] false false}"},
		"both shapes":             {[]Grant{inPlace, plugin}, "", "{[dns mcs kube-system] false false}"},
		"a hub is no install":     {[]Grant{hub, plugin}, "", "{[dns] false false}"},
		"two":                     {[]Grant{plugin, second}, "", "--install-namespace, as dns or other"},
		"two, and one is named":   {[]Grant{plugin, controller, second}, "other", "{[other] false false}"},
		"two in one namespace":    {[]Grant{plugin, beside}, "dns", "two installs"},
		"a namespace without one": {[]Grant{plugin}, "own", "{[own dns] false false}"},
	} {
		if got := fmt.Sprint(locate(test.grants, test.named)); !strings.Contains(got, test.want) {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestAnObjectElsewhereIsDroppedAndNamedOnlyIfTheLocationIsAGuess(t *testing.T) {
	t.Parallel()
	for _, guessed := range []bool{false, true} {
		var warnings strings.Builder
		target := Target{Warn: func(format string, args ...any) { fmt.Fprintf(&warnings, format, args...) }}
		objects := []*metav1.ObjectMeta{{Namespace: "tenant", Name: "hub"}, {Namespace: DefaultNamespace, Name: "hub"}}
		kept := keepInstalled(target, Location{Namespaces: []string{DefaultNamespace}, Guessed: guessed}, "Secret", objects)
		if len(kept) != 1 || kept[0].Namespace != DefaultNamespace || strings.Contains(warnings.String(), "Secret tenant/hub") != guessed {
			t.Errorf("guessed is %t: kept %v, and warned %q", guessed, kept, &warnings)
		}
	}
}
