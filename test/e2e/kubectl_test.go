package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/test/bed"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// stockCorefile has a comment, a secret, tabs and no final newline, none of which may be disturbed.
const stockCorefile = "# keep me\n.:53 {\n\terrors\n\ttsig {\n\t\tsecret key. aHVudGVyMg==\n\t}\n\tkubernetes cluster.local in-addr.arpa ip6.arpa {\n\t\tpods insecure\n\t}\n\tcache 30\n\treload\n}"

// operator runs `kubectl clusterset` on a cluster.
type operator struct {
	*bed.Cluster
	t *testing.T
}

func (o operator) setCorefile(namespace, name, text string) {
	patch, err := json.Marshal(corev1.ConfigMap{Data: map[string]string{"Corefile": text}})
	bed.Must(o.t, err)
	o.Kubectl("patch", "configmap", "-n", namespace, name, "--type=merge", "-p", string(patch))
}

func (o operator) corefile() string {
	return o.Kubectl("get", "configmap", "-n", "kube-system", "coredns", "-o", "jsonpath={.data.Corefile}")
}

func newOperator(t *testing.T, options bed.ClusterOptions) operator {
	t.Helper()
	o := operator{bed.StartCluster(t, options), t}
	_, err := o.CoreV1().ConfigMaps("kube-system").Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "coredns"}, Data: map[string]string{"Corefile": stockCorefile},
	}, metav1.CreateOptions{})
	bed.Must(t, err)
	o.Apply(
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: coredns, namespace: kube-system}, spec: {selector: {matchLabels: {k8s-app: kube-dns}},
		template: {metadata: {labels: {k8s-app: kube-dns}}, spec: {containers: [{name: coredns, image: "registry.k8s.io/coredns/coredns:v1.12.1"}],
		volumes: [{name: config, configMap: {name: coredns}}]}}}}`,
	)
	o.setReady("kube-system", "Deployment", "coredns", 1)
	return o
}

func (o operator) markReady(deployment string) {
	o.setReady(bed.ChartNamespace, "Deployment", deployment, 1)
}

func (o operator) setReady(namespace, kind, name string, pods int) {
	status := fmt.Sprintf(`{"status":{"replicas":1,"readyReplicas":%d}}`, pods)
	if kind == "DaemonSet" {
		status = fmt.Sprintf(`{"status":{"numberReady":%d}}`, pods)
	}
	o.Kubectl("patch", kind, "-n", namespace, name, "--subresource=status", "--type=merge", "-p", status)
}

// deploy installs the chart and does what the cluster's controllers and kubelet would: it runs the binary as the Deployment's pod.
func (o operator) deploy(values ...string) *bed.CoreDNS {
	o.InstallChart(values...)
	server := runRelease(o.t, o.Cluster, "")
	o.markReady("clusterset")
	o.CreateNode("node", "a")
	o.CreateRunningPod("clusterset/clusterset-1", "node", "10.0.0.1", "app.kubernetes.io/name", "clusterset", "app.kubernetes.io/instance",
		"clusterset")
	o.ServeKubelet("node", bed.Kubelet{Log: server.Output, Dial: func(int32) (net.Conn, error) { return net.Dial("tcp", server.Addr) }})
	server.AwaitMetric(1, "allocator_leader")
	return server
}

func TestFromNothingToACheckedInstallAndBack(t *testing.T) {
	t.Parallel()
	o := newOperator(t, bed.ClusterOptions{})
	o.CreateNamespace("hidden")
	o.CreateImports(
		annotated(bed.Import("web"), "example.com/password", "hunter2"),
		bed.Import("preset", "243.0.0.7"),
		bed.Headless("db"),
		bed.Headless("idle"),
		bed.Import("hidden/web"),
	)
	o.PutSlices(bed.Slice("db", "east", 0, bed.Endpoints("10.1.0.1", 0, 2)...), bed.Slice("db", "west", 0, bed.Endpoints("10.2.0.1", 0, 1)...))

	bed.Step(t, "the chart is installed")
	o.ExpectCLI(1, "enable --yes", "lacks the plugin")
	server := o.deploy("allocate.mode=pool", "allocate.cidrs={243.0.0.0/24}", "namespaces={default}")
	addr := o.AwaitIPs("web", 1)

	bed.Step(t, "enable asks first, and changes only its own lines")
	o.ExpectCLI(0, "enable --dry-run", `\+ +forward \. 10\.96\.`)
	o.ExpectCLI(1, "enable", "nothing was changed")
	bed.Must(t, bed.Equal("before consent", o.corefile(), stockCorefile))
	asked := o.CLICommand("enable")
	asked.Stdin = strings.NewReader("y\n")
	bed.Run(t, asked)
	selector := "\t\tlabels " + corefile.Selector + " # the managed-by term was added by kubectl clusterset enable\n"
	rest := strings.Replace(stockCorefile, "\t\tpods", selector+"\t\tpods", 1)
	bed.Must(t, bed.Equal("the rest is untouched", strings.HasSuffix(o.corefile(), "# clusterset: end\n"+rest), true))
	o.ExpectCLI(0, "enable --yes", "Nothing to change")
	o.ExpectCLI(0, "diagnose", `^(NOTE .shortcut.*\n.*\n)?No problems found`)

	bed.Step(t, "status lists the imports")
	o.ExpectCLI(0, "status", `db +Headless +<none> +east:2,west:1 +Serving`, `web +ClusterSetIP +`+addr, `243.0.0.0/24 +254 +2 +0`,
		`Leader: clusterset/`)
	o.ExpectCLI(0, "-A status", "hidden +web")
	o.ExpectCLI(1, "uninstall --corefile-only --corefile kube-system/mistyped", "cannot read ConfigMap")
	o.ExpectCLI(0, "-n hidden status -o yaml", `state: FilteredOut`)
	var status struct{ Imports []struct{ Name string } }
	bed.Must(t, json.Unmarshal([]byte(o.ExpectCLI(0, "status -A -o json")), &status))
	bed.Must(t, bed.Equal("imports", len(status.Imports), 5))

	bed.Step(t, "explain gives records, or the reason for none")
	for name, pattern := range map[string]string{
		"web":                            `A +` + addr,
		"web.default":                    `SRV +0 100 80`,
		"default/db":                     `10.2.0.1`,
		"pod-1.east." + bed.Domain("db"): `10.1.0.2`,
	} {
		o.ExpectCLI(0, "explain "+name, pattern)
	}
	for name, pattern := range map[string]string{
		"idle":                          "no ready endpoints",
		"hidden/web":                    "filters the import out",
		"absent":                        "no ServiceImport default/absent",
		"_x._tcp.web.default":           "no such port",
		"web.default.svc.cluster.local": "the cluster's own domain",
		"east.db.default":               "only for the names below",
	} {
		o.ExpectCLI(1, "explain "+name, pattern, "Fix: ")
	}
	o.ExpectCLI(1, "explain", "wrong arguments")
	o.ExpectCLI(1, "status -o xml", "unknown output format")

	bed.Step(t, "verify leaves nothing behind, even if it is interrupted")
	before := o.Kubectl("get", "serviceimports,endpointslices,ipaddresses", "-A", "-o", "name")
	o.ExpectCLI(0, "verify", "by port-forward", "ok +an address is assigned: 243", "ok +a deleted import is gone")
	o.ExpectCLI(0, "verify -o json --server "+server.Addr, `"passed": true`)
	o.ExpectCLI(1, "verify -n hidden --timeout 1s --server "+server.Addr, "FAIL +an address is assigned")
	interrupted := bed.Start(t, o.CLICommand("verify", "--server", fmt.Sprint("127.0.0.1:", bed.FreePort(t))))
	interrupted.AwaitOutput("is assigned")
	interrupted.Signal(os.Interrupt)
	bed.Must(t, bed.Equal("exit code", interrupted.Wait(), 1))
	bed.Must(t, bed.Equal("after verify", o.Kubectl("get", "serviceimports,endpointslices,ipaddresses", "-A", "-o", "name"), before))

	bed.Step(t, "gather keeps secrets out, and its archive replays")
	dir := t.TempDir()
	o.ExpectCLI(0, "gather -f "+dir+"/all.tar.gz", "^Wrote ")
	o.ExpectCLI(1, "gather -f "+dir+"/all.tar.gz", "exists")
	all := bed.Run(t, exec.Command("tar", "-xzOf", dir+"/all.tar.gz"))
	for text, want := range map[string]bool{
		"now assigns addresses": true,
		"kind: IPAddress":       true,
		"pods insecure":         true,
		"hunter2":               false,
		"aHVudGVyMg":            false,
	} {
		bed.Must(t, bed.Equal("the archive has "+text, strings.Contains(all, text), want))
	}
	bed.Run(t, exec.Command("tar", "-C", dir, "-xzf", dir+"/all.tar.gz"))
	corefile, err := os.ReadFile(dir + "/clusterset-gather/Corefile")
	bed.Must(t, err)
	replay := bed.StartCoreDNS(
		t,
		strings.NewReplacer("1053", "{dns}", "manifests manifests", "manifests "+dir+"/clusterset-gather/manifests").Replace(string(corefile)),
	)
	bed.Must(t, replay.Check(dns.TypeA, bed.Domain("web"), addr))
	bed.Must(t, replay.Check(dns.TypeA, bed.Domain("db"), "10.1.0.1, 10.1.0.2, 10.2.0.1"))

	bed.Step(t, "uninstall waits for the allocator to stop, and undoes the rest")
	o.ExpectCLI(1, "uninstall --yes", "an allocator still runs")
	// A killed replica cannot give its Lease up, so the command has to wait for that to lapse.
	server.Kill()
	o.ExpectCLI(0, "uninstall --dry-run", `-spec.ips: \["`+addr, "delete IPAddress "+addr, "delete Lease clusterset/", `- +forward`)
	bed.Must(t, bed.Equal("after a dry run", o.IPs("web"), addr))
	o.ExpectCLI(0, "uninstall --yes", "Done")
	bed.Must(t, bed.Equal("the Corefile", o.corefile(), stockCorefile))
	bed.Must(t, bed.Equal("what is left", fmt.Sprint(o.IPs("web"), "|", o.IPs("preset"), "|", o.Claims()), "|243.0.0.7|map[]"))
	o.ExpectCLI(0, "uninstall", "Nothing to change")
}

func TestDiagnoseFindsEachFault(t *testing.T) {
	t.Parallel()
	o := newOperator(t, bed.ClusterOptions{NoCRD: true})

	bed.Step(t, "there is no CRD and no plugin")
	o.ExpectCLI(1, "diagnose", `\(crd\): the ServiceImport CRD is missing`, `\(corefile\): neither the cluster`, "Fix: ")
	o.ExpectCLI(1, "status", "is the ServiceImport CRD installed")

	bed.Step(t, "the plugin has stopped, and no query is sent to it")
	o.InstallCRD()
	o.deploy("allocate.mode=pool", "allocate.cidrs={243.0.0.0/30}").Stop()
	o.ExpectCLI(1, "diagnose", "does not forward clusterset.local", "no replica holds the Lease")

	bed.Step(t, "the rule, the access, the pool and the imports are all wrong")
	o.ExpectCLI(0, "enable --yes --forward 10.96.9.9")
	o.Kubectl("delete", "clusterrolebinding", "clusterset.clusterset")
	o.Kubectl("patch", "deployment", "-n", "clusterset", "clusterset", "--subresource=status", "--type=merge", "-p",
		`{"status":{"readyReplicas":0}}`)
	o.Apply(
		"{apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: extra}, spec: {cidrs: [243.0.0.0/24]}}\n" + claimText(
			"243.0.0.2",
			"gone",
		),
	)
	o.CreateImports(
		bed.Import("waiting"),
		bed.Import("twin-a", "243.0.0.1"),
		bed.Import("twin-b", "243.0.0.1"),
		bed.Import("junk", "192.0.2.1", "\x1b[31mred"),
	)
	output := o.ExpectCLI(
		1,
		"diagnose",
		"does not forward to the plugin's Service",
		"has no ready replica, and no replica holds the Lease .* affects 4 services: default/gone, default/twin-a",
		"may not list, watch endpointslices",
		"may not get, patch serviceimports",
		"overlaps the cluster's Service range",
		"both default/twin-a and default/twin-b",
		`ignoring spec.ips entry "\\x1b`,
	)
	bed.Must(t, bed.Equal("an escape reaches the terminal", strings.Contains(output, "\x1b"), false))
	o.Apply(claimText("243.0.0.1", "twin-a"))
	o.ExpectCLI(1, "diagnose -o json", `"message": "the pool 243.0.0.0/30 is full`)

	bed.Step(t, "the Corefiles are wrong, the CRD is old, and a derived Service is gone")
	o.setCorefile("clusterset", "clusterset", ".:5353 {\n  clusterset {\n    ttl soon\n  }\n}\n")
	o.setCorefile(
		"kube-system",
		"coredns",
		".:53 {\n  clusterset clusterset.local in-addr.arpa {\n allocate service\n }\n  kubernetes cluster.local {\n    multicluster clusterset.local\n  }\n}\n",
	)
	o.PatchImport("junk", `{"metadata":{"annotations":{"clusterset.local/derived-service":"lost","clusterset.local/addresses":"192.0.2.1"}}}`)
	o.Kubectl("patch", "crd", readResources[0], "--type=json", "-p", `[{"op":"replace","path":"/spec/versions/1/served","value":false}]`)
	bed.Eventually(t, func() error {
		output, _ := o.CLICommand("diagnose").Output()
		return bed.Equal("the older version is noted", strings.Contains(string(output), "served only as v1alpha1"), true)
	})
	o.ExpectCLI(1, "diagnose", `clusterset/clusterset:3 - ttl: "soon"`, "multicluster option", "which lacks the plugin",
		"without cluster_id", "no replica holds the Lease .* affects default/junk")
	o.ExpectCLI(0, "explain junk", "its Service lost is gone")
}

func TestUninstallServicesAndHubHolds(t *testing.T) {
	t.Parallel()
	o := newOperator(t, bed.ClusterOptions{})

	bed.Step(t, "enable puts the plugin in the cluster's own CoreDNS")
	o.Kubectl("set", "image", "-n", "kube-system", "deployment/coredns", "coredns=mirror.example.com/coredns:1")
	o.ExpectCLI(1, "enable --yes", "pass --force")
	o.Kubectl("set", "image", "-n", "kube-system", "deployment/coredns", "coredns=example.com/clusterset:1")
	bed.Run(t, o.CLICommand("enable", "--yes", "--option", "allocate service"))
	bed.Must(
		t,
		bed.Equal(
			"in place",
			strings.Contains(o.corefile(), "\tclusterset {\n\t    allocate service\n\t}\n\t# clusterset: end\n\tkubernetes"),
			true,
		),
	)
	o.ExpectCLI(1, "enable --yes --option nonsense", `unknown option "nonsense"`)
	o.ExpectCLI(0, "enable --yes", "Nothing to change")

	bed.Step(t, "uninstall removes the derived Services")
	o.CreateImports(bed.Import("web"), bed.Import("theirs", "192.0.2.1"))
	o.PutSlices(bed.Slice("web", "east", 0, bed.Endpoints("10.1.0.1", 0, 1)...))
	before := o.Kubectl("get", "services,endpointslices", "-o", "name")
	server := o.Serve("allocate service")
	o.AwaitIPs("web", 1)
	o.ExpectCLI(0, "uninstall --corefile-only --yes")
	bed.Must(t, bed.Equal("the Corefile", o.corefile(), stockCorefile))
	server.Stop()
	o.ExpectCLI(0, "uninstall --yes")
	bed.Must(t, bed.Equal("objects", o.Kubectl("get", "services,endpointslices", "-o", "name"), before))
	bed.Must(t, bed.Equal("imports", fmt.Sprint(o.IPs("web"), o.GetImport("web").Annotations, o.IPs("theirs")), "map[]192.0.2.1"))

	bed.Step(t, "forget drops the holds of the cluster's earlier ID, on a hub that is the cluster itself")
	o.ExpectCLI(1, "forget west --yes", "no hub ledger")
	join := func(id string) *bed.CoreDNS {
		return o.Serve("allocate 243.0.0.0/24", "hub "+o.Kubeconfig, "cluster_id "+id, "quarantine 1s")
	}
	o.CreateImports(bed.Import("retired"))
	server = join("west")
	retired := o.AwaitIPs("retired", 1)
	o.AwaitClaim(o.AwaitIPs("web", 1), "default/web held")
	server.Stop()
	o.DeleteImport("retired")
	o.CreateImports(bed.Import("new"))
	server = join("east")
	o.AwaitIPs("new", 1)
	o.ExpectCLI(0, "forget west --dry-run", "hold of west on default/retired")
	bed.Must(t, bed.Equal("after a dry run", o.Claims()[retired], "default/retired held"))
	o.ExpectCLI(0, "forget west --yes")
	o.AwaitClaim(retired, "")
	o.ExpectCLI(0, "forget west", "Nothing to change")
	server.Stop()

	bed.Step(t, "uninstall drops the cluster's own holds")
	o.ExpectCLI(1, "uninstall --yes --hub-context test", "--cluster-id")
	o.ExpectCLI(0, "uninstall --yes --hub-context test --cluster-id east")
	bed.Must(
		t,
		bed.Equal(
			"what is left",
			fmt.Sprint(o.IPs("new"), o.Claims(), o.Kubectl("get", "configmaps", "-l", "clusterset.local/hub", "-o", "name")),
			"map[]",
		),
	)
}
