package e2e

import (
	"fmt"
	"io"
	"math"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"

	corev1 "k8s.io/api/core/v1"
)

func TestNoZoneTakesTheClustersOwnNames(t *testing.T) {
	t.Parallel()
	for _, zone := range []string{"cluster.local", "Svc.Cluster.Local.", "local", "dns://cluster.local:53"} {
		output, err := bed.Helm(t, "template", bed.Repo("deploy", "chart"), "--set", "zones={clusterset.local,"+zone+"}").CombinedOutput()
		bed.Must(t, bed.Equal("the chart refuses "+zone, err != nil && strings.Contains(string(output), "the cluster's own domain"), true))
	}
	o := newOperator(t, bed.ClusterOptions{})
	o.InstallChart()
	o.markReady("clusterset")
	o.ExpectCLI(0, "enable --yes")
	healthy := o.corefile()
	said := o.ExpectCLI(1, "explain web.shop.svc.cluster.local", "ask for web.shop.svc.clusterset.local")
	said += o.ExpectCLI(1, "explain www.example.com.", "write SERVICE.NAMESPACE.svc.clusterset.local")
	bed.Must(t, bed.Equal("it advises adding the zone", strings.Contains(said, "add its zone"), false))

	bed.Step(t, "An install that has such a zone already")
	o.InstallChart("zones={clusterset.local,cluster.local}", "clusterDomain=wrong.example")
	o.ExpectCLI(1, "enable --yes", "the zone cluster.local. would take names from the cluster's own domain")
	bed.Must(t, bed.Equal("the Corefile", o.corefile(), healthy))
	said = o.ExpectCLI(1, "diagnose", "PROBLEM .* zone cluster.local. takes names from the cluster's own domain")
	bed.Must(t, bed.Equal("problems", strings.Count(said, "PROBLEM"), 1))

	bed.Step(t, "The zone is gone from the chart, and still forwarded")
	o.InstallChart()
	o.setCorefile("kube-system", "coredns", strings.Replace(healthy, "clusterset.local:53", "clusterset.local:53 svc.cluster.local:53", 1))
	o.ExpectCLI(1, "diagnose", "forwards svc.cluster.local. to the plugin")
	o.ExpectCLI(0, "enable --yes")
	bed.Must(t, bed.Equal("the Corefile", o.corefile(), healthy))
}

// answerAfter runs a command up to its question, then calls meanwhile, and answers yes.
func answerAfter(t *testing.T, command *exec.Cmd, meanwhile func()) (code int, output string) {
	t.Helper()
	answer, err := command.StdinPipe()
	bed.Must(t, err)
	process := bed.Start(t, command)
	process.AwaitOutput("[y/N]")
	meanwhile()
	_, err = io.WriteString(answer, "y\n")
	bed.Must(t, err)
	return process.Wait(), process.Output()
}

// The hub is of Kubernetes 1.32, which has no IPAddress.
func TestTheCommandsOfMembershipDoNoMoreThanTheyAreAsked(t *testing.T) {
	t.Parallel()
	center := joinAndInstall(newOperator(t, bed.ClusterOptions{Flags: []string{"--emulated-version=1.32"}}), "--cluster-id center")
	o := newOperator(t, bed.ClusterOptions{})
	o.Apply(clusterProperty)
	o.Kubectl("wait", "--for=condition=Established", "crd/clusterproperties.about.k8s.io")
	o.AddContext("center", center.Cluster)
	center.CreateNamespace("argocd")
	o.Kubectl("config", "set-context", "center", "--namespace", "argocd")

	bed.Step(t, "A context's namespace does not start a second clusterset")
	o.ExpectCLI(
		1,
		"join --yes --cluster-id 7 --hub-context center",
		"members in the namespace clusterset, and none in argocd",
		"--hub-namespace",
	)
	bed.Must(t, bed.Equal("made in argocd", center.Kubectl("get", "serviceaccounts,roles", "-n", "argocd", "-o", "name"), ""))

	bed.Step(t, "The Secret is deleted before the answer, whether or not the plan has it")
	const join = "join --cluster-id 7 --hub-context center --hub-namespace clusterset --ledger=false"
	deleteSecret := func() { o.Kubectl("delete", "secret", "-n", bed.ChartNamespace, bed.HubSecret) }
	for _, flag := range []string{" --token-duration 1h", " --ledger=true"} {
		o.ExpectCLI(0, join+" --yes")
		code, output := answerAfter(t, o.CLICommand(strings.Fields(join+flag)...), deleteSecret)
		if code != 1 || strings.Contains(output, "Done.") {
			t.Errorf("%s: exit code %d:\n%s", flag, code, output)
		}
	}

	bed.Step(t, "Helm takes the command that join prints, and the plugin needs no ID of its own")
	printed := regexp.MustCompile(`helm install clusterset deploy/chart (.*)`).FindStringSubmatch(o.ExpectCLI(0, join+" --yes"))
	rendered := bed.Run(t, bed.Helm(t, append([]string{"template", bed.Repo("deploy", "chart")}, strings.Fields(printed[1])...)...))
	bed.Must(t, bed.Equal("the Corefile has the ID", strings.Contains(rendered, "cluster_id 7\n"), true))
	bed.Must(t, bed.Equal("it has the image", strings.Contains(rendered, `image: "registry.example.com/clusterset:`), true))
	properties := func() string { return o.Kubectl("get", "clusterproperties", "-o", "jsonpath={.items[*].spec.value}") }
	bed.Must(t, bed.Equal("the properties", strings.HasPrefix(properties(), "7 clusterset."), true))
	server := o.deploy("allocate.mode=service", "controller.enabled=true", "hub.secretName=hub")
	controller := o.RunChartController(o.MountHubSecret())
	for i := range 12 {
		center.Export(bed.HeadlessService(fmt.Sprint("svc-", i)), "10.1.0.1")
		o.Export(bed.HeadlessService(fmt.Sprint("svc-", i)), "10.2.0.1")
	}
	server.Await("svc-0", bothPods)
	o.PatchImport("svc-0", `{"metadata":{"annotations":{"clusterset.local/prefer":"local"}}}`)
	server.Await("svc-0", "10.2.0.1")
	o.ExpectCLI(0, "explain svc-0", "center is live, and left out as the import prefers other clusters", "answers the same")
	o.Export(localOnly(bed.Service("agent")), "10.2.0.2")
	o.PutSlices(bed.OwnSlice("agent", 0, bed.Placed("10.2.0.2", "node", "a")))
	bed.Eventually(t, func() error {
		nodes := o.Kubectl("get", "endpointslices", "-l", marks.Copied, "-o", "jsonpath={.items[*].endpoints[*].nodeName}")
		return bed.Equal("the node of the copy", nodes, "node")
	})

	bed.Step(t, "Flags that would be ignored")
	for _, line := range []string{"drain 7", "undrain 7", "forget center", "leave", "prune", "uninstall", "enable"} {
		o.ExpectCLI(1, line+" --yes -n default", "cannot be limited to \"default\"")
	}
	o.ExpectCLI(0, "drain 7 --dry-run -n clusterset")
	o.Grant("reader", "get, list", "secrets", "configmaps", "deployments.apps")
	o.ExpectCLI(1, "drain 7 --yes --as user", "forbidden")
	bed.Must(t, bed.Equal("drain marks", center.Kubectl("get", "leases", "-A", "-l", marks.Drain, "-o", "name"), ""))

	bed.Step(t, "No member's word pins a drain")
	liar := hub.MemberLease{
		ID:     "liar",
		Status: hub.Status{Drains: map[hub.DrainScope]hub.Drain{"7": {Drained: true, Stamp: math.MaxInt64 - 1}}},
	}
	bed.Must(t, liar.Store(t.Context(), center.In(bed.ChartNamespace)))
	o.ExpectCLI(0, "drain 7 --yes")
	center.dns.Await("svc-1", "10.1.0.1")
	o.ExpectCLI(1, "undrain 7 --yes --timeout 2s", "still waits for .*liar")
	center.dns.Await("svc-1", bothPods)
	center.Kubectl("delete", "lease", "-n", bed.ChartNamespace, hub.MemberName("liar"))

	bed.Step(t, "It uninstalls with its own token, and leaves beside its controller")
	o.ExpectCLI(0, "uninstall --dry-run --kubeconfig "+o.KubeconfigFor(bed.Login{}), "delete the hub's export")
	server.Await("svc-11", bothPods)
	o.ExpectCLI(0, "leave --yes", "Done.")
	server.Await("svc-11", "10.2.0.1")
	bed.Must(t, bed.Equal("the properties that an install goes by", properties(), "7"))
	controller.Stop()
}

func localOnly(service *corev1.Service) *corev1.Service {
	service.Spec.InternalTrafficPolicy = new(corev1.ServiceInternalTrafficPolicyLocal)
	return service
}

func TestOnlyThePoolsLastUserEndsIt(t *testing.T) {
	t.Parallel()
	center, other := newOperator(t, bed.ClusterOptions{}), newOperator(t, bed.ClusterOptions{})
	other.AddContext("center", center.Cluster)
	center.ExpectCLI(0, "join --yes --cluster-id east")
	center.Serve("allocate 243.0.0.0/29", "hub "+center.MountHubSecret(), "cluster_id east")
	center.CreateImports(bed.Import("gone"))
	addr := center.AwaitIPs("gone", 1)
	center.DeleteImport("gone")
	center.AwaitClaim(addr, "default/gone resting")
	expectUntouched := func(output string) {
		t.Helper()
		bed.Must(t, bed.Equal("the pool or a claim is deleted", regexp.MustCompile("IPAddress|"+marks.HubPool).MatchString(output), false))
		bed.Must(t, bed.Equal("the claim", center.Claims()[addr], "default/gone resting"))
	}

	bed.Step(t, "A member that has never used the pool")
	const join = "join --yes --cluster-id west --hub-context center"
	other.ExpectCLI(0, join)
	expectUntouched(other.ExpectCLI(0, "uninstall --yes"))
	expectUntouched(other.ExpectCLI(0, "leave --yes"))

	bed.Step(t, "One that has, and has changed its mode")
	other.ExpectCLI(0, join)
	server := other.Serve("allocate 243.0.0.0/29", "hub "+other.MountHubSecret(), "cluster_id west")
	other.CreateImports(bed.Import("web"))
	held := other.AwaitIPs("web", 1)
	server.Stop()
	other.InstallChart("clusterID=west")
	expectUntouched(other.ExpectCLI(0, "prune --yes", "drop the hub's hold of west"))
	center.AwaitClaim(held, "default/web resting")
}
