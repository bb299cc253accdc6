package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/cli/access"
	"github.com/clusterset/clusterset/internal/cli/account"
	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/test/bed"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"
)

// manifestPart has the fields of Roles, ClusterRoles and ConfigMaps that say what is granted, and for what.
type manifestPart struct {
	Kind     string
	Metadata struct{ Labels map[string]string }
	Rules    []rbacv1.PolicyRule
	Data     struct{ Corefile string }
}

func grant(local bool, verb, group, resource, name string) string {
	return fmt.Sprintf("%s %s.%s %q, in one namespace: %t", verb, resource, group, name, local)
}

func (p manifestPart) grants() (grants []string) {
	for _, rule := range p.Rules {
		names := rule.ResourceNames
		if len(names) == 0 {
			names = []string{""}
		}
		for _, resource := range rule.Resources {
			for _, verb := range rule.Verbs {
				grants = append(grants, grant(p.Kind == "Role", verb, strings.Join(rule.APIGroups, ","), resource, strings.Join(names, ",")))
			}
		}
	}
	return grants
}

func expectGrants(t *testing.T, what string, granted []string, rules []access.Rule) {
	t.Helper()
	needed := sets.New[string]()
	for _, rule := range rules {
		for _, r := range rule.Requests("own") {
			needed.Insert(grant(rule.Local, r.Verb, r.Group, strings.TrimSuffix(r.Resource+"/"+r.Subresource, "/"), r.Name))
		}
	}
	got := sets.New(granted...)
	if !got.Equal(needed) {
		t.Errorf("%s lacks %q, and has no need of %q", what, sets.List(needed.Difference(got)), sets.List(got.Difference(needed)))
	}
}

// renderGrants returns what the chart grants to the plugin and to the controller, and the plugin's Corefile.
func renderGrants(t *testing.T, values string) (plugin, controller []string, corefileText string) {
	t.Helper()
	text := bed.Run(t, bed.Helm(t, "template", "clusterset", bed.Repo("deploy", "chart"), "--set", values))
	for document := range strings.SplitSeq(text, "\n---\n") {
		var part manifestPart
		bed.Must(t, yaml.Unmarshal([]byte(document), &part))
		corefileText += part.Data.Corefile
		switch {
		// This role is for tenants, and not for one of our accounts.
		case part.Metadata.Labels["rbac.authorization.k8s.io/aggregate-to-admin"] != "":
		case part.Metadata.Labels["app.kubernetes.io/name"] == "clusterset-controller":
			controller = append(controller, part.grants()...)
		default:
			plugin = append(plugin, part.grants()...)
		}
	}
	return plugin, controller, corefileText
}

func TestTheChartGrantsWhatIsNeededAndNoMore(t *testing.T) {
	t.Parallel()
	const pool, hub = "allocate.cidrs={243.0.0.0/16},", "clusterID=east,hub.secretName=hub,"
	renewal := []access.Rule{access.Renewal("hub"), access.OwnCredential(true)}
	reading := []access.Rule{access.OwnCredential(false), access.ClusterState}
	for values, besides := range map[string]struct{ plugin, controller []access.Rule }{
		"ttl=5": {},
		"locality=true,namespaceLabels=a=b,submarinerGateways=true,prefer=local": {},
		"allocate.mode=service":                                                {},
		pool + "allocate.mode=pool":                                            {},
		pool + "allocate.mode=pool,allocate.route=true":                        {},
		pool + hub + "allocate.mode=hub":                                       {plugin: renewal},
		"controller.enabled=true":                                              {controller: slices.Concat(access.Controller(), access.OwnHub())},
		pool + hub + "allocate.mode=hub,controller.enabled=true":               {reading, slices.Concat(access.Controller(), renewal)},
		"hub.server=https://hub,hub.tokenAudience=hub,controller.enabled=true": {controller: append(access.Controller(), access.OwnCredential(true))},
	} {
		plugin, controller, text := renderGrants(t, values)
		file, err := corefile.Parse("Corefile", text)
		bed.Must(t, err)
		settings, err := file.Settings()
		bed.Must(t, err)
		if besides.controller != nil {
			besides.plugin = append(slices.Clip(besides.plugin), access.StateWatch)
		}
		expectGrants(t, "with "+values+", the plugin", plugin, slices.Concat(access.Plugin(settings[0]), besides.plugin))
		expectGrants(t, "with "+values+", the controller", controller, besides.controller)
	}
}

func TestJoinGrantsWhatIsNeededAndNoMore(t *testing.T) {
	t.Parallel()
	member := account.Of(nil, "hub", "east")
	objects, err := member.Objects()
	bed.Must(t, err)
	var granted []string
	for _, object := range objects {
		text, err := object.MarshalJSON()
		bed.Must(t, err)
		var part manifestPart
		bed.Must(t, yaml.Unmarshal(text, &part))
		granted = append(granted, part.grants()...)
	}
	ownToken := access.Rule{Verbs: "create", Resource: "serviceaccounts/token", Name: member.Name, Local: true}
	ownInvitation := access.Rule{Verbs: "delete", Resource: "secrets", Name: member.InvitationName(), Local: true}
	expectGrants(t, "a member that has joined", granted, append(access.Member(), access.Claims, ownToken, ownInvitation))
}
