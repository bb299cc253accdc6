package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// joined is a cluster that was set up as docs/install.md says.
type joined struct {
	operator
	dns        *bed.CoreDNS
	controller *bed.Controller
}

// joinAndInstall runs `join`, then `helm install` with the values that it prints, and then `enable`.
func joinAndInstall(o operator, flags string) joined {
	o.t.Helper()
	var values []string
	for _, match := range regexp.MustCompile(`--set (\S+)`).FindAllStringSubmatch(o.ExpectCLI(0, "join --yes "+flags), -1) {
		values = append(values, match[1])
	}
	j := joined{operator: o, dns: o.deploy(values...), controller: o.RunChartController(o.MountHubSecret())}
	o.markReady("clusterset-controller")
	o.ExpectCLI(0, "enable --yes")
	return j
}

// tracesOf lists the objects of a cluster that have a member's ID in their names.
func tracesOf(cluster *bed.Cluster, id string) string {
	const kinds = "serviceaccounts,configmaps,leases,endpointslices,roles,rolebindings,clusterroles,clusterrolebindings," +
		"validatingadmissionpolicies,validatingadmissionpolicybindings"
	return strings.Join(regexp.MustCompile(`.*[-.]`+id+`\b.*`).FindAllString(cluster.Kubectl("get", kinds, "-A", "-o", "name"), -1), " ")
}

func TestFromTwoEmptyClustersToAClustersetAndBack(t *testing.T) {
	t.Parallel()
	first, second := newOperator(t, bed.ClusterOptions{NoCRD: true}), newOperator(t, bed.ClusterOptions{NoCRD: true})

	bed.Step(t, "Wrong flags and a dry run change nothing")
	first.ExpectCLI(1, "join --yes", "pass --cluster-id")
	first.ExpectCLI(1, "join --yes --cluster-id a_b", "is not one or two lower-case DNS labels")
	first.ExpectCLI(1, "join --yes --cluster-id east --token-duration 8760h", "choose from 10m0s to 168h")
	first.ExpectCLI(
		0,
		"join --cluster-id east --dry-run",
		"create the hub's ServiceAccount",
		"create CustomResourceDefinition",
		"--hub-server",
	)
	bed.Must(t, bed.Equal("after a dry run", tracesOf(first.Cluster, "east"), ""))

	bed.Step(t, "Both join, and resolve each other's exports")
	east := joinAndInstall(first, "--cluster-id east")
	second.AddContext("east", east.Cluster)
	west := joinAndInstall(second, "--cluster-id west --hub-context east")
	east.Export(bed.HeadlessService("db"), "10.1.0.1")
	west.Export(bed.HeadlessService("db"), "10.2.0.1")
	east.Export(bed.Service("web"), "10.1.0.2")
	west.Export(bed.HeadlessService("near"), "10.2.0.2")
	for _, m := range []joined{east, west} {
		m.dns.Await("db", bothPods)
		m.dns.Await("near", "10.2.0.2")
		m.Kubectl("wait", "--for=create", "serviceimport/web")
		m.dns.Await("web", m.AwaitIPs("web", 1))
		m.ExpectCLI(0, "join", "Nothing to change")
		m.AwaitReportedFault("")
		m.ExpectCLI(0, "diagnose", "this cluster makes no probes", "No problems found")
		m.ExpectCLI(0, "members", `east +live .* in (6d23h|7d)`, "west +live")
	}
	west.ExpectCLI(1, "join --cluster-id north", "this cluster is west already")
	bed.Must(
		t,
		bed.Equal("invitations that are not spent", east.Kubectl("get", "secrets", "-A", "-l", marks.Joined+"=west", "-o", "name"), ""),
	)

	bed.Step(t, "Without a context for the hub, commands read it as the member")
	alone := " --kubeconfig " + west.KubeconfigFor(bed.Login{})
	west.ExpectCLI(0, "explain db"+alone, "Hub: exported by east .*, west")
	west.ExpectCLI(1, "drain east --yes"+alone, "takes an operator's access to the hub")

	bed.Step(t, "A second cluster with the ID")
	twin := bed.StartCluster(t, bed.ClusterOptions{})
	twin.AddContext("east", east.Cluster)
	twin.ExpectCLI(1, "join --yes --cluster-id west --hub-context east", "another cluster is the hub's member west")
	stopWatching := east.dns.Watch(bed.Domain("near"), "10.2.0.2")
	twin.Export(bed.HeadlessService("near"), "10.9.0.1")
	westsConfig, err := west.OwnCredential().Kubeconfig()
	bed.Must(t, err)
	impostor := twin.StartController("--cluster-id", "west", "--hub-kubeconfig", saveAs(t, "kubeconfig", string(westsConfig)))
	twin.AwaitCondition("near", "Ready False Failed: The hub refuses it, as another cluster has this cluster's ID")
	impostor.AwaitMetric(1, "hub_fault", `cause="id_taken"`)
	twin.ExpectCLI(1, "leave --yes --hub-context east", "another cluster is the hub's member west")
	east.Kubectl("delete", "lease", "-n", bed.ChartNamespace, hub.MemberName("west"))
	east.Kubectl("wait", "--for=create", "lease/"+hub.MemberName("west"), "-n", bed.ChartNamespace)
	twin.AwaitReportedFault(credential.IDTaken)
	twin.ExpectCLI(1, "diagnose", "the controller says that another cluster has this cluster's ID")
	west.controller.AwaitMetric(0, "hub_fault")
	impostor.Stop()
	twin.ExpectCLI(0, "uninstall --yes --cluster-id west --hub-context east", "leaving the hub alone")
	west.ExpectCLI(1, "leave --yes --cluster-id east", "this cluster is west")
	stopWatching()
	bed.Must(t, bed.Equal("the first was disturbed", strings.Contains(west.controller.Output(), "on the hub"), false))

	bed.Step(t, "One leaves while its controller runs")
	west.ExpectCLI(0, "drain west --yes")
	west.dns.Watch(bed.Domain("near"), "10.2.0.2")
	west.Apply(oddImport)
	west.ExpectCLI(0, "leave --yes", "mounts the Secret", "ServiceImport kube-public/odd: ignoring spec.ports")
	east.dns.Await("near", "NXDOMAIN")
	west.dns.Await("web", "NXDOMAIN")
	west.dns.Await("db", "10.2.0.1")
	time.Sleep(time.Second)
	bed.Must(t, bed.Equal("left on the hub", tracesOf(east.Cluster, "west"), ""))
	bed.Must(
		t,
		bed.Equal("left in the member", tracesOf(west.Cluster, "east")+west.Kubectl("get", "secrets", "-A", "-l", marks.Ours, "-o", "name"), ""),
	)
	for _, m := range []joined{east, west} {
		m.controller.AwaitMetric(1, "members")
		m.controller.AwaitMetric(1, "members", `state="live"`)
	}

	bed.Step(t, "Another cluster joins under that ID, dies, and is forgotten")
	twin.ExpectCLI(0, "join --yes --cluster-id west --hub-context east --ledger=false --token-duration 1h")
	twin.ExpectCLI(0, "join", "Nothing to change")
	bed.Must(t, bed.Equal("it has a cluster role", strings.Contains(tracesOf(east.Cluster, "west"), "clusterrole"), false))
	twin.ExpectCLI(1, "join --yes --hub-server https://"+twin.Address(), "the new credential does not work")
	heir := twin.StartController("--cluster-id", "west", "--hub-kubeconfig", twin.MountHubSecret())
	east.dns.Await("near", "10.9.0.1")
	heir.Kill()
	twin.Server.Kill()
	twin.ExpectCLI(0, "forget west --yes --hub-context east", "going by the hub alone")
	east.dns.Await("near", "NXDOMAIN")
	bed.Must(t, bed.Equal("left on the hub", tracesOf(east.Cluster, "west"), ""))
}

// The hub goes on trusting a deleted account's token for 10 s from its first use.
func TestAForgottenMembersTokenDoesNotGainItsSuccessorsAccess(t *testing.T) {
	t.Parallel()
	center := bed.StartCluster(t, bed.ClusterOptions{})
	joinAndUseToken := func() *kube.Client {
		center.ExpectCLI(0, "join --yes --cluster-id west")
		client, err := center.OwnCredential().Dial()
		bed.Must(t, err)
		bed.Eventually(t, func() error { return credential.Probe(t.Context(), client) })
		return client
	}
	forgotten := joinAndUseToken()
	center.ExpectCLI(0, "forget west --yes")
	joinAndUseToken()
	bed.Must(t, bed.Equal("the old token is refused", kube.Denied(credential.Probe(t.Context(), forgotten)), true))
}

// lastWithHubShape is the release 0.2.0, whose chart could still make a hub.
const lastWithHubShape = "71b59c6"

// The cluster is both the hub and the member east, with the two releases in one namespace.
func TestAHubFromTheFormerChartKeepsItsMembers(t *testing.T) {
	t.Parallel()
	east, ctx := bed.StartCluster(t, bed.ClusterOptions{}), t.Context()
	helm := func(args ...string) *exec.Cmd {
		return bed.Helm(t, append(args, "--kubeconfig", east.Kubeconfig, "-n", bed.ChartNamespace)...)
	}
	tokenOf := func(id string) (string, *kube.Client) {
		kubeconfig := east.AccountKubeconfig(bed.ChartNamespace, "clusterset-hub-"+id)
		client, err := kube.Connect(kube.Target{Kubeconfig: kubeconfig})
		bed.Must(t, err)
		return kubeconfig, client
	}

	bed.Step(t, "The former chart makes the hub, and each member gets a token by hand")
	bed.Run(t, helm("install", "clusterset-hub", filepath.Join(bed.Checkout(t, lastWithHubShape), "deploy", "chart"),
		"--create-namespace", "--set", "shape=hub,controller.enabled=true,members={east,west,south}"))
	eastsConfig, _ := tokenOf("east")
	_, west := tokenOf("west")
	_, south := tokenOf("south")
	east.Kubectl("create", "secret", "generic", "hub", "-n", bed.ChartNamespace, "--from-file", "kubeconfig="+eastsConfig)
	east.InstallChart("clusterID=east", "allocate.mode=hub", "allocate.cidrs={243.0.0.0/24}", "hub.secretName=hub")
	east.ExpectCLI(1, "diagnose", "nothing renews the token in the Secret clusterset/hub")

	bed.Step(t, "A member is forgotten while the release's bindings still grant its access")
	bed.Must(t, credential.Probe(ctx, south))
	east.ExpectCLI(
		0,
		"forget south --yes",
		"take south out of its members",
		"update the hub's RoleBinding",
		"update the hub's ClusterRoleBinding",
	)
	bed.Must(t, bed.Equal("its token is refused", kube.Denied(credential.Probe(ctx, south)), true))
	bed.Must(t, credential.Probe(ctx, west))

	bed.Step(t, "The upgrade fails, and the commands in its error keep the accounts")
	refusal, err := helm(
		"upgrade",
		"clusterset-hub",
		bed.Repo("deploy", "chart"),
		"--reset-then-reuse-values",
		"--set",
		"members={east,west}",
	).
		CombinedOutput()
	expectError(t, fmt.Errorf("%w: %s", err, refusal), "shape=hub has been removed")
	commands := regexp.MustCompile(`(?m)^ +kubectl .*`).FindAllString(string(refusal), -1)
	bed.Must(t, bed.Equal("commands in the error", len(commands), 4))
	for _, command := range commands {
		shell := exec.Command("/bin/sh", "-c", command)
		cli := east.CLICommand()
		shell.Env = slices.Concat(
			cli.Env,
			[]string{"HOME=" + t.TempDir(), "PATH=" + filepath.Dir(cli.Path) + ":" + filepath.Dir(bed.Build(t, "plugin/kubectl-clusterset", true))},
		)
		bed.Run(t, shell)
		bed.Must(t, credential.Probe(ctx, west))
	}
	bed.Must(t, bed.Equal("Helm's releases", bed.Run(t, helm("list", "--short")), "clusterset\n"))
	left := east.Kubectl(
		"get",
		"roles,rolebindings,clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings",
		"-A",
		"-l",
		"app.kubernetes.io/instance=clusterset-hub",
		"-o",
		"name",
	)
	bed.Must(t, bed.Equal("left of the release, besides its accounts", left, ""))
	bed.Must(t, putSlice(t, west, "west"))

	bed.Step(t, "`join` keeps the account, and the plugin alone renews the token")
	east.ExpectCLI(0, "join --yes", "update the hub's ServiceAccount clusterset/clusterset-hub-east", "update Secret clusterset/hub")
	east.ExpectCLI(0, "join", "Nothing to change")
	aged := ageOwnToken(t, east, east)
	east.CreateImports(bed.Import("web"))
	server := runRelease(t, east, east.MountHubSecret())
	server.Await("web", east.AwaitIPs("web", 1))
	awaitRenewal(t, east.OwnCredential, aged)

	bed.Step(t, "Each member is confined")
	client, err := east.OwnCredential().Dial()
	bed.Must(t, err)
	expectEastConfined(t, client)
	expectError(t, putSlice(t, west, "east"), "only its own exports")

	bed.Step(t, "A member cannot leave while its DNS needs the hub")
	east.ExpectCLI(1, "leave --yes", "has the hub option")
	server.Stop()
	bed.Run(t, helm("uninstall", "clusterset"))
	east.ExpectCLI(0, "leave --yes")
	bed.Must(t, bed.Equal("left", tracesOf(east, "east")+east.IPs("web"), ""))
	bed.Must(t, bed.Equal("the old token is refused", kube.Denied(credential.Probe(ctx, client)), true))
	bed.Must(t, credential.Probe(ctx, west))
}

// expectEastConfined tries what the member east may not do on a hub whose other member is west.
func expectEastConfined(t *testing.T, client *kube.Client) {
	t.Helper()
	ctx := t.Context()
	bed.Must(t, hub.MemberLease{ID: "east"}.Store(ctx, client))
	expectError(t, hub.MemberLease{ID: "west"}.Store(ctx, client), "only its own Lease")
	expectError(t, hub.DrainMark{Scope: "west"}.Store(ctx, client), "no drain mark")
	expectError(t, hub.DrainMark{Scope: "east"}.Store(ctx, client), "no drain mark")
	expectError(t, hub.Quarantine{Member: "west"}.Store(ctx, client), "only its own exports")
	bed.Must(t, putSlice(t, client, "east"))
	expectError(t, putSlice(t, client, "west"), "only its own exports")
	expectError(t, putSlice(t, client, "x.east"), "only its own exports")
	_, err := credential.Mint(ctx, client, model.Key{Namespace: bed.ChartNamespace, Name: "clusterset-hub-west"}, time.Hour, nil)
	expectError(t, err, "forbidden")
	_, err = credential.Mint(ctx, client, model.Key{Namespace: bed.ChartNamespace, Name: "clusterset-hub-east"}, 8760*time.Hour, nil)
	expectError(t, err, "a week at most")
	expectError(t, client.CoreV1().Secrets(bed.ChartNamespace).Delete(ctx, "clusterset-invitation.west", metav1.DeleteOptions{}), "forbidden")
	forged, err := hub.NewSlice("west", bed.Key("web"), "part", &exported.Slice{}).Restrict().ConfigMap(1)
	bed.Must(t, err)
	_, err = hub.ConfigMaps(client).Create(ctx, forged, metav1.CreateOptions{})
	expectError(t, err, "only its own exports")
	for _, collection := range []kube.Collection{
		client.Core("configmaps", "").In("kube-system"), client.Core("configmaps", ""), client.Core("secrets", "").In(bed.ChartNamespace),
		client.Leases("").In("kube-system"), client.Core("services", ""), client.Namespaces(),
	} {
		_, err = kube.List[*corev1.ConfigMap](ctx, collection)
		expectError(t, err, "forbidden")
	}
}

func putSlice(t *testing.T, client *kube.Client, member string) error {
	t.Helper()
	object, err := hub.NewSlice(member, bed.Key("web"), "part", &exported.Slice{}).ConfigMap(1)
	bed.Must(t, err)
	_, err = client.CoreV1().ConfigMaps(client.Namespace).Create(t.Context(), object, metav1.CreateOptions{})
	return err
}
