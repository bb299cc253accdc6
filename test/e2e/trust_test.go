package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

func onPort(service string, number int32) *corev1.Service {
	object := bed.Service(service)
	object.Spec.Ports[0].Port = number
	return object
}

func TestEachClusterGetsOnlyWhatItAcceptsAndWhatIsMeantForIt(t *testing.T) {
	t.Parallel()
	center := bed.StartCluster(t, bed.ClusterOptions{})
	start := func(cluster *bed.Cluster, id string, flags ...string) *member {
		m := &member{Cluster: cluster, t: t, id: id, hubConfig: center.Kubeconfig}
		m.dns = cluster.Serve("cluster_id "+id, "allocate 243.0.0.0/24", "route", "hub "+center.Kubeconfig)
		m.start(flags...)
		return m
	}
	prod := start(center, "prod", "--property=env=prod")
	staging := start(bed.StartCluster(t, bed.ClusterOptions{}), "staging", "--property=env=staging")
	staging.AddContext("prod", center)
	const onHub = " --hub-context prod"

	bed.Step(t, "staging exports first, and takes prod's own clients")
	staging.Export(onPort("payments", 80), "10.2.0.1")
	prod.awaitImport("payments", "ClusterSetIP[http=80] [{staging}]")
	// An export's age is in whole seconds, and staging's must be the older.
	time.Sleep(time.Second)
	prod.Export(onPort("payments", 443), "10.1.0.1")
	prod.awaitSlices("payments", "prod 10.1.0.1 []", "staging 10.2.0.1 [http]")
	prod.AwaitCondition("payments", "Conflict True")
	prod.ExpectCLI(1, "diagnose", "(?i)problem.*default/payments has lost all its ports", marks.AcceptFrom)
	addr := prod.AwaitIPs("payments", 1)
	for _, m := range []*member{prod, staging} {
		m.dns.Await("payments", addr)
		m.dns.Watch(bed.Domain("payments"), addr)
	}

	bed.Step(t, "accept-from keeps staging out")
	staging.Export(bed.HeadlessService("test"), "10.2.0.2")
	prod.dns.Await("test", "10.2.0.2")
	prod.Kubectl("annotate", "namespace", "default", marks.AcceptFrom+"=Prod-2, staging!")
	prod.awaitImport("payments", "ClusterSetIP[http=443] [{prod}]")
	prod.awaitSlices("payments", "prod 10.1.0.1 [http]")
	prod.AwaitCondition("payments", "Conflict False")
	prod.awaitImport("test", "")
	prod.AwaitEvent("payments", "SettingIgnored")
	prod.ExpectCLI(0, "explain payments", "staging is live, and ignored as this namespace's accept-from", `staging .* not_accepted`)
	prod.ExpectCLI(1, "explain test", "no export reaches this cluster", "only if staging may serve every name in the namespace default")
	prod.ExpectCLI(1, "diagnose", `entry 2 has "staging!", which is no cluster ID`, "not members: prod-2")
	prod.ExpectCLI(0, "drain prod --dry-run", "Only prod serves these.*\n  default/payments\n")

	bed.Step(t, "export-to keeps an export from staging")
	prod.steer("payments", marks.ExportTo, "env")
	staging.awaitImport("payments", "ClusterSetIP[http=80] [{staging}]")
	staging.awaitSlices("payments", "staging 10.2.0.1 [http]")
	staging.ExpectCLI(0, "explain payments"+onHub, "only to cluster=prod, env=prod",
		"prod is live, and ignored as its export-to does not match")
	prod.Export(bed.HeadlessService("db"), "10.1.0.3")
	staging.dns.Await("db", "10.1.0.3")
	stop := staging.dns.Watch(bed.Domain("db"), "10.1.0.3")
	prod.steer("db", marks.ExportTo, "env=staging, staging")
	prod.AwaitCondition("db", "SettingsIgnored True BadValue: In clusterset.local/export-to, entry 2 names the property staging")
	prod.Kubectl("wait", "--for=delete", "configmap/"+hub.ExportName("prod", bed.Key("db")))
	// This leaves time for the next inventory, which must not withdraw the export.
	time.Sleep(time.Second)
	stop()

	bed.Step(t, "a controller restarts with a default accept-from, and other properties")
	staging.controller.Stop()
	staging.start("--property=env=prod", "--accept-from=other")
	staging.dns.Await("db", "NXDOMAIN")
	staging.Kubectl("annotate", "namespace", "default", marks.AcceptFrom+"=*")
	staging.awaitImport("payments", "ClusterSetIP[http=80] [{prod} {staging}]")
	staging.awaitSlices("db")
	prod.Kubectl("annotate", "namespace", "default", marks.AcceptFrom+"-")
	prod.dns.Await("test", "10.2.0.2")
}

// bindAggregated gives User in the namespace shop what kube-controller-manager would put in one of Kubernetes' roles, and in view.
func bindAggregated(o operator, role string) {
	o.t.Helper()
	const namespace = "shop"
	o.Kubectl("delete", "rolebindings", "--all", "-n", namespace)
	selector := "rbac.authorization.k8s.io/aggregate-to-" + role + "=true"
	parts := sets.New(strings.Fields(o.Kubectl("get", "clusterroles", "-l", selector, "-o", "jsonpath={.items[*].metadata.name}"))...)
	for name := range parts.Insert("system:aggregate-to-view") {
		o.Kubectl("create", "rolebinding", name, "-n", namespace, "--clusterrole", name, "--user", "user")
	}
}

func TestAnApplicationTeamWorksWithOneNamespace(t *testing.T) {
	t.Parallel()
	o := newOperator(t, bed.ClusterOptions{})
	values := []string{"allocate.mode=service", "clusterID=east", "controller.enabled=true"}
	server := o.deploy(values...)
	o.RunChartController("")
	for _, namespace := range []string{"shop", "bank"} {
		o.CreateNamespace(namespace)
		o.Export(bed.Service(namespace+"/web"), "10.1.0.1")
		o.Kubectl("wait", "--for=create", "serviceimport/web", "-n", namespace)
	}
	addr := o.AwaitIPs("shop/web", 1)
	server.Await("shop/web", addr)
	tenant := o.KubeconfigFor(bed.Login{Token: bed.User})
	asTenant := " --kubeconfig " + tenant
	client, err := kube.Connect(kube.Target{Kubeconfig: tenant})
	bed.Must(t, err)
	export := func(service string) error {
		object := &kube.ServiceExport{}
		object.Namespace, object.Name = bed.Key(service).Namespace, bed.Key(service).Name
		object.Spec.ExportedAnnotations = map[string]string{marks.Members: "east=drained"}
		object.Spec.ExportedLabels = map[string]string{marks.ManagedBy: "other"}
		_, err := client.Exports.Create(t.Context(), object)
		return err
	}

	bed.Step(t, "by default even its admin only reads")
	bindAggregated(o, "admin")
	expectError(t, export("shop/db"), "forbidden")
	bindAggregated(o, "view")
	const unseen = "you may not read these.*the namespaces other than shop; the plugin's settings.*the hub.*Leases"
	o.ExpectCLI(0, "status -n shop --dns-server "+server.Addr+asTenant, `shop +web +ClusterSetIP +`+addr+` +east:1 +Serving`,
		"web +Exported", unseen)
	o.ExpectCLI(0, "explain web.shop"+asTenant, addr, "Hub: not checked, as you may not read it", unseen)
	o.ExpectCLI(0, "explain web -n shop -o json"+asTenant, `"unseen"`)
	o.ExpectCLI(1, "explain web.bank"+asTenant, "takes the role view in the namespace bank")
	o.ExpectCLI(1, "status -A"+asTenant, "forbidden")

	bed.Step(t, "with tenantsExport its editors export, and do no more")
	o.InstallChart(append(values, "tenantsExport=true")...)
	expectError(t, export("shop/db"), "forbidden")
	bindAggregated(o, "edit")
	bed.Eventually(t, func() error { return export("shop/db") })
	o.AwaitCondition("shop/db", "Valid False")
	o.ExpectCLI(1, "explain db.shop"+asTenant, "There is no Service shop/db")
	o.CreateService(bed.HeadlessService("shop/db"))
	o.PutSlices(bed.OwnSlice("shop/db", 0, bed.Endpoints("10.1.0.2", 0, 1)...))
	server.Await("shop/db", "10.1.0.2")
	imp := o.GetImport("shop/db")
	bed.Must(t, bed.Equal("what its export has marked", imp.Annotations[marks.Members]+imp.Labels[marks.ManagedBy], marks.Controller))
	expectError(t, export("bank/db"), "forbidden")
	bindAggregated(o, "admin")
	for _, args := range []string{
		`patch serviceimport web -n shop --type=merge -p {"spec":{"ips":["192.0.2.1"]}}`,
		"delete serviceimport web -n shop",
		`patch serviceexport web -n shop --subresource=status --type=merge -p {"status":null}`,
		"annotate namespace shop " + marks.AcceptFrom + "=*",
	} {
		expectRefusal(t, tenant, "forbidden", strings.Fields(args)...)
	}
}
