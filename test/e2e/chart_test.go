package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model/version"
	"github.com/clusterset/clusterset/test/bed"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// runRelease runs the binary with the installed Corefile, changed only in what a pod would bring: its ports, its volumes and its account.
func runRelease(t *testing.T, cluster *bed.Cluster, hubKubeconfig string) *bed.CoreDNS {
	t.Helper()
	corefile := cluster.Kubectl("get", "configmap", "-n", "clusterset", "clusterset", "-o", "jsonpath={.data.Corefile}")
	return bed.StartCoreDNS(t, strings.NewReplacer(
		".:5353 {",
		".:{dns} {\nbind 127.0.0.1",
		":8080",
		fmt.Sprint("127.0.0.1:", bed.FreePort(t)),
		":8181",
		"{ready}",
		":9153",
		"{metrics}",
		"lameduck 12s",
		"",
		"reload\n",
		"\n",
		"state /var/lib/clusterset",
		"state "+t.TempDir()+"\nkubeconfig "+cluster.AccountKubeconfig("clusterset", "clusterset"),
		"/etc/clusterset/hub/kubeconfig",
		hubKubeconfig,
	).Replace(corefile))
}

// expectRefusal waits until a kubectl command, tried as a server-side dry run, is refused for the cause.
func expectRefusal(t *testing.T, kubeconfig, cause string, args ...string) {
	t.Helper()
	bed.Eventually(t, func() error {
		flags := []string{"--kubeconfig", kubeconfig, "--cache-dir", filepath.Dir(kubeconfig), "-n", "default", "--dry-run=server"}
		output, err := exec.Command(bed.Tool(t, "kubectl"), append(flags, args...)...).CombinedOutput()
		if err == nil || !strings.Contains(string(output), cause) {
			return fmt.Errorf("kubectl %s: want a refusal with %q, got: %s", args, cause, output)
		}
		return nil
	})
}

func TestChartDoesEachModesJob(t *testing.T) {
	t.Parallel()
	cluster, hub := bed.StartCluster(t, bed.ClusterOptions{}), bed.StartCluster(t, bed.ClusterOptions{NoCRD: true})
	cluster.CreateNamespace("clusterset", "pod-security.kubernetes.io/warn", "restricted")
	cluster.CreateImports(bed.Import("preset", "192.0.2.1"), bed.Headless("db"))
	cluster.PutSlices(
		bed.Slice("db", "east", 0, bed.Endpoints("10.1.0.1", 0, 1)...),
		bed.Slice("derived", "east", 0, bed.Endpoints("10.1.0.2", 0, 1)...),
	)
	createService(t, cluster, "theirs", "10.96.0.80")
	const notOurs, onlyIPs = "only objects that carry its label", "only spec.ips and its own annotations"
	patchImport := func(patch string) []string {
		return []string{"patch", "serviceimport", "preset", "--type=merge", "-p", patch}
	}
	// lifeCycle takes an import through assignment and release, and fails on any complaint.
	lifeCycle := func(server *bed.CoreDNS, service string) {
		t.Helper()
		cluster.CreateImports(bed.Import(service))
		server.Await(service, cluster.AwaitIPs(service, 1))
		cluster.PatchImport(service, `{"spec":{"type":"Headless"}}`)
		server.AwaitMetric(1, "allocations_total", `outcome="released"`)
		server.Stop()
		if strings.Contains(server.Output(), "[WARNING]") {
			t.Error("the plugin has complained")
		}
	}

	bed.Step(t, "Read-only, with locality and a namespace filter")
	output := cluster.InstallChart("clusterID=east",
		"locality=true",
		"namespaceLabels=kubernetes.io/metadata.name=default",
		"monitoring.dashboard=true",
	)
	if strings.Contains(output, "PodSecurity") {
		t.Error(output)
	}
	account := cluster.AccountKubeconfig("clusterset", "clusterset")
	server := runRelease(t, cluster, "")
	server.Await("db", "10.1.0.1")
	awaitReady(t, server)
	granted := cluster.Kubectl(
		"get",
		"clusterroles,roles",
		"-A",
		"-l",
		"app.kubernetes.io/name=clusterset,!rbac.authorization.k8s.io/aggregate-to-view",
		"-o",
		"jsonpath={.items[*].rules[*].verbs[*]}",
	)
	if strings.Trim(strings.ReplaceAll(granted, "list watch", ""), " ") != "" {
		t.Errorf("the read-only role may %s", granted)
	}
	expectRefusal(t, account, "forbidden", patchImport(wipe)...)
	bed.Must(t, bed.Equal("complaints", strings.Contains(server.Output(), "[WARNING]"), false))
	server.Stop()

	bed.Step(t, "Services")
	cluster.InstallChart("allocate.mode=service")
	expectRefusal(t, account, notOurs, "delete", "service", "theirs")
	expectRefusal(t, account, notOurs, "delete", "endpointslice", "db-east-0")
	expectRefusal(t, account, notOurs, "create", "service", "clusterip", "mine", "--tcp=80")
	theirs := bed.WriteFile(
		t,
		filepath.Join(t.TempDir(), "service.yaml"),
		strings.Replace(cluster.Kubectl("get", "service", "theirs", "-o", "yaml"),
			"metadata:\n", "metadata:\n  labels: {app.kubernetes.io/managed-by: clusterset.local}\n", 1),
	)
	expectRefusal(t, account, notOurs, "replace", "--validate=false", "-f", theirs)
	for _, patch := range []string{
		`{"spec":{"type":"Headless"}}`,
		`{"spec":{"trafficDistribution":"PreferClose"}}`,
		`{"metadata":{"labels":{"a":"b"}}}`,
		`{"metadata":{"annotations":{"clusterset.local/allocate":"true"}}}`,
	} {
		expectRefusal(t, account, onlyIPs, patchImport(patch)...)
	}
	lifeCycle(runRelease(t, cluster, ""), "derived")

	bed.Step(t, "A pool")
	cluster.InstallChart("allocate.mode=pool", "allocate.cidrs={243.0.0.0/24}", "allocate.quarantine=1s")
	expectRefusal(t, account, notOurs, "delete", "ipaddress", "10.96.0.80")
	lifeCycle(runRelease(t, cluster, ""), "pooled")

	bed.Step(t, "A hub")
	hub.InstallHub("east")
	cluster.InstallChart("allocate.mode=hub", "allocate.cidrs={243.1.0.0/24}", "clusterID=east", "hub.secretName=hub")
	member := hub.MemberKubeconfig("east")
	expectRefusal(t, member, "only objects that carry our label", "delete", "ipaddress", "10.96.0.1")
	lifeCycle(runRelease(t, cluster, member), "shared")

	bed.Step(t, "Inside the cluster's own CoreDNS")
	cluster.Kubectl("create", "serviceaccount", "-n", "kube-system", "coredns")
	notes := cluster.InstallChart("shape=coredns", "allocate.mode=service")
	bed.Must(t, bed.Equal("the notes give the options", strings.Contains(notes, "enable --option 'ttl 5' --option 'allocate service'"), true))
	lifeCycle(
		bed.StartCoreDNS(t, bed.Block("clusterset {\nkubeconfig "+cluster.AccountKubeconfig("kube-system", "coredns")+"\nallocate service\n}")),
		"inside",
	)
}

func TestChartRefusesWrongValues(t *testing.T) {
	t.Parallel()
	for value, cause := range map[string]string{
		"allocate.mode=pool": "allocate.cidrs is needed", "allocate.mode=cidr": "mode", "ttl=-1": "ttl", "replica=3": "replica",
		"labels=a }": "labels", "allocate.optIn=true": "needs an allocate.mode", "shape=hub": "Do not uninstall",
		"allocate.mode=pool,allocate.cidrs={243.0.0.0/33}":                "is not a CIDR",
		"allocate.mode=pool,allocate.cidrs={243.0.0.256/24}":              "is not a CIDR",
		"allocate.mode=pool,allocate.cidrs={fd00::1::/64}":                "is not a CIDR",
		"allocate.mode=pool,allocate.cidrs={fd00::/129}":                  "is not a CIDR",
		"allocate.mode=pool,allocate.cidrs={243.0.1.0/16}":                "has host bits set",
		"hub.server=https://hub":                                          "needs hub.tokenAudience",
		"hub.server=http://hub,hub.tokenAudience=hub":                     "server",
		"hub.server=https://hub,hub.tokenAudience=hub,hub.secretName=hub": "not both",
		"hub.secretName=hub,hub.proxyURL=http://proxy":                    "need hub.server",
		"image.digest=latest":                                             "digest",
		"controller.enabled=true,controller.acceptFrom={*,east}":          "* beside IDs",
		"allocate.route=true":                                             "needs allocate.mode pool or hub",
	} {
		output, err := bed.Helm(t, "template", bed.Repo("deploy", "chart"), "--set", value).CombinedOutput()
		if err == nil || !strings.Contains(string(output), cause) {
			t.Errorf("--set %s: want an error with %q, got: %.300s", value, cause, output)
		}
	}
}

func TestChartGivesBothDeploymentsTheAffinity(t *testing.T) {
	t.Parallel()
	rendered := bed.Run(t, bed.Helm(t, "template", bed.Repo("deploy", "chart"), "--set", "controller.enabled=true",
		"--set-json", `affinity={"nodeAffinity":{}}`))
	bed.Must(t, bed.Equal("pods with it", strings.Count(rendered, `affinity: {"nodeAffinity":{}}`), 2))
}

func TestChartGivesThePodsAPriorityAndSpreadsThem(t *testing.T) {
	t.Parallel()
	const own = "clusterset.default"
	for values, want := range map[string]string{
		"ttl=5":                          "[" + own + "] [" + own + " " + own + "]",
		"controller.priorityClassName=a": "[" + own + "] [a " + own + "]",
		"priorityClassName=b":            "[] [b b]",
		"priorityClass.create=false":     "[] [ ]",
		"shape=coredns":                  "[" + own + "] [" + own + "]",
	} {
		var classes, used []string
		command := bed.Helm(t, "template", "clusterset", bed.Repo("deploy", "chart"), "-n", "default", "--set", "controller.enabled=true,"+values)
		for _, object := range documentsOf(t, bed.Run(t, command)) {
			if object.GetKind() == "PriorityClass" {
				classes = append(classes, object.GetName())
			}
			if object.GetKind() == "Deployment" {
				var deployment appsv1.Deployment
				bed.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &deployment))
				pod := deployment.Spec.Template.Spec
				used = append(used, pod.PriorityClassName)
				bed.Must(t, bed.Equal("the last spread", pod.TopologySpreadConstraints[1].TopologyKey, "topology.kubernetes.io/zone"))
			}
		}
		bed.Must(t, bed.Equal("with "+values+", the classes that are made and used", fmt.Sprint(classes, used), want))
	}
}

// An upgrade with --reuse-values lacks the defaults that the earlier release did not have, as if they were null.
func TestChartKeepsItsNewDefaultsWithAnEarlierReleasesValues(t *testing.T) {
	t.Parallel()
	render := func(values string) string {
		const common = "controller.enabled=true,controller.checks=false,networkPolicy.enabled=true"
		return bed.Run(t, bed.Helm(t, "template", bed.Repo("deploy", "chart"), "--set", common+values))
	}
	lacking := render(",priorityClass=null,test=null," +
		"networkPolicy.apiServerPorts=null,networkPolicy.probePorts=null,networkPolicy.monitoring=null")
	bed.Must(t, bed.Equal("the objects", lacking, render("")))
}

func TestPlainManifestsMatchTheChart(t *testing.T) {
	t.Parallel()
	rendered := t.TempDir()
	bed.Run(t, exec.Command(bed.Repo("hack", "manifests.sh"), rendered))
	output, err := exec.Command("diff", "-r", rendered, bed.Repo("deploy", "manifests")).CombinedOutput()
	if err != nil {
		t.Errorf("run `make manifests`:\n%s", output)
	}
	chart := bed.Run(t, bed.Helm(t, "show", "chart", bed.Repo("deploy", "chart")))
	bed.Must(t, bed.Equal("the chart's appVersion is the plugin's", strings.Contains(chart, "appVersion: "+version.Number+"\n"), true))
}

func TestChartWritesANumberAsItWasTyped(t *testing.T) {
	t.Parallel()
	render := func(values string) ([]byte, error) {
		return bed.Helm(t, "template", bed.Repo("deploy", "chart"), "--values", saveAs(t, "values.yaml", values)).CombinedOutput()
	}
	output, err := render(
		"{properties: {account: 123456789012, rack: 7, spot: true}, controller: {enabled: true, acceptFrom: [123456789012, east]}}",
	)
	bed.Must(t, err)
	for _, want := range []string{`--property=account=123456789012"`, `--property=rack=7"`, `--property=spot=true"`, "--accept-from=123456789012,east\n"} {
		bed.Must(t, bed.Equal("it has "+want, strings.Contains(string(output), want), true))
	}
	output, err = render("{properties: {account: 12345678901234567891}, controller: {enabled: true}}")
	bed.Must(
		t,
		bed.Equal("a number that has lost digits is refused", err != nil && strings.Contains(string(output), "put it in quotes"), true),
	)
}
