package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/cli/membership"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func saveAs(t *testing.T, name, text string) string {
	t.Helper()
	return bed.WriteFile(t, filepath.Join(t.TempDir(), name), text)
}

// awaitRefused waits until the hub no longer takes a credential, which it remembers for 10 s.
func awaitRefused(t *testing.T, spent credential.Credential) {
	t.Helper()
	client, err := spent.Dial()
	bed.Must(t, err)
	bed.Eventually(t, func() error {
		return bed.Equal("refused", apierrors.IsUnauthorized(credential.Probe(t.Context(), client)), true)
	})
}

func TestAMemberComesFromGitAndIsRebuiltFromIt(t *testing.T) {
	t.Parallel()
	center := bed.StartCluster(t, bed.ClusterOptions{NoCRD: true, Flags: []string{"--service-account-max-token-expiration=2h"}})
	west := bed.StartCluster(t, bed.ClusterOptions{NoCRD: true})
	fromGit := []string{"--set", "crds.install=true,clusterID=west,hub.secretName=hub,controller.enabled=true,controller.memberTimeout=4s",
		"--set", "allocate.mode=hub,allocate.cidrs={243.0.0.0/24}"}

	bed.Step(t, "The hub's side")
	objects, _ := center.Document("invite west --dry-run -o yaml")
	bed.Must(t, bed.Equal("after a dry run", tracesOf(center, "west"), ""))
	center.Apply(objects)
	expectNoDrift(t, center, objects)
	first, remarks := center.Document("invite west --yes")
	bed.Must(t, bed.Equal("the documents", fmt.Sprint(len(documentsOf(t, first)), documentsOf(t, first)[0].GetKind()), "1Secret"))
	bed.Must(t, bed.Equal("the cap is named:\n"+remarks, strings.Contains(remarks, "the hub gives tokens of 120m, not 7d"), true))
	bed.Must(t, bed.Equal("it has changed Git's objects", strings.Contains(remarks, "update"), false))

	bed.Step(t, "The member's side")
	expectNoDrift(t, west, applyChart(t, west, fromGit...))
	west.Apply(first)
	invitation := west.HubCredential()
	west.ExpectCLI(1, "diagnose", "the invitation in the Secret clusterset/hub has not been traded")
	server := runRelease(t, west, west.MountHubSecret())
	controller := west.RunChartController(west.MountHubSecret())
	controller.AwaitOutput("cut short: the hub gives tokens of 120m")
	west.Export(bed.Service("web"), "10.2.0.1")
	west.Kubectl("wait", "--for=create", "serviceimport/web")
	server.Await("web", west.AwaitIPs("web", 1))
	awaitRefused(t, invitation)
	bed.Must(t, bed.Equal("Git's Secret is untouched", west.HubCredential().Token, invitation.Token))
	west.ExpectCLI(0, "members", "west +live .* in 1[12].m")
	west.ExpectCLI(1, "diagnose", "the hub gives tokens of 120m")
	ownAccount := west.AccountKubeconfig(bed.ChartNamespace, "clusterset-controller")
	expectRefusal(t, ownAccount, "forbidden", "create", "secret", "generic", "other", "-n", bed.ChartNamespace)

	bed.Step(t, "A later invitation is traded, and the first changes nothing, even across a restart")
	second, _ := center.Document("invite west --yes")
	west.Apply(second)
	west.MountHubSecret()
	bed.Eventually(t, func() error {
		return bed.Equal("the token's source", west.OwnCredential().From, west.HubCredential().Digest())
	})
	traded := west.OwnCredential()
	west.Apply(first)
	west.MountHubSecret()
	controller.Stop()
	controller = west.RunChartController(west.MountHubSecret())
	controller.AwaitOutput("Keeping the token")
	west.Export(bed.Service("later"), "10.2.0.2")
	west.AwaitCondition("later", "Ready True")
	west.Kubectl("wait", "--for=create", "serviceimport/later")
	server.Await("later", west.AwaitIPs("later", 1))
	bed.Must(t, bed.Equal("the token is kept", west.OwnCredential().Token == traded.Token, true))
	for _, output := range []string{controller.Output(), server.Output()} {
		bed.Must(t, bed.Equal("a complaint in:\n"+output, strings.Contains(output, "[WARNING]"), false))
	}

	bed.Step(t, "It is rebuilt")
	center.ExpectCLI(1, "invite west --replace --yes", "the cluster that has the ID west is live")
	for _, process := range []*bed.Process{controller.Process, server.Process, west.Server} {
		process.Kill()
	}
	rebuilt := bed.StartCluster(t, bed.ClusterOptions{NoCRD: true})
	applyChart(t, rebuilt, fromGit...)
	rebuilt.Apply(first)
	tokenSecret := saveAs(t, "secret.yaml", `{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
		metadata: {name: `+marks.OwnCredential+`, annotations: {kubernetes.io/service-account.name: clusterset}}}`)
	expectRefusal(t, rebuilt.AccountKubeconfig(bed.ChartNamespace, "clusterset-controller"), "only plain Secrets",
		"apply", "--server-side", "--validate=false", "-n", bed.ChartNamespace, "-f", tokenSecret)
	rebuilt.ExpectCLI(1, "join --yes --invitation "+saveAs(t, "first.yaml", first), "has been traded, replaced or revoked")
	third, _ := center.Document("invite west --yes")
	rebuilt.ExpectCLI(1, "join --yes --invitation "+saveAs(t, "third.yaml", third), "another cluster is the hub's member west", "--replace")
	rebuilt.Apply(third)
	rebuilt.RunChartController(rebuilt.MountHubSecret())
	rebuilt.Export(bed.HeadlessService("new"), "10.3.0.1")
	rebuilt.AwaitReportedFault(credential.IDTaken)
	rebuilt.ExpectCLI(1, "diagnose", "invite ID --replace")
	accountUID := credential.ClaimsOf(traded.Token).AccountUID
	center.Document("invite west --replace --yes")
	rebuilt.AwaitCondition("new", "Ready True")
	center.Kubectl("wait", "--for=delete", "-n", bed.ChartNamespace, "configmap/"+hub.ExportName("west", bed.Key("web")))
	bed.Must(t, bed.Equal("the account", credential.ClaimsOf(rebuilt.OwnCredential().Token).AccountUID, accountUID))
	expectNoDrift(t, center, objects)
}

func TestTwoTeamsJoinThroughAFrontAndAProxy(t *testing.T) {
	t.Parallel()
	center, west := bed.StartCluster(t, bed.ClusterOptions{}), bed.StartCluster(t, bed.ClusterOptions{NoCRD: true})
	front, frontCA := center.Front()

	bed.Step(t, "Flags that do not fit the front are refused")
	center.ExpectCLI(1, "invite west --yes --hub-server https://"+front, "not kubernetes|wanted to match", "--hub-server-name")
	center.ExpectCLI(1, "invite west --yes --hub-server-name= --hub-server https://"+front, "unknown authority", "--hub-ca")
	center.ExpectCLI(1, "invite west --yes --hub-server-name https://hub:6443", "without a scheme or a port")
	center.ExpectCLI(1, "invite west --yes --hub-ca "+center.Kubeconfig, "give a PEM file")

	bed.Step(t, "A load balancer passes TLS through, at an address that the hub's certificate does not have")
	balancer := fmt.Sprintf(" --hub-server https://127.0.0.9:%d --hub-proxy-url %s", bed.FreePort(t), bed.StartProxy(t, center.Address()))
	center.ExpectCLI(1, "invite south --yes --hub-server-name="+balancer, "not 127.0.0.9", "--hub-server-name")
	named, _ := center.Document("invite south --yes --hub-server-name Kubernetes.Default." + balancer)
	invitation, err := membership.ReadInvitation(strings.NewReader(named))
	bed.Must(t, errors.Join(err, bed.Equal("the name in the invitation", invitation.ServerName, "kubernetes.default")))
	center.ExpectCLI(0, "forget south --yes")

	bed.Step(t, "The member accepts an invitation that goes through a proxy")
	// Nothing listens at this address, so only the proxy leads to the hub.
	way := fmt.Sprintf(" --hub-server https://127.0.0.1:%d --hub-ca %s --hub-proxy-url %s", bed.FreePort(t), frontCA, bed.StartProxy(t, front))
	text, _ := center.Document("invite west --yes" + way)
	file := saveAs(t, "invitation.yaml", text)
	west.ExpectCLI(1, "join --yes --cluster-id east --invitation "+file, `the invitation is for "west"`)
	west.ExpectCLI(1, "join --yes --hub-ca "+frontCA+" --invitation "+file, "cannot go with --invitation")
	west.ExpectCLI(0, "join --yes --invitation "+file, "create CustomResourceDefinition", "ends the invitation", "Done", "hub.secretName=hub")
	traded := west.OwnCredential().Token

	bed.Step(t, "A run that was cut short after the trade is repeated")
	west.Kubectl("delete", "secret", "hub", "-n", bed.ChartNamespace)
	west.ExpectCLI(0, "join --yes --invitation "+file, "create Secret clusterset/hub,", "hub.secretName=hub")
	bed.Must(t, bed.Equal("the traded token is kept", west.OwnCredential().Token == traded, true))

	bed.Step(t, "The hub publishes its own CA, which is not the front's")
	west.InstallChart("clusterID=west", "hub.secretName=hub", "controller.enabled=true")
	center.PublishCA(nil)
	controller := west.RunChartController(west.MountHubSecret())
	controller.AwaitOutput("The hub has published another CA")
	west.Export(bed.Service("web"), "10.2.0.1")
	west.AwaitCondition("web", "Ready True")
	west.ExpectCLI(0, "members", "west +live .* in (6d23h|7d)")

	bed.Step(t, "`join` takes the proxy from the operator's kubeconfig")
	center.Kubectl("config", "set-cluster", "test", "--proxy-url", bed.StartProxy(t, center.Address()))
	center.ExpectCLI(0, "join --yes --cluster-id east", "pods cannot reach a proxy on loopback")
	bed.Must(t, bed.Equal("it has the proxy", center.HubCredential().ProxyURL != "", true))
	center.ExpectCLI(0, "join --yes --hub-proxy-url= --hub-server https://"+front+" --hub-ca "+frontCA, "update Secret", "Done")
	center.ExpectCLI(0, "join", "Nothing to change")

	bed.Step(t, "An invitation that is of no use takes no token away from a member that 0.2.0 has joined")
	keepTokenInPlace(t, center)
	center.InstallChart("clusterID=east", "hub.secretName=hub", "controller.enabled=true")
	eastsController := center.RunChartController(center.MountHubSecret())
	eastsController.AwaitMetric(1, "leader")
	ended, _ := center.Document("invite east --yes")
	center.Document("invite east --yes")
	center.Apply(ended)
	awaitRefused(t, center.HubCredential())
	center.MountHubSecret()
	eastsController.AwaitOutput("Keeping the token")
	center.Kubectl("wait", "--for=create", "-n", bed.ChartNamespace, "secret/"+marks.OwnCredential)
	center.Export(bed.Service("api"), "10.1.0.1")
	center.AwaitCondition("api", "Ready True")

	bed.Step(t, "A spent invitation changes nothing, and the member leaves")
	awaitRefused(t, west.HubCredential())
	west.ExpectCLI(0, "join --invitation "+file, "Nothing to change")
	west.AddContext("center", center)
	west.ExpectCLI(0, "leave --yes --hub-context center", "delete Secret clusterset/"+marks.OwnCredential, "delete Secret clusterset/hub")
	bed.Must(t, bed.Equal("left on the hub", tracesOf(center, "west"), ""))
}

func TestAFederatedMemberNeedsNoSecretAndFollowsTheHubsCA(t *testing.T) {
	t.Parallel()
	const audience, prefix = "the-hub", "west:"
	west := bed.StartCluster(t, bed.ClusterOptions{NoCRD: true, OwnIssuer: true})
	west.Kubectl(
		"create",
		"clusterrolebinding",
		"keys",
		"--clusterrole=system:service-account-issuer-discovery",
		"--group=system:unauthenticated",
	)
	westsCA, err := os.ReadFile(west.CertFile())
	bed.Must(t, err)
	trust := saveAs(t, "authentication.yaml", fmt.Sprintf(`
apiVersion: apiserver.config.k8s.io/v1beta1
kind: AuthenticationConfiguration
jwt:
  - issuer: {url: %q, audiences: [%s], certificateAuthority: %q}
    claimMappings: {username: {claim: sub, prefix: %q}}
`, west.Issuer, audience, westsCA, prefix))
	center := bed.StartCluster(t, bed.ClusterOptions{NoCRD: true, Flags: []string{"--authentication-config", trust}})
	user := func(account string) string {
		return " --user " + prefix + "system:serviceaccount:clusterset:" + account
	}

	bed.Step(t, "The member is invited and installed")
	center.ExpectCLI(1, "invite west --yes --user admin", "is you")
	values, _ := center.Document("invite west --yes" + user("clusterset") + user("clusterset-controller"))
	center.ExpectCLI(1, "invite east --yes"+user("clusterset"), "is the member west")
	expectNoDrift(t, west, applyChart(t, west, "-f", saveAs(t, "values.yaml", values), "--set", "hub.tokenAudience="+audience,
		"--set", "crds.install=true,controller.enabled=true,allocate.mode=hub,allocate.cidrs={243.0.0.0/24}"))
	mounted := west.MountProjected("clusterset-controller", "another")
	controller := west.RunChartController(mounted)
	controller.AwaitMetric(1, "hub_fault", `cause="untrusted"`)
	west.MountProjected("clusterset-controller", audience)
	server := runRelease(t, west, west.MountProjected("clusterset", audience))
	west.Export(bed.Service("web"), "10.2.0.1")
	west.AwaitCondition("web", "Ready True")
	west.Kubectl("wait", "--for=create", "serviceimport/web")
	server.Await("web", west.AwaitIPs("web", 1))
	west.ExpectCLI(0, "members", "west +live")
	for _, cluster := range []*bed.Cluster{west, center} {
		bed.Must(t, bed.Equal("Secrets", cluster.Kubectl("get", "secrets", "-A", "-o", "name"), ""))
	}

	bed.Step(t, "It is confined as any member is")
	client, err := kube.Connect(kube.Target{Kubeconfig: mounted})
	bed.Must(t, err)
	expectError(t, putSlice(t, client, "east"), "only its own exports")
	expectError(t, hub.DrainMark{Scope: "west"}.Store(t.Context(), client), "no drain mark")
	_, err = credential.Mint(t.Context(), client, model.Key{Namespace: bed.ChartNamespace, Name: "clusterset-member-west"}, time.Hour, nil)
	expectError(t, err, "forbidden")
	rootCA := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "kube-root-ca.crt", Labels: marks.Labels()}}
	_, err = hub.ConfigMaps(client).Create(t.Context(), rootCA, metav1.CreateOptions{})
	expectError(t, err, "only its own exports")

	replayed, err := kube.Connect(kube.Target{Kubeconfig: west.KubeconfigFor(bed.Login{Token: client.Token()})})
	bed.Must(t, err)
	bed.Must(t, bed.Equal("the member refuses what the hub is sent", apierrors.IsUnauthorized(credential.Probe(t.Context(), replayed)), true))

	bed.Step(t, "An identity that is removed loses its access before its confinement")
	both := "invite west --yes" + user("clusterset") + user("clusterset-controller")
	center.ExpectCLI(0, both+user("former"))
	center.ExpectCLI(0, both, "(?s)update the hub's RoleBinding.*to stop confining [^ ]*former")
	granted := center.Kubectl("get", "-A", "-o", "yaml", "serviceaccounts,rolebindings,clusterrolebindings,validatingadmissionpolicies")
	bed.Must(t, bed.Equal("it is still named", strings.Contains(granted, ":former"), false))

	bed.Step(t, "The hub's CA is rotated")
	certificates, key := bed.NewCertificate(t, "kubernetes")
	center.PublishCA(certificates)
	// A controller looks for a new CA once a minute, and also when it starts.
	controller.Stop()
	controller = west.RunChartController(mounted)
	controller.AwaitOutput("The hub has published another CA")
	server.Stop()
	server = runRelease(t, west, west.MountProjected("clusterset", audience))
	center.RotateCA(certificates, key)
	west.Export(bed.Service("later"), "10.2.0.2")
	west.AwaitCondition("later", "Ready True")
	west.Kubectl("wait", "--for=create", "serviceimport/later")
	server.Await("later", west.AwaitIPs("later", 1))

	bed.Step(t, "A rotation that nobody was told of")
	center.RotateCA(bed.NewCertificate(t, "kubernetes"))
	controller.AwaitMetric(1, "hub_fault", `cause="certificate"`)
	server.AwaitMetric(1, "hub_fault", `cause="certificate"`)
	west.AwaitReportedFault(credential.Certificate)
	output := west.ExpectCLI(1, "diagnose", "the hub's certificate is not one that this cluster trusts", "--hub-ca")
	bed.Must(t, bed.Equal("it blames the network", strings.Contains(output, "the hub cannot be reached"), false))

	bed.Step(t, "An identity is taken away")
	center.Document("invite west --yes" + user("clusterset"))
	bindings := center.Kubectl("get", "rolebindings,clusterrolebindings", "-A", "-l", marks.Joined, "-o", "yaml")
	bed.Must(t, bed.Equal("it is still bound", strings.Contains(bindings, "clusterset-controller"), false))
}
