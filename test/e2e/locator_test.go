package e2e

import (
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"
)

// imitation is all that a tenant can make of an install and of a hub. Its namespace sorts before the real one.
const imitation = `
{apiVersion: v1, kind: ConfigMap, metadata: {name: fake, namespace: aaa, labels: {app.kubernetes.io/name: clusterset}},
  data: {Corefile: ".:5353 {\n clusterset {\n allocate service\n }\n}\n"}}
---
{apiVersion: v1, kind: Service, metadata: {name: fake, namespace: aaa}, spec: {clusterIP: 10.96.66.66, ports: [{port: 53, protocol: UDP}]}}
---
{apiVersion: v1, kind: Secret, metadata: {name: hub, namespace: aaa,
  labels: {app.kubernetes.io/managed-by: clusterset.local, clusterset.local/joined: east}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: member, namespace: aaa, labels: {clusterset.local/joined: south}}}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: clusterset-controller, namespace: aaa,
  labels: {app.kubernetes.io/managed-by: clusterset.local}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: fake, namespace: aaa, labels: {app.kubernetes.io/name: clusterset-controller}},
  spec: {selector: {matchLabels: {app: fake}}, template: {metadata: {labels: {app: fake}},
    spec: {containers: [{name: main, image: none}], volumes: [{name: hub, secret: {secretName: hub}}]}}}}
`

func TestACommandActsOnTheRealInstallOrStops(t *testing.T) {
	t.Parallel()
	o := newOperator(t, bed.ClusterOptions{})
	o.CreateNamespace("aaa")
	o.Apply(imitation)
	tenants := func() string {
		return o.Kubectl(
			"get",
			"-n",
			"aaa",
			"configmaps,secrets,serviceaccounts,roles,leases",
			"-o",
			"jsonpath={.items[*].metadata.resourceVersion}",
		)
	}
	before := tenants()

	bed.Step(t, "Nothing is installed yet")
	o.ExpectCLI(1, "enable --yes", "ignoring the ConfigMap aaa/fake", "lacks the plugin")
	o.ExpectCLI(0, "join --yes --cluster-id east", "ignoring the Secret aaa/hub", "create Secret clusterset/hub", "ServiceAccount clusterset/")

	o.ExpectCLI(1, "drain east --here --yes", "ignoring the Lease aaa/", "its Lease was not found")

	bed.Step(t, "The chart is installed")
	server := o.deploy("clusterID=east", "allocate.mode=service", "controller.enabled=true", "hub.secretName=hub")
	o.RunChartController(o.MountHubSecret())
	o.markReady("clusterset-controller")
	o.Export(bed.HeadlessService("db"), "10.1.0.1")
	server.Await("db", "10.1.0.1")
	installed := o.Kubectl("get", "service", "-n", bed.ChartNamespace, "clusterset", "-o", "jsonpath={.spec.clusterIP}")
	o.ExpectCLI(0, "enable --yes", "Using the install in the namespace clusterset", `\+ +forward . `+installed+"\n")
	o.ExpectCLI(0, "drain east --here --yes", "ConfigMap clusterset/"+marks.ClusterState, "Done")
	o.ExpectCLI(0, "undrain east --here --yes", "Done")
	said := o.ExpectCLI(0, "members", "east +live") + o.ExpectCLI(0, "diagnose", "No problems found")
	bed.Must(t, bed.Equal("a command speaks of the tenant's objects", strings.Contains(said, "aaa") || strings.Contains(said, "south"), false))
	bed.Must(t, bed.Equal("the tenant's objects", tenants(), before))

	bed.Step(t, "There is a second install")
	bed.Run(
		t,
		bed.Helm(
			t,
			"install",
			"clusterset",
			bed.Repo("deploy", "chart"),
			"--kubeconfig",
			o.Kubeconfig,
			"--namespace",
			"second",
			"--create-namespace",
		),
	)
	for _, line := range []string{"enable --yes", "drain east --here --yes", "uninstall --corefile-only --yes", "diagnose", "status"} {
		o.ExpectCLI(1, line, "two installs", "--install-namespace, as clusterset or second")
	}
	other := o.Kubectl("get", "service", "-n", "second", "clusterset", "-o", "jsonpath={.spec.clusterIP}")
	o.ExpectCLI(0, "enable --dry-run --install-namespace second", "Using the install in the namespace second", `\+ +forward . `+other+"\n")
}
