package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/dns/cases"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// member is a cluster with the controller and the plugin.
type member struct {
	*bed.Cluster
	t          *testing.T
	id         string
	hubConfig  string
	controller *bed.Controller
	dns        *bed.CoreDNS
}

// startMember takes "" for a cluster that is its own hub.
func startMember(t *testing.T, cluster *bed.Cluster, id, hubConfig string, flags ...string) *member {
	t.Helper()
	m := &member{Cluster: cluster, t: t, id: id, hubConfig: hubConfig}
	m.dns = cluster.Serve("cluster_id "+id, "allocate service", "controller_namespace default")
	m.start(flags...)
	return m
}

// startPair returns two members, of which the first is the hub.
func startPair(t *testing.T, secondID string) (east, second *member) {
	t.Helper()
	east = startMember(t, bed.StartCluster(t, bed.ClusterOptions{}), "east", "")
	return east, startMember(t, bed.StartCluster(t, bed.ClusterOptions{}), secondID, east.Kubeconfig)
}

func (m *member) start(flags ...string) {
	m.t.Helper()
	m.controller = m.StartController(append(flags, "--cluster-id", m.id, "--hub-kubeconfig", m.hubConfig)...)
	m.controller.AwaitMetric(1, "leader")
}

// awaitImport waits until an import is as "type ports clusters" says, or is gone for "".
func (m *member) awaitImport(service, want string) {
	m.t.Helper()
	bed.Eventually(m.t, func() error {
		imp, err := m.Imports.Get(m.t.Context(), bed.Key(service))
		if kube.Gone(err) {
			return bed.Equal("the import "+service, "", want)
		}
		bed.Must(m.t, err)
		var ports []string
		for _, port := range imp.Spec.Ports {
			ports = append(ports, fmt.Sprint(port.Name, "=", port.Port))
		}
		return bed.Equal("the import "+service, fmt.Sprint(imp.Spec.Type, ports, imp.Status.Clusters), want)
	})
}

// awaitSlices waits until a service's imported endpoints are as described, each as "cluster address ports".
func (m *member) awaitSlices(service string, want ...string) {
	m.t.Helper()
	key := bed.Key(service)
	bed.Eventually(m.t, func() error {
		all, err := kube.List[*discoveryv1.EndpointSlice](m.t.Context(), m.Slices(mcs.LabelServiceName+"="+key.Name).In(key.Namespace))
		bed.Must(m.t, err)
		var got []string
		for _, slice := range all {
			var ports []string
			for _, port := range slice.Ports {
				ports = append(ports, *port.Name)
			}
			for _, endpoint := range slice.Endpoints {
				got = append(got, fmt.Sprint(slice.Labels[mcs.LabelSourceCluster], " ", endpoint.Addresses[0], " ", ports))
			}
		}
		return bed.Equal("the slices of "+service, cases.Sorted(got...), cases.Sorted(want...))
	})
}

// finishNamespace does what kube-controller-manager would with a terminating namespace.
func (m *member) finishNamespace(name string) {
	m.t.Helper()
	m.Kubectl("delete", "serviceimports,endpointslices,services", "--all", "-n", name)
	body := fmt.Sprintf(`{"apiVersion":"v1","kind":"Namespace","metadata":{"name":%q},"spec":{"finalizers":[]}}`, name)
	request := m.CoreV1().RESTClient().Put().Resource("namespaces").Name(name).SubResource("finalize")
	bed.Must(m.t, request.SetHeader("Content-Type", "application/json").Body([]byte(body)).Do(m.t.Context()).Error())
	m.Kubectl("wait", "--for=delete", "namespace/"+name)
}

func TestAnExportsLife(t *testing.T) {
	t.Parallel()
	east, west := startPair(t, "west")

	bed.Step(t, "The export comes before its Service")
	east.CreateExport("web")
	east.AwaitCondition("web", "Valid False NoService")
	dual := bed.Service("web")
	dual.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
	east.CreateService(dual)
	pod := bed.Placed("10.1.0.1", "node-1", "zone-a")
	pod.Hostname = new("pod-0")
	east.PutSlices(bed.OwnSlice("web", 0, pod), bed.OwnSlice("web", 1, bed.Unready("fd00:1::1")))
	for _, condition := range []string{"Valid True Valid", "Ready True Exported", "Conflict False NoConflicts"} {
		east.AwaitCondition("web", condition)
	}
	for _, m := range []*member{east, west} {
		m.awaitImport("web", "ClusterSetIP[http=80] [{east}]")
		m.awaitSlices("web", "east 10.1.0.1 [http]", "east fd00:1::1 [http]")
		m.Kubectl("wait", "--for=condition=Ready", "serviceimport/web")
	}
	details := west.Kubectl("get", "endpointslices", "-l", mcs.LabelServiceName, "-o",
		"jsonpath={range .items[*].endpoints[*]}{.hostname}/{.zone}/{.conditions.ready} {end}")
	bed.Must(t, bed.Equal("hostnames, zones and conditions", cases.Sorted(strings.Fields(details)...), "pod-0//false, pod-0/zone-a/true"))
	addr, _, _ := strings.Cut(west.AwaitIPs("web", 2), ",")
	west.dns.Await("web", addr)
	stop := west.dns.Watch(bed.Domain("web"), addr)

	bed.Step(t, "A derived Service cannot be exported")
	derived := derivedService(t, west.Cluster, "web").Name
	west.CreateExport(derived)
	west.AwaitCondition(derived, "Valid False InvalidServiceType")

	bed.Step(t, "Labels and annotations come and go, but not marks of ownership, and others' stay")
	west.Kubectl("label", "serviceimport", "web", "theirs=yes")
	east.Kubectl(
		"patch",
		"serviceexport",
		"web",
		"--type=merge",
		"-p",
		`{"spec":{"exportedLabels":{"a":"1","app.kubernetes.io/managed-by":"x"},
		"exportedAnnotations":{"clusterset.local/prefer":"local","clusterset.local/addresses":"192.0.2.1"}}}`,
	)
	west.Kubectl("wait", `--for=jsonpath={.metadata.annotations.clusterset\.local/prefer}=local`, "serviceimport/web")
	east.Kubectl("patch", "serviceexport", "web", "--type=merge", "-p", `{"spec":{"exportedLabels":{"a":null,"b":"2"}}}`)
	bed.Eventually(t, func() error {
		const want = "map[app.kubernetes.io/managed-by:controller.clusterset.local b:2 theirs:yes]"
		return bed.Equal("labels", fmt.Sprint(west.GetImport("web").Labels), want)
	})

	bed.Step(t, "Edits by hand are undone")
	west.PatchImport("web", `{"metadata":{"labels":null},"spec":{"ports":[{"port":2147483648}],"trafficDistribution":"PreferClose"}}`)
	west.awaitImport("web", "ClusterSetIP[http=80] [{east}]")
	bed.Must(t, bed.Equal("trafficDistribution", west.GetImport("web").Spec.TrafficDistribution, nil))
	slices := strings.Fields(west.Kubectl("get", "endpointslices", "-l", mcs.LabelServiceName, "-o", "name"))
	west.Kubectl("patch", slices[0], "--type=merge", "-p", `{"endpoints":[]}`)
	west.Kubectl("label", slices[1], mcs.LabelServiceName+"-")
	west.awaitSlices("web", "east 10.1.0.1 [http]", "east fd00:1::1 [http]")
	west.Kubectl("delete", slices[0])
	west.awaitSlices("web", "east 10.1.0.1 [http]", "east fd00:1::1 [http]")

	bed.Step(t, "One cluster unexports while another joins, and the address stays in both")
	eastAddr, _, _ := strings.Cut(east.AwaitIPs("web", 2), ",")
	stopEast := east.dns.Watch(bed.Domain("web"), eastAddr)
	west.CreateService(bed.Service("web"))
	west.PutSlices(bed.OwnSlice("web", 0, bed.Endpoints("10.2.0.1", 0, 1)...))
	east.DeleteExport("web")
	west.CreateExport("web")
	for _, m := range []*member{east, west} {
		m.awaitImport("web", "ClusterSetIP[http=80] [{west}]")
		m.awaitSlices("web", "west 10.2.0.1 [http]")
	}
	awaitRest(t, east.Cluster, west.Cluster)
	stop()
	stopEast()

	bed.Step(t, "The import is deleted by hand; the Service is deleted, and comes back headless")
	east.DeleteImport("web")
	east.awaitImport("web", "ClusterSetIP[http=80] [{west}]")
	west.Kubectl("delete", "service", "web")
	west.AwaitCondition("web", "Valid False NoService")
	east.awaitImport("web", "")
	east.awaitSlices("web")
	west.CreateService(bed.HeadlessService("web"))
	east.dns.Await("web", "10.2.0.1")

	bed.Step(t, "It changes its type at once, and back, so that the import changes in place")
	uid := east.GetImport("web").UID
	replace := func(service *corev1.Service) {
		bed.Must(t, west.CoreV1().Services(service.Namespace).Delete(t.Context(), service.Name, metav1.DeleteOptions{}))
		west.CreateService(service)
	}
	replace(bed.Service("web"))
	east.awaitImport("web", "ClusterSetIP[http=80] [{west}]")
	east.dns.Await("web", east.AwaitIPs("web", 1))
	replace(bed.HeadlessService("web"))
	east.awaitImport("web", "Headless[http=80] [{west}]")
	east.dns.Await("web", "10.2.0.1")
	bed.Eventually(t, func() error {
		return bed.Equal("derived Services", east.Kubectl("get", "services", "-l", marks.Derived, "-o", "name"), "")
	})
	bed.Must(t, bed.Equal("the import", east.GetImport("web").UID, uid))
}

func TestConflictsAreSettledAndReportedEverywhere(t *testing.T) {
	t.Parallel()
	east, west := startPair(t, "west")
	older := bed.Service("web")
	older.Spec.SessionAffinity = corev1.ServiceAffinityClientIP
	west.Export(older, "10.2.0.1")
	west.Export(bed.HeadlessService("db"), "10.2.0.3")
	// Creation times count in whole seconds.
	time.Sleep(1100 * time.Millisecond)
	younger := bed.Service("web")
	younger.Spec.Ports = []corev1.ServicePort{{Name: "http", Port: 8080}, {Name: "admin", Port: 90}}
	east.Export(younger, "10.1.0.1")
	for _, m := range []*member{east, west} {
		m.AwaitCondition("web", "Conflict True PortConflict,SessionAffinityConflict: ports: west has http=80/TCP and east has "+
			"http=8080/TCP; west wins, as its export is older. "+
			"east gets traffic only for the port numbers that both it and the import have. "+
			"sessionAffinity: west has ClientIP and east has None; west wins")
		m.awaitImport("web", "ClusterSetIP[http=80 admin=90] [{east} {west}]")
		m.awaitSlices("web", "east 10.1.0.1 []", "west 10.2.0.1 [http]")
	}
	west.DeleteExport("web")
	east.AwaitCondition("web", "Conflict False NoConflicts")
	west.awaitImport("web", "ClusterSetIP[http=8080 admin=90] [{east}]")
	west.awaitSlices("web", "east 10.1.0.1 [http]")

	bed.Step(t, "A headless service's addresses leave out a cluster whose one port lost, but its pods keep their names")
	loser := bed.HeadlessService("db")
	loser.Spec.Ports[0].Port = 8080
	east.Export(loser, "10.1.0.3")
	for _, m := range []*member{east, west} {
		bed.Eventually(t, func() error { return m.dns.Check(dns.TypeA, "pod-0.east."+bed.Domain("db"), "10.1.0.3") })
		m.dns.Await("db", "10.2.0.3")
	}

	bed.Step(t, "Another party's import stays")
	west.CreateImports(bed.Import("theirs", "192.0.2.1"))
	version := west.GetImport("theirs").ResourceVersion
	east.Export(bed.HeadlessService("theirs"), "10.1.0.2")
	west.AwaitEvent("theirs", "ImportManagedElsewhere")
	west.awaitSlices("theirs")
	bed.Must(t, bed.Equal("its version", west.GetImport("theirs").ResourceVersion, version))
	west.DeleteImport("theirs")
	west.dns.Await("theirs", "10.1.0.2")
}

func TestNamesAndNamespaces(t *testing.T) {
	t.Parallel()
	longID := strings.Repeat("w", 31) + "." + strings.Repeat("x", 31)
	long := strings.Repeat("n", 63) + "/" + strings.Repeat("s", 63)
	east, west := startPair(t, longID)
	services := map[string]string{"a-b/c": "10.2.0.1", "a/b-c": "10.2.0.2", "one/db": "10.2.0.3", "two/db": "10.2.0.4", long: "10.2.0.5"}
	for service, addr := range services {
		west.CreateNamespace(bed.Key(service).Namespace, "shared", "yes")
		portless := bed.HeadlessService(service)
		portless.Spec.Ports = nil
		west.Export(portless, addr)
		west.AwaitCondition(service, "Ready True")
	}
	bed.Must(t, bed.Equal("a namespace was made", strings.Contains(east.Kubectl("get", "namespaces"), "one"), false))

	bed.Step(t, "The importing namespaces come later")
	for service, addr := range services {
		east.CreateNamespace(bed.Key(service).Namespace)
		east.dns.Await(service, addr)
	}
	bed.Must(t, east.dns.Check(dns.TypeA, "pod-0."+longID+"."+bed.Domain("one/db"), "10.2.0.3"))

	bed.Step(t, "One is terminating, and then is made again")
	east.Kubectl("delete", "namespace", "one", "--wait=false")
	east.DeleteImport("one/db")
	awaitRest(t, east.Cluster)
	east.awaitImport("one/db", "")
	east.finishNamespace("one")
	east.CreateNamespace("one")
	east.dns.Await("one/db", "10.2.0.3")
	bed.Must(t, bed.Equal("a complaint", strings.Contains(east.controller.Output(), "[WARNING]"), false))

	bed.Step(t, "One leaves the selector")
	west.controller.Stop()
	west.start("--namespace-labels", "shared=yes")
	west.Kubectl("label", "namespace", "two", "shared-")
	west.AwaitCondition("two/db", "Valid False NamespaceNotSelected")
	for _, m := range []*member{east, west} {
		m.awaitImport("two/db", "")
		m.awaitSlices("two/db")
		m.dns.Await("one/db", "10.2.0.3")
	}
}

func TestRestartsAndAHubThatIsDownOrEmptied(t *testing.T) {
	t.Parallel()
	hub := bed.StartCluster(t, bed.ClusterOptions{NoCRD: true})
	eastLink, westLink := hub.NewLink(), hub.NewLink()
	eastLink.Cut()
	east := startMember(t, bed.StartCluster(t, bed.ClusterOptions{}), "east", hub.KubeconfigFor(bed.Login{Server: eastLink.Addr}))
	west := startMember(t, bed.StartCluster(t, bed.ClusterOptions{}), "west", hub.KubeconfigFor(bed.Login{Server: westLink.Addr}))

	bed.Step(t, "The hub is down at start")
	east.Export(bed.HeadlessService("db"), "10.1.0.1")
	east.dns.Await("db", "10.1.0.1")
	east.AwaitCondition("db", "Ready Unknown Pending")
	bed.Must(t, bed.Equal("ready", east.controller.Ready(), true))
	eastLink.Mend()
	west.Export(bed.HeadlessService("db"), "10.2.0.1")
	west.Export(bed.HeadlessService("doomed"), "10.2.0.2")
	west.Export(bed.HeadlessService("kept"), "10.2.0.3")
	for service, want := range map[string]string{"db": "10.1.0.1, 10.2.0.1", "doomed": "10.2.0.2", "kept": "10.2.0.3"} {
		east.dns.Await(service, want)
		west.dns.Await(service, want)
	}
	east.dns.Watch(bed.Domain("kept"), "10.2.0.3")

	bed.Step(t, "A restart writes nothing")
	awaitRest(t, hub, east.Cluster, west.Cluster)
	writes := hub.Writes() + east.WritesButConfigMaps()
	east.controller.Stop()
	east.start()
	bed.Consistently(t, 3*time.Second, func() error { return bed.Equal("writes", hub.Writes()+east.WritesButConfigMaps(), writes) })

	bed.Step(t, "The hub is emptied while one member is stopped, and the other restarts cut off from it")
	west.controller.Stop()
	hub.Kubectl("delete", "configmaps,leases", "-l", "clusterset.local/member")
	east.controller.AwaitMetric(1, "hub_up")
	bed.Consistently(t, 5*time.Second, func() error { return east.dns.Check(dns.TypeA, bed.Domain("db"), "10.1.0.1, 10.2.0.1") })
	east.controller.Stop()
	eastLink.Cut()
	east.start()
	east.PutSlices(bed.OwnSlice("db", 0, bed.Endpoints("10.1.0.9", 0, 1)...))
	east.dns.Await("db", "10.1.0.9, 10.2.0.1")

	bed.Step(t, "What was deleted meanwhile goes, though no member saw it leave the hub")
	west.DeleteExport("doomed")
	west.Kubectl("delete", "endpointslice", "db-own-0")
	west.start()
	west.awaitImport("doomed", "")
	eastLink.Mend()
	east.awaitImport("doomed", "")
	east.dns.Await("db", "10.1.0.9")
	west.dns.Await("db", "10.1.0.9")
}

func TestTheSweepAtStartSparesAnExportThatItsWatchHasNotShown(t *testing.T) {
	t.Parallel()
	east := startMember(t, bed.StartCluster(t, bed.ClusterOptions{}), "east", "")
	east.Export(bed.HeadlessService("db"), "10.1.0.1")
	east.Export(bed.HeadlessService("swept"), "10.1.0.2")
	east.dns.Await("db", "10.1.0.1")
	east.dns.Await("swept", "10.1.0.2")
	east.AwaitCondition("db", "Ready True")
	east.controller.Stop()
	records := func() string { return east.Kubectl("get", "configmaps", "-o", "jsonpath={.items[*].data.service}") }
	uid := east.GetImport("db").UID
	east.DeleteExport("swept")

	// To the controller's informer, the export db is yet to be made.
	lagging := east.Intercept(func(w http.ResponseWriter, r *http.Request, passOn http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/serviceexports") {
			r.URL.RawQuery += "&fieldSelector=metadata.name!%3Ddb"
		}
		passOn.ServeHTTP(w, r)
	})
	east.start("--kubeconfig", east.KubeconfigFor(bed.Login{Server: lagging}))
	east.awaitImport("swept", "")
	bed.Consistently(t, 2*time.Second, func() error { return bed.Equal("on the hub", records(), "default/db default/db") })
	bed.Must(t, bed.Equal("the import", east.GetImport("db").UID, uid))
	bed.Must(t, east.dns.Check(dns.TypeA, bed.Domain("db"), "10.1.0.1"))
}

func TestLargeAndBadRecordsBlockNoOthers(t *testing.T) {
	t.Parallel()
	east, west := startPair(t, "west")
	const parts, each = 50, 1000
	east.CreateService(bed.HeadlessService("huge"))
	for part := range parts {
		east.PutSlices(bed.OwnSlice("huge", part, bed.Endpoints(fmt.Sprintf("10.%d.0.1", 100+part), part*each, each)...))
	}
	east.CreateExport("huge")
	east.AwaitCondition("huge", "Ready True")
	west.dns.AwaitMetric(parts*each, "endpoints", `state="ready"`)
	bed.Must(t, west.dns.Check(dns.TypeA, "pod-49999.east."+bed.Domain("huge"), "10.149.3.232"))

	bed.Step(t, "A slice that is too large for the hub, and labels that no import could have")
	heavy := bed.Endpoints("10.3.0.1", 0, each)
	for i := range heavy {
		heavy[i].Zone = new(strings.Repeat("z", 1100))
	}
	east.Export(bed.HeadlessService("heavy"), "10.1.0.1")
	east.PutSlices(bed.OwnSlice("heavy", 1, heavy...))
	east.AwaitCondition("heavy", "Ready False Failed: The export is incomplete: its slice record takes")
	west.dns.Await("heavy", "10.1.0.1")
	east.Export(bed.HeadlessService("odd"), "10.1.0.2")
	west.dns.Await("odd", "10.1.0.2")
	east.Kubectl("patch", "serviceexport", "odd", "--type=merge", "-p", `{"spec":{"exportedLabels":{"not a key":"x"}}}`)
	east.AwaitCondition("odd", "Valid False InvalidExport: The service cannot be exported: exportedLabels")

	bed.Step(t, "A record of a later format is left alone by its member, and takes nothing from the others")
	east.Export(bed.HeadlessService("later"), "10.1.0.3")
	west.dns.Await("later", "10.1.0.3")
	record := "configmap/" + hub.ExportName("east", bed.Key("later"))
	east.Kubectl("patch", record, "-p", `{"data":{"format":"2"}}`)
	east.AwaitCondition("later", "Ready False Failed: The export is incomplete: the hub's ConfigMap clusterset-export.")
	west.controller.AwaitOutput(`from east for default/later: it has format "2"`)
	west.controller.AwaitMetric(1, "unreadable_records")
	east.Export(bed.HeadlessService("good"), "10.1.0.4")
	west.dns.Await("good", "10.1.0.4")
	west.awaitImport("odd", "")
	bed.Must(t, west.dns.Check(dns.TypeA, bed.Domain("later"), "10.1.0.3"))
	bed.Must(t, bed.Equal("its format", east.Kubectl("get", record, "-o", "jsonpath={.data.format}"), "2"))

	bed.Step(t, "A damaged one is written again")
	east.Kubectl("patch", record, "-p", `{"data":{"format":"1","export":"{"}}`)
	east.AwaitCondition("later", "Ready True")
	west.controller.AwaitMetric(0, "unreadable_records")
}

const clusterProperty = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
	metadata: {name: clusterproperties.about.k8s.io, annotations: {api-approved.kubernetes.io: "unapproved, a test"}},
	spec: {group: about.k8s.io, scope: Cluster, names: {plural: clusterproperties, kind: ClusterProperty}, versions: [
		{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

func TestTheControllersIDAndCRDs(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{NoCRD: true})
	refuses := func(cause string, flags ...string) {
		t.Helper()
		controller := cluster.StartController(flags...)
		bed.Must(t, bed.Equal("exit code", controller.Wait(), 1))
		controller.AwaitOutput(cause)
	}
	refuses("the cluster has no ID")
	refuses("at most 63 characters", "--cluster-id", strings.Repeat("a", 40)+"."+strings.Repeat("b", 40))
	refuses("--namespace-labels", "--namespace-labels", "a b")
	cluster.Apply(clusterProperty)
	cluster.Kubectl("wait", "--for=condition=Established", "crd/clusterproperties.about.k8s.io")
	cluster.Apply(
		"{apiVersion: about.k8s.io/v1alpha1, kind: ClusterProperty, metadata: {name: cluster.clusterset.k8s.io}, spec: {value: east}}",
	)
	refuses("make them the same", "--cluster-id", "west")

	m := &member{Cluster: cluster, t: t, controller: cluster.StartController()}
	m.controller.AwaitOutput("CRD is missing: install it")
	bed.Must(t, bed.Equal("ready", m.controller.Ready(), false))
	cluster.InstallCRD()
	for _, crd := range []string{mcs.ServiceImportFullName, mcs.ServiceExportFullName} {
		cluster.Kubectl("patch", "crd", crd, "--type=json", "-p", `[{"op":"replace","path":"/spec/versions/1/served","value":false}]`)
		bed.Eventually(t, func() error {
			resource, _, _ := strings.Cut(crd, ".")
			err := cluster.Discovery().RESTClient().Get().AbsPath("/apis", mcs.GroupVersion.String(), resource).Do(t.Context()).Error()
			return bed.Equal("v1beta1 is withdrawn", kube.NotServed(err), true)
		})
	}
	cluster.Export(bed.Service("web"), "10.1.0.1")
	cluster.AwaitCondition("web", "Ready True")
	m.awaitImport("web", "ClusterSetIP[http=80] [{east}]")
}

func TestAnOldCRDThatDropsFieldsCausesNoPatches(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	edits := []string{`{"op":"remove","path":"/spec/versions/1"}`, `{"op":"replace","path":"/spec/versions/0/storage","value":true}`}
	dropped := []string{
		"spec.ipFamilies",
		"spec.internalTrafficPolicy",
		"spec.trafficDistribution",
		"status.conditions",
		"status.endpointSliceObjects",
	}
	for _, field := range dropped {
		path := "/spec/versions/0/schema/openAPIV3Schema/properties/" + strings.Replace(field, ".", "/properties/", 1)
		edits = append(edits, fmt.Sprintf(`{"op":"remove","path":%q}`, path))
	}
	old := cluster.Kubectl("patch", "crd", mcs.ServiceImportFullName, "--dry-run=client", "-o", "json",
		"--type=json", "-p", "["+strings.Join(edits, ",")+"]")
	cluster.Kubectl("delete", "crd", mcs.ServiceImportFullName)
	cluster.Kubectl("create", "-f", bed.WriteFile(t, filepath.Join(t.TempDir(), "crd.json"), old))
	cluster.Kubectl("wait", "--for=condition=Established", "crd/"+mcs.ServiceImportFullName)

	var patches atomic.Int32
	counting := cluster.Intercept(func(w http.ResponseWriter, r *http.Request, passOn http.Handler) {
		if r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/serviceimports/") {
			patches.Add(1)
		}
		passOn.ServeHTTP(w, r)
	})
	m := startMember(t, cluster, "east", "", "--kubeconfig", cluster.KubeconfigFor(bed.Login{Server: counting}))
	service := bed.HeadlessService("db")
	service.Spec.TrafficDistribution = new(corev1.ServiceTrafficDistributionPreferSameZone)
	m.Export(service, "10.1.0.1")
	for _, field := range dropped {
		m.controller.AwaitOutput("The ServiceImport CRD drops " + field)
	}
	awaitRest(t, cluster)
	before := patches.Load()
	for _, addr := range []string{"10.1.0.2", "10.1.0.3"} {
		m.PutSlices(bed.OwnSlice("db", 0, bed.Endpoints(addr, 0, 1)...))
		m.dns.Await("db", addr)
	}
	bed.Must(t, bed.Equal("patches of the import", patches.Load(), before))
}
