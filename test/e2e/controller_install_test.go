package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTheControllersAccess(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	cluster.CreateNamespace(bed.ChartNamespace, "pod-security.kubernetes.io/warn", "restricted")
	cluster.InstallHub("east", "east.prod")
	output := cluster.InstallChart("controller.enabled=true", "clusterID=east", "hub.secretName=hub")
	bed.Must(t, bed.Equal("a warning on pod security", strings.Contains(output, "PodSecurity"), false))
	m := &member{Cluster: cluster, t: t, controller: cluster.RunChartController(cluster.MemberKubeconfig("east"))}
	cluster.CreateImports(bed.Import("theirs"))
	cluster.Export(bed.Service("web"), "10.1.0.1")
	cluster.AwaitCondition("web", "Ready True")
	m.awaitImport("web", "ClusterSetIP[http=80] [{east}]")

	account := cluster.AccountKubeconfig(bed.ChartNamespace, "clusterset-controller")
	expectRefusal(t, account, "only the imports that it made", "delete", "serviceimport", "theirs")
	expectRefusal(t, account, "only its own slices", "delete", "endpointslice", "web-own-0")
	expectRefusal(t, account, "forbidden", "delete", "service", "web")
	expectRefusal(t, account, "forbidden", "create", "namespace", "new")
	client, err := kube.Connect(kube.Target{Kubeconfig: account})
	bed.Must(t, err)
	_, err = client.Imports.Patch(t.Context(), bed.Key("web"), []byte(`{"spec":{"ips":["192.0.2.1"]}}`))
	expectError(t, err, "may not write spec.ips")

	cluster.ExpectCLI(0, "drain east --here --yes")
	m.awaitEvents("MemberStateChanged", "The member east is drained")

	bed.Step(t, "A member writes only its own objects on the hub")
	other, err := kube.Connect(kube.Target{Kubeconfig: cluster.MemberKubeconfig("east.prod")})
	bed.Must(t, err)
	const notOwn = "a member may write only its own"
	configMaps := other.CoreV1().ConfigMaps(bed.ChartNamespace)
	expectError(t, configMaps.Delete(t.Context(), hub.ExportName("east", bed.Key("web")), metav1.DeleteOptions{}), notOwn)
	forged, err := hub.NewSlice("east", bed.Key("web"), "forged", &exported.Slice{}).ConfigMap(1)
	bed.Must(t, err)
	_, err = configMaps.Create(t.Context(), forged, metav1.CreateOptions{})
	expectError(t, err, notOwn)
	expectError(t, hub.MemberLease{ID: "west"}.Store(t.Context(), other), notOwn)
	expectError(t, hub.Quarantine{Member: "east"}.Store(t.Context(), other), notOwn)
	bed.Must(t, hub.MemberLease{ID: "east.prod"}.Store(t.Context(), other))
	bed.Must(t, hub.Quarantine{Member: "east.prod"}.Store(t.Context(), other))

	cluster.DeleteExport("web")
	m.awaitImport("web", "")
	bed.Must(t, bed.Equal("a complaint", strings.Contains(m.controller.Output(), "[WARNING]"), false))
}

func expectError(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want a refusal with %q", err, cause)
	}
}

func TestTheCommandsKnowExports(t *testing.T) {
	t.Parallel()
	o := newOperator(t, bed.ClusterOptions{})
	o.Export(bed.Service("web"), "10.1.0.1")
	o.Kubectl("patch", "serviceexport", "web", "--type=merge", "-p", `{"spec":{"exportedAnnotations":{"example.com/password":"hunter2"}}}`)
	o.ExpectCLI(1, "explain web", "it is exported, but no MCS controller has made an import", "controller.enabled=true")

	server := o.deploy("allocate.mode=service", "clusterID=east", "controller.enabled=true")
	o.ExpectCLI(0, "enable --yes")
	o.ExpectCLI(1, "diagnose", "no replica holds the Lease clusterset-controller", "clusterset-controller has no ready replica")
	controller := o.RunChartController("")
	o.markReady("clusterset-controller")
	o.Kubectl("wait", "--for=create", "serviceimport/web")
	o.AwaitIPs("web", 1)
	o.AwaitCondition("web", "Ready True")
	o.AwaitReportedFault("")
	o.ExpectCLI(0, "diagnose", "^(NOTE .shortcut.*\n.*\n)?No problems found")
	o.ExpectCLI(0, "explain web", "Export: Exported", `Hub: exported by east \(slices: 1\)`, "Import: present")
	o.ExpectCLI(0, "verify", "ok +an export reaches the hub", "ok +the export is answered", "ok +a deleted export is gone")

	bed.Step(t, "Where a name stops")
	o.CreateExport("early")
	o.AwaitCondition("early", "Valid False")
	o.ExpectCLI(0, "status", "web +Exported", "early +Invalid +NoService", "Controller: clusterset/")
	o.ExpectCLI(1, "explain early", "its ServiceExport is Invalid: There is no Service default/early")
	o.ExpectCLI(1, "diagnose", "ServiceExport default/early is Invalid")
	west := startMember(t, bed.StartCluster(t, bed.ClusterOptions{}), "west", o.KubeconfigFor(bed.Login{Namespace: bed.ChartNamespace}))
	west.CreateNamespace("far")
	west.Export(bed.HeadlessService("far/db"), "10.2.0.1")
	west.Export(bed.HeadlessService("near"), "10.2.0.2")
	west.AwaitCondition("far/db", "Ready True")
	o.ExpectCLI(1, "explain far/db", "Hub: exported by west", "create the namespace far here")
	west.ExpectCLI(1, "explain cart.shop", "this cluster lacks that namespace", "Hub: not checked; name the hub")
	west.ExpectCLI(0, "members", "If that is not the hub, name the hub")
	west.ExpectCLI(1, "explain 10.2.0.1", "no Corefile with the plugin was found")
	o.PatchImport("web", `{"spec":{"ips":["192.0.2.1"]}}`)
	o.Kubectl("wait", "--for=delete", "services", "-l", marks.Derived)
	o.awaitCLI("explain web", "Warning: no Service routes 192.0.2.1: spec.ips was set by someone else.*\nFix: remove spec.ips")
	o.PatchImport("web", `{"spec":{"ips":null}}`)
	o.AwaitIPs("web", 1)

	all := o.Gathered()
	for text, want := range map[string]bool{"kind: ServiceExport\n": true, "clusterset-member.west": true, "10.2.0.1": true, "hunter2": false} {
		bed.Must(t, bed.Equal("the archive has "+text, strings.Contains(all, text), want))
	}

	bed.Step(t, "One member is forgotten, and the other uninstalled")
	server.Await("near", "10.2.0.2")
	west.controller.Stop()
	o.ExpectCLI(0, "forget west -n clusterset --dry-run", "delete the hub's export of default/near from west")
	own, err := kube.Connect(kube.Target{Kubeconfig: o.AccountKubeconfig(bed.ChartNamespace, "clusterset-controller")})
	bed.Must(t, err)
	err = own.CoreV1().ConfigMaps(bed.ChartNamespace).Delete(t.Context(), hub.ExportName("west", bed.Key("near")), metav1.DeleteOptions{})
	expectError(t, err, "only its own cluster's")
	// The hub loses west's objects.
	o.Kubectl("delete", "configmaps", "-n", "clusterset", "-l", "clusterset.local/member=west")
	o.Kubectl("delete", "lease", "-n", "clusterset", hub.MemberName("west"))
	o.ExpectCLI(0, "forget west -n clusterset --yes", "to say that it exports nothing")
	server.Await("near", "NXDOMAIN")
	o.ExpectCLI(0, "forget nobody -n clusterset", "Nothing to change")
	o.ExpectCLI(0, "forget west -n clusterset", "Nothing to change")
	server.Stop()
	o.ExpectCLI(1, "uninstall --yes", "or the controller does")
	controller.Stop()
	o.ExpectCLI(0, "uninstall --yes")
	left := o.Kubectl("get", "serviceimports,endpointslices,serviceexports", "-o", "name") +
		o.Kubectl("get", "configmaps", "-A", "-l", "clusterset.local/member", "-o", "name")
	const users = "endpointslice.discovery.k8s.io/web-own-0 serviceexport.multicluster.x-k8s.io/early serviceexport.multicluster.x-k8s.io/web"
	bed.Must(t, bed.Equal("what is left", strings.Join(strings.Fields(left), " "), users))
	o.ExpectCLI(0, "uninstall", "Nothing to change")
}

func TestTheDemo(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"coredns", "clusterset-controller", "kubectl-clusterset"} {
		// Building first leaves nothing for the demo's own builds to do.
		bed.Build(t, "plugin/"+program, true)
	}
	demo := bed.Start(t, exec.Command(bed.Build(t, "test/demo", true)))
	demo.AwaitOutput("Exporting the Services")
	demo.AwaitOutput("Ctrl-C stops it all")
	explain := strings.Fields(regexp.MustCompile(`.* explain web.*`).FindString(demo.Output()))
	answer := bed.Run(t, exec.Command(explain[0], explain[1:]...))
	for _, want := range []string{"Hub: exported by east", "answers the same"} {
		bed.Must(t, bed.Equal("the command that it suggests says "+want, strings.Contains(answer, want), true))
	}
	demo.Signal(os.Interrupt)
	bed.Must(t, bed.Equal("exit code", demo.Wait(), 0))
	_, err := os.Stat(explain[2])
	bed.Must(t, bed.Equal("its files are gone", os.IsNotExist(err), true))
}
