package membership

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"

	"k8s.io/client-go/rest"
)

func TestJoinKeepsThePodsWayToTheSameHub(t *testing.T) {
	t.Parallel()
	const operators, pods, other = "https://outside", "https://inside", "https://other"
	for name, test := range map[string]struct {
		flag, stored, storedForOperator string
		want                            string
	}{
		"a first join":               {want: operators},
		"with --hub-server":          {flag: pods, want: pods},
		"again, without that flag":   {stored: pods, storedForOperator: operators, want: pods},
		"again, with another":        {flag: other, stored: pods, storedForOperator: operators, want: other},
		"to another hub":             {stored: pods, storedForOperator: other, want: operators},
		"over a Secret made by hand": {stored: pods, want: "pass --hub-server"},
	} {
		invite := &Invite{Target: install.Target{Hub: &kube.Client{}}, HubConfig: &rest.Config{Host: operators}, Way: WayFlags{Server: test.flag}}
		stored := credential.Credential{
			Way:    credential.Way{Server: test.stored},
			Origin: credential.Origin{OperatorServer: test.storedForOperator},
		}
		err := invite.draftInvitation(stored)
		got := invite.Invitation.Server
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestUninstallLeavesNoHoldsBehindUnawares(t *testing.T) {
	t.Parallel()
	hub, down := install.Target{Hub: &kube.Client{}}, install.Target{HubErr: errors.New("the hub is down")}
	withHolds := install.All{{Settings: []*config.Config{{Hub: kube.Target{Kubeconfig: "hub"}}}}}
	without := install.All{{Settings: []*config.Config{{}}}}
	for name, test := range map[string]struct {
		uninstall Uninstall
		// want is a prefix of the error, followed by the warnings.
		want string
	}{
		"no hub, and no need of one":     {Uninstall{Installs: without}, "<nil> []"},
		"nothing is left to tell":        {Uninstall{}, "<nil> [if this cluster was a member"},
		"holds, and their hub":           {Uninstall{Target: hub, Installs: withHolds, ClusterID: "east"}, "<nil> []"},
		"holds, and no hub":              {Uninstall{Installs: withHolds, ClusterID: "east"}, "removing this cluster's holds"},
		"holds, and their hub is down":   {Uninstall{Target: down, Installs: withHolds, ClusterID: "east"}, "the hub is down"},
		"no holds, and the hub is down":  {Uninstall{Target: down, Installs: without}, "<nil> []"},
		"a hub that is named, and no ID": {Uninstall{Target: hub, Installs: without, HubNamed: true}, "removing this cluster's holds"},
		"a hub that is found, and no ID": {Uninstall{Target: hub, Installs: without}, "<nil> []"},
	} {
		var warnings []string
		test.uninstall.Warn = func(format string, _ ...any) { warnings = append(warnings, format) }
		err := test.uninstall.checkHub()
		if got := fmt.Sprintf("%v %v", err, warnings); !strings.HasPrefix(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
