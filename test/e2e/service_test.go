package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/clusterset/clusterset/internal/dns/cases"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/model/routing"
	"github.com/clusterset/clusterset/test/bed"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

func derivedService(t *testing.T, cluster *bed.Cluster, service string) *corev1.Service {
	t.Helper()
	name := cluster.GetImport(service).Annotations["clusterset.local/derived-service"]
	derived, err := cluster.CoreV1().Services("default").Get(t.Context(), name, metav1.GetOptions{})
	bed.Must(t, err)
	return derived
}

// awaitCopies waits until the copied endpoints of the import web are as described, each as "address ports node=… hints=…".
func awaitCopies(t *testing.T, cluster *bed.Cluster, want ...string) {
	t.Helper()
	bed.Eventually(t, func() error {
		copies, err := cluster.DiscoveryV1().EndpointSlices("default").List(t.Context(), metav1.ListOptions{
			LabelSelector: "clusterset.local/import=web,!" + mcs.LabelServiceName,
		})
		bed.Must(t, err)
		var got []string
		for _, slice := range copies.Items {
			var ports []string
			for _, port := range slice.Ports {
				ports = append(ports, fmt.Sprint(*port.Name, ":", *port.Port))
			}
			for _, endpoint := range slice.Endpoints {
				hints := ptr.Deref(endpoint.Hints, discoveryv1.EndpointHints{})
				got = append(
					got,
					fmt.Sprintf(
						"%s %v node=%s hints=%v%v",
						endpoint.Addresses[0],
						ports,
						ptr.Deref(endpoint.NodeName, ""),
						hints.ForNodes,
						hints.ForZones,
					),
				)
			}
		}
		return bed.Equal("copies", cases.Sorted(got...), cases.Sorted(want...))
	})
}

func createService(t *testing.T, cluster *bed.Cluster, name, clusterIP string) {
	t.Helper()
	bed.Eventually(t, func() error {
		_, err := cluster.CoreV1().Services("default").Create(t.Context(), &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{
				Name: name,
			},
			Spec: corev1.ServiceSpec{ClusterIP: clusterIP, Ports: []corev1.ServicePort{{Name: "http", Port: 80}}},
		}, metav1.CreateOptions{})
		return err
	})
}

func TestDerivedServiceFollowsTheImport(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	remote := bed.Slice("web", "west", 0, bed.Placed("10.2.0.1", "node-1", "zone-b"))
	remote.Ports = append(remote.Ports, discoveryv1.EndpointPort{Name: new("admin"), Port: new(int32(9090))})
	cluster.PutSlices(bed.Slice("web", "east", 0, bed.Placed("10.1.0.1", "node-1", "zone-a"), bed.Placed("10.1.0.2", "node-2", "")), remote)
	portless, odd := bed.Import("portless"), bed.Import("9"+strings.Repeat("x", 62))
	portless.Spec.Ports = []mcs.ServicePort{}
	odd.Spec.Ports = []mcs.ServicePort{
		{Port: 80},
		{Name: "again", Port: 80},
		{Name: "web", Port: 81, Protocol: "HTTP"},
		{Name: "ok", Port: 82, AppProtocol: new("not valid")},
	}
	cluster.CreateImports(bed.Import("web"), bed.Import("theirs", "192.0.2.1"), portless, odd, withFamilies(bed.Import("six"), "IPv6", "IPv4"))
	server := cluster.Serve("allocate service", "cluster_id east")

	bed.Step(t, "Each import gets a Service and copies")
	addr := cluster.AwaitIPs("web", 1)
	server.Await("web", addr)
	stop := server.Watch(bed.Domain("web"), addr)
	service := derivedService(t, cluster, "web")
	bed.Must(
		t,
		bed.Equal(
			"the Service",
			fmt.Sprint(service.Spec.ClusterIP, service.Spec.Selector, service.OwnerReferences[0].UID),
			fmt.Sprint(addr, map[string]string{}, cluster.GetImport("web").UID),
		),
	)
	awaitCopies(
		t,
		cluster,
		"10.1.0.1 [http:8080] node=node-1 hints=[][]",
		"10.1.0.2 [http:8080] node=node-2 hints=[][]",
		"10.2.0.1 [http:8080] node=none.clusterset.invalid hints=[][]",
	)
	cluster.AwaitIPs("portless", 1)
	cluster.AwaitIPs(odd.Name, 1)
	cluster.AwaitEvent(odd.Name, "PortNotRoutable")
	bed.Must(t, bed.Equal("IPv6 first", strings.HasPrefix(cluster.AwaitIPs("six", 2), "fd00:96:"), true))
	bed.Must(
		t,
		bed.Equal("another party's import", fmt.Sprint(cluster.IPs("theirs"), cluster.GetImport("theirs").Annotations), "192.0.2.1map[]"),
	)

	bed.Step(t, "Ports, families and traffic settings follow the import")
	cluster.PatchImport("web", `{"spec":{"ports":[{"name":"http","port":81},{"name":"admin","port":90}],"ipFamilies":["IPv4","IPv6"],
		"sessionAffinity":"ClientIP","internalTrafficPolicy":"Local","trafficDistribution":"PreferSameNode"}}`)
	both := cluster.AwaitIPs("web", 2)
	spec := derivedService(t, cluster, "web").Spec
	bed.Must(t, bed.Equal(
		"the Service",
		fmt.Sprintln(
			strings.Join(spec.ClusterIPs, ","),
			spec.Ports[0].Port,
			spec.Ports[1].Port,
			spec.SessionAffinity,
			*spec.InternalTrafficPolicy,
			*spec.TrafficDistribution,
		),
		both+" 81 90 ClientIP Local PreferSameNode\n",
	))
	awaitCopies(t, cluster,
		"10.1.0.1 [http:8080] node=node-1 hints=[{node-1}][{zone-a}]",
		"10.1.0.2 [http:8080] node=node-2 hints=[{node-2}][{none.clusterset.invalid}]",
		"10.2.0.1 [http:8080 admin:9090] node=none.clusterset.invalid hints=[{none.clusterset.invalid}][{zone-b}]")
	awaitRest(t, cluster)

	bed.Step(t, "A deleted Service and a wiped import get the same address back")
	cluster.Kubectl("delete", "service", service.Name)
	cluster.Kubectl("wait", "--for=create", "service/"+service.Name)
	bed.Must(t, bed.Equal("after the Service was deleted", strings.Join(derivedService(t, cluster, "web").Spec.ClusterIPs, ","), both))
	awaitRest(t, cluster)
	cluster.PatchImport(
		"web",
		`{"metadata":{"annotations":null},"spec":{"ips":null,"ipFamilies":["IPv4"],"trafficDistribution":"Unheard-of"}}`,
	)
	bed.Must(t, bed.Equal("after a wipe", cluster.AwaitIPs("web", 1), addr))
	cluster.Kubectl("delete", "endpointslice", "web-east-0")
	awaitCopies(t, cluster, "10.2.0.1 [http:8080 admin:9090] node=none.clusterset.invalid hints=[][]")
	stop()

	bed.Step(t, "A copy that has lost its labels is reported, and made again once it is deleted")
	cluster.Kubectl("label", "endpointslice", "-l", "clusterset.local/import=web", "clusterset.local/import-")
	cluster.AwaitEvent("web", "NameTaken")
	cluster.Kubectl("delete", "endpointslice", "-l", "kubernetes.io/service-name="+service.Name)
	awaitCopies(t, cluster, "10.2.0.1 [http:8080 admin:9090] node=none.clusterset.invalid hints=[][]")

	bed.Step(t, "An address that a stranger has taken is replaced, and a stranger's Service is left alone")
	server.Signal(syscall.SIGSTOP)
	cluster.Kubectl("delete", "service", service.Name)
	createService(t, cluster, "stranger", addr)
	name := derivedService(t, cluster, "portless").Name
	cluster.Kubectl("delete", "service", name)
	createService(t, cluster, name, "")
	server.Signal(syscall.SIGCONT)
	cluster.AwaitEvent("web", "AddressReplaced")
	bed.Eventually(t, func() error {
		return bed.Equal("the new address", cluster.IPs("web"), derivedService(t, cluster, "web").Spec.ClusterIP)
	})
	cluster.AwaitEvent("portless", "NameTaken")
	cluster.AwaitIPs("portless", 0)

	bed.Step(t, "Services go with their imports, or when those turn headless")
	cluster.PatchImport("web", `{"spec":{"type":"Headless"}}`)
	for _, gone := range []string{"portless", "six", odd.Name} {
		cluster.DeleteImport(gone)
	}
	cluster.AwaitIPs("web", 0)
	awaitCopies(t, cluster)
	bed.Eventually(t, func() error {
		return bed.Equal("Services", cluster.Kubectl("get", "services", "-o", "name"), "service/"+name+"\nservice/kubernetes\nservice/stranger\n")
	})
	bed.Must(
		t,
		bed.Equal(
			"the imported slice's generation",
			cluster.Kubectl("get", "endpointslice", "web-west-0", "-o", "jsonpath={.metadata.generation}"),
			"1",
		),
	)
}

func routingOf(cluster *bed.Cluster, service string) routing.Status {
	return routing.Parse(cluster.GetImport(service).Annotations[marks.Routing])
}

func awaitRouting(t *testing.T, cluster *bed.Cluster, service string, want routing.Status) {
	t.Helper()
	bed.Eventually(t, func() error {
		return bed.Equal("the status of "+service, routingOf(cluster, service).String(), want.String())
	})
}

// The import here is another controller's, so only the plugin runs.
func TestTheRoutingStatusSaysWhatKubeProxyHas(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	server := cluster.Serve("allocate service", "cluster_id east")

	bed.Step(t, "The status comes with the address")
	cluster.PutSlices(bed.Slice("web", "west", 0, bed.Endpoints("10.2.0.1", 0, 1)...))
	cluster.CreateImports(bed.Import("web"))
	addrs := model.SplitAddrs(cluster.AwaitIPs("web", 1))
	want := routing.Status{State: routing.Routed, Service: derivedService(t, cluster, "web").Name, Addrs: addrs}
	bed.Must(t, bed.Equal("the first status", routingOf(cluster, "web").String(), want.String()))

	bed.Step(t, "A quota refuses the copy that would take a drained member's traffic")
	const resource = "count/endpointslices.discovery.k8s.io"
	cluster.Kubectl("create", "quota", "tight", "--hard="+resource+"=3")
	setQuota := func(hard int) {
		// No quota controller runs here, so the test fills in the status.
		status := fmt.Sprintf(`{"status":{"hard":{%q:"%d"},"used":{%[1]q:"2"}}}`, resource, hard)
		cluster.Kubectl("patch", "resourcequota", "tight", "--subresource=status", "--type=merge", "-p", status)
	}
	setQuota(3)
	cluster.PutSlices(bed.Slice("web", "east", 0, bed.Endpoints("10.1.0.1", 0, 1)...))
	cluster.Kubectl("annotate", "serviceimport", "web", marks.Members+"=west=drained")
	want.Members = model.ParseMembers("west=drained")
	refused := want
	refused.State, refused.Lagging = routing.OutOfDate, []string{"east", "west"}
	refused.Cause = routing.Cause{
		Reason: "QuotaExceeded", Quota: "tight", Message: "the ResourceQuota default/tight allows no more than 3 of " + resource,
	}
	awaitRouting(t, cluster, "web", refused)
	bed.Must(t, bed.Equal("the drain is confirmed", routing.Reflects(cluster.GetImport("web"), "west"), false))

	bed.Step(t, "The quota is raised")
	setQuota(10)
	awaitRouting(t, cluster, "web", want)
	bed.Must(t, bed.Equal("the drain is confirmed", routing.Reflects(cluster.GetImport("web"), "west"), true))
	bed.Must(t, bed.Equal("it is reported as a setting", strings.Contains(server.Output(), marks.Routing), false))

	bed.Step(t, "An undrain is not confirmed while the plugin is down")
	server.Stop()
	cluster.Kubectl("annotate", "serviceimport", "web", marks.Members+"-")
	bed.Must(t, bed.Equal("the undrain is confirmed", routing.Reflects(cluster.GetImport("web"), "west"), false))
	cluster.Serve("allocate service", "cluster_id east")
	want.Members = nil
	awaitRouting(t, cluster, "web", want)

	bed.Step(t, "The status goes with the Service")
	cluster.PatchImport("web", `{"spec":{"type":"Headless"}}`)
	awaitRouting(t, cluster, "web", routing.Status{})
}

func TestDerivedServicesOnASingleStackCluster(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{ServiceRanges: "10.96.0.0/24"})
	local := bed.Import("local")
	local.Spec.InternalTrafficPolicy = new(corev1.ServiceInternalTrafficPolicyLocal)
	cluster.CreateImports(
		local,
		withFamilies(bed.Import("six"), "IPv6"),
		withFamilies(bed.Import("six-first"), "IPv6", "IPv4"),
		withFamilies(bed.Import("four-first"), "IPv4", "IPv6"),
	)
	cluster.Serve("allocate service")
	cluster.AwaitEvent("local", "LocalPolicyWithoutClusterID")
	for service, count := range map[string]int{"six": 0, "six-first": 1, "four-first": 1} {
		cluster.AwaitEvent(service, "IPFamilyUnavailable")
		cluster.AwaitIPs(service, count)
	}
	awaitRest(t, cluster)
}

func TestMoreSlicesThanOneSyncWritesAreAllCopiedAndRemoved(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	var want []string
	for i := range 2*reconcile.BatchSize + 1 {
		addr := fmt.Sprint("10.1.0.", 1+i)
		cluster.PutSlices(bed.Slice("web", "west", i, bed.Endpoints(addr, i, 1)...))
		want = append(want, addr+" [http:8080] node=none.clusterset.invalid hints=[][]")
	}
	cluster.CreateImports(bed.Import("web"))
	cluster.Serve("allocate service")
	awaitCopies(t, cluster, want...)
	awaitRest(t, cluster)
	cluster.DeleteImport("web")
	awaitCopies(t, cluster)
}

func TestLocality(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	const nodeOne, podOne, podTwo, podThree, podFour, stranger = "127.0.1.1", "127.0.2.1", "127.0.2.2", "127.0.2.3", "127.0.2.4", "127.0.9.9"
	for i, zone := range []string{"a", "a", "b", "c"} {
		node := fmt.Sprint("node-", i+1)
		cluster.CreateNode(node, zone, fmt.Sprint("127.0.1.", i+1))
		cluster.CreateRunningPod(fmt.Sprint("client-", i+1), node, fmt.Sprint("127.0.2.", i+1))
	}
	cluster.CreateImports(bed.Headless("db"))
	cluster.PutSlices(
		bed.Slice(
			"db",
			"east",
			0,
			bed.Placed("10.1.0.1", "node-1", "a"),
			bed.Placed("10.1.0.5", "node-5", "a"),
			bed.Placed("10.1.0.6", "node-6", "d"),
		),
		bed.Slice("db", "west", 0, bed.Placed("10.2.0.1", "node-1", "a"), bed.Placed("10.2.0.2", "node-2", "b")),
	)
	server := bed.StartCoreDNS(t, bed.Block(bed.Plugin("kubeconfig "+cluster.Kubeconfig, "cluster_id east", "locality"), "cache 30"))
	expect := func(qtype uint16, name string, want map[string]string) {
		t.Helper()
		bed.Eventually(t, func() error {
			for client, result := range want {
				if err := bed.Equal("from "+client, cases.Result(server.Ask(bed.Question{Type: qtype, Name: name, From: client})), result); err != nil {
					return err
				}
			}
			return nil
		})
	}
	db := bed.Domain("db")
	const all, zoneA, local = "10.1.0.1, 10.1.0.5, 10.1.0.6, 10.2.0.1, 10.2.0.2", "10.1.0.1, 10.1.0.5, 10.2.0.1", "10.1.0.1, 10.1.0.5, 10.1.0.6"

	bed.Step(t, "Without a setting every client gets all endpoints")
	expect(dns.TypeA, db, map[string]string{podOne: all})

	bed.Step(t, "trafficDistribution prefers the client's node or zone")
	cluster.PatchImport("db", `{"spec":{"trafficDistribution":"PreferSameNode"}}`)
	expect(
		dns.TypeA,
		db,
		map[string]string{podOne: "10.1.0.1", nodeOne: "10.1.0.1", podTwo: zoneA, podThree: "10.2.0.2", podFour: local, stranger: all},
	)
	expect(dns.TypeSRV, "_http._tcp."+db, map[string]string{podOne: "8080 10-1-0-1.east." + db, podThree: "8080 10-2-0-2.west." + db})
	cluster.PatchImport("db", `{"spec":{"trafficDistribution":"PreferClose"}}`)
	expect(dns.TypeA, db, map[string]string{podOne: zoneA, podThree: "10.2.0.2", podFour: local})
	cluster.Kubectl("label", "--overwrite", "node", "node-4", "topology.kubernetes.io/zone=b")
	cluster.Kubectl("delete", "pod", "client-3", "--force")
	expect(dns.TypeA, db, map[string]string{podFour: "10.2.0.2", podThree: all})
	cluster.PatchImport("db", `{"spec":{"trafficDistribution":"Unheard-of"}}`)
	expect(dns.TypeA, db, map[string]string{podOne: all})

	bed.Step(t, "internalTrafficPolicy Local keeps to the client's node")
	cluster.PatchImport("db", `{"spec":{"internalTrafficPolicy":"Local"}}`)
	expect(dns.TypeA, db, map[string]string{podOne: "10.1.0.1", podTwo: "NODATA", stranger: all})
	expect(dns.TypeA, "10-2-0-2.west."+db, map[string]string{podOne: "10.2.0.2"})
}

func TestADerivedAddressOutlivesItsImportAndASlowAPIServer(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	server := cluster.Serve("allocate service")
	deleteBoth := func() (addr string) {
		addr = cluster.AwaitIPs("web", 1)
		derived := "service/" + derivedService(t, cluster, "web").Name
		cluster.Kubectl("wait", `--for=jsonpath={.metadata.annotations.clusterset\.local/addresses}=`+addr, derived)
		cluster.DeleteImport("web")
		cluster.Kubectl("wait", "--for=delete", derived)
		return addr
	}

	bed.Step(t, "The import is deleted and made again")
	cluster.CreateImports(bed.Import("web"))
	addr := deleteBoth()
	cluster.CreateImports(bed.Import("web"))
	bed.Must(t, bed.Equal("the address of the new import", cluster.AwaitIPs("web", 1), addr))

	bed.Step(t, "The API server has yet to free the address")
	deleteBoth()
	cluster.Apply("{apiVersion: networking.k8s.io/v1, kind: IPAddress, metadata: {name: " + addr +
		"}, spec: {parentRef: {resource: services, namespace: default, name: deleted}}}")
	cluster.CreateImports(bed.Import("web"))
	cluster.AwaitEvent("web", "AddressNotFreedYet")
	cluster.Kubectl("delete", "ipaddress", addr)
	server.Await("web", addr)

	bed.Step(t, "Another Service has taken it")
	deleteBoth()
	createService(t, cluster, "squatter", addr)
	cluster.CreateImports(bed.Import("web"))
	cluster.AwaitEvent("web", "AddressReplaced")
}
