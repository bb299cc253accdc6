package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

func TestThePolicyKeepsRouteToThePool(t *testing.T) {
	t.Parallel()
	o := newOperator(t, bed.ClusterOptions{ServiceRanges: "10.96.0.0/16"})
	server := o.deploy("clusterID=east", "allocate.mode=pool", "allocate.cidrs={243.0.0.0/24,fd00:243::/64}", "allocate.route=true")
	o.ExpectCLI(0, "enable --yes")

	bed.Step(t, "A pool's address is routed")
	o.PutSlices(bed.Slice("web", "east", 0, bed.Endpoints("10.1.0.1", 0, 1)...))
	o.CreateImports(bed.Import("web"))
	addr := o.AwaitIPs("web", 1)
	server.Await("web", addr)
	name := marks.DerivedKey(bed.Key("web")).Name
	o.Kubectl("wait", "--for=create", "service/"+name)
	o.Kubectl("wait", "--for=jsonpath={.status.loadBalancer.ingress[0].ip}="+addr, "service/"+name)
	o.ExpectCLI(0, "diagnose", "^(NOTE .shortcut.*\n.*\n)?No problems found")

	bed.Step(t, "The policy refuses other addresses and other kinds of Service")
	client, err := kube.Connect(kube.Target{Kubeconfig: o.AccountKubeconfig(bed.ChartNamespace, "clusterset")})
	bed.Must(t, err)
	services := client.CoreV1().Services("default")
	service, err := services.Get(t.Context(), name, metav1.GetOptions{})
	bed.Must(t, err)
	dryRun := metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}}
	for _, ingress := range []corev1.LoadBalancerIngress{{IP: "243.0.1.1"}, {IP: "fd00:244::1"}, {Hostname: "example.com"}} {
		edited := service.DeepCopy()
		edited.Status.LoadBalancer.Ingress = append(edited.Status.LoadBalancer.Ingress, ingress)
		_, err = services.UpdateStatus(t.Context(), edited, dryRun)
		expectError(t, err, "only the pool's addresses")
	}
	for _, edit := range []func(*corev1.ServiceSpec){
		func(spec *corev1.ServiceSpec) { spec.ExternalIPs = []string{"192.0.2.1"} },
		func(spec *corev1.ServiceSpec) { spec.LoadBalancerIP = "192.0.2.1" },
		func(spec *corev1.ServiceSpec) { spec.Ports[0].NodePort = 30080 },
	} {
		edited := service.DeepCopy()
		edit(&edited.Spec)
		_, err = services.Update(t.Context(), edited, dryRun)
		expectError(t, err, "only Services of its own load-balancer class")
	}

	bed.Step(t, "k3s's ServiceLB cannot wipe the address, and `route` is refused where nothing would stop it")
	o.Kubectl("create", "serviceaccount", "-n", "kube-system", "svclb")
	expectRefusal(t, o.Kubeconfig, "only clusterset may take an address off",
		"patch", "service", name, "--subresource=status", "-p", `{"status":{"loadBalancer":{"ingress":null}}}`)
	o.ExpectCLI(0, "diagnose")
	unguarded, err := bed.Helm(t, "upgrade", "clusterset", bed.Repo("deploy", "chart"), "--kubeconfig", o.Kubeconfig,
		"--namespace", bed.ChartNamespace, "--reuse-values", "--set", "admissionPolicy=false").CombinedOutput()
	bed.Must(t, bed.Equal("the chart refuses", err != nil && strings.Contains(string(unguarded), "ServiceLB would wipe"), true))
	o.Kubectl("delete", "validatingadmissionpolicybinding", "route.clusterset.clusterset")
	o.ExpectCLI(1, "diagnose", "k3s's ServiceLB wipes the address")
	o.Kubectl("delete", "serviceaccount", "-n", "kube-system", "svclb")

	bed.Step(t, "What cannot be routed is told")
	o.CreateImports(bed.Import("twin", addr), withFamilies(bed.Import("six"), "IPv6"))
	o.PatchImport("web", `{"spec":{"internalTrafficPolicy":"Local"}}`)
	o.AwaitEvent("twin", "AddressNotRouted")
	o.AwaitEvent("six", "AddressNotRouted")
	o.AwaitEvent("web", "TrafficPolicyNotHonored")
	o.ExpectCLI(1, "diagnose", "default/twin: no Service routes", "default/six: no Service routes")
	o.ExpectCLI(0, "status", "twin .* NotRouted", "web .* Serving")
	o.Kubectl("delete", "service", name)
	o.Kubectl("wait", "--for=create", "service/"+name)
	o.Kubectl("wait", "--for=jsonpath={.status.loadBalancer.ingress[0].ip}="+addr, "service/"+name)
	routed := o.Kubectl("get", "services", "-l", marks.Import+"!=six", "-o", "jsonpath={.items[*].status.loadBalancer.ingress[*].ip}")
	bed.Must(t, bed.Equal("routed", routed, addr))
}

func TestAnAddressThatLeadsNowhereSaysSo(t *testing.T) {
	t.Parallel()
	o := newOperator(t, bed.ClusterOptions{Flags: []string{"--feature-gates=PreferSameTrafficDistribution=false"}})
	server := o.deploy("clusterID=east", "allocate.mode=service", "clusterNames=true")

	bed.Step(t, "No slices, and slices whose port has another name")
	misnamed := bed.Slice("misnamed", "east", 0, bed.Endpoints("10.1.0.1", 0, 1)...)
	misnamed.Ports[0].Name = new("web")
	o.PutSlices(misnamed)
	o.CreateImports(bed.Import("bare"), bed.Import("misnamed"))
	o.AwaitEvent("bare", "NoBackend")
	o.AwaitEvent("misnamed", "NoBackend")
	o.ExpectCLI(0, "status", "bare .* NoBackend", "misnamed .* NoBackend")
	o.ExpectCLI(0, "explain misnamed", `Warning: .* no IPv4 slice has a TCP port named "http"`)
	o.ExpectCLI(1, "diagnose", "default/bare: traffic to its address reaches nothing: no EndpointSlice")
	o.PutSlices(bed.Slice("misnamed", "east", 0, bed.Endpoints("10.1.0.1", 0, 1)...))
	o.ExpectCLI(0, "status", "misnamed .* Serving")
	o.ExpectCLI(0, "explain east.misnamed.default.svc.clusterset.local", "10.1.0.1")
	bed.Eventually(t, func() error { return server.Check(dns.TypeA, "east."+bed.Domain("misnamed"), "10.1.0.1") })

	bed.Step(t, "An API server that refuses the newer distributions")
	for service, distribution := range map[string]string{"zone": "PreferSameZone", "node": "PreferSameNode"} {
		imp := bed.Import(service)
		imp.Spec.TrafficDistribution = &distribution
		o.CreateImports(imp)
		server.Await(service, o.AwaitIPs(service, 1))
		got := o.Kubectl("get", "service", marks.DerivedKey(bed.Key(service)).Name, "-o", "jsonpath={.spec.trafficDistribution}")
		bed.Must(t, bed.Equal("the distribution for "+distribution, got, "PreferClose"))
	}
	o.AwaitEvent("node", "TrafficPolicyNotHonored")

	bed.Step(t, "Unknown values are reported once")
	o.PatchImport("misnamed", `{"metadata":{"annotations":{"clusterset.local/prefer":"near"}},"spec":{"trafficDistribution":"PreferFar"}}`)
	server.AwaitOutput(`"PreferFar"`)
	o.PutSlices(bed.Slice("misnamed", "east", 0, bed.Endpoints("10.1.0.2", 0, 1)...))
	bed.Eventually(t, func() error { return server.Check(dns.TypeA, "east."+bed.Domain("misnamed"), "10.1.0.2") })
	for _, value := range []string{`"near"`, `"PreferFar"`} {
		bed.Must(t, bed.Equal("reports of "+value, strings.Count(server.Output(), value), 1))
	}

	bed.Step(t, "A terminating namespace loses its Service")
	o.CreateNamespace("doomed")
	o.CreateImports(bed.Import("doomed/web"))
	server.Await("doomed/web", o.AwaitIPs("doomed/web", 1))
	o.Kubectl("delete", "namespace", "doomed", "--wait=false")
	// Admission learns of the deletion a moment later, and until then the Service comes back.
	bed.Eventually(t, func() error {
		o.Kubectl("delete", "services", "--all", "-n", "doomed")
		return server.Check(dns.TypeA, bed.Domain("doomed/web"), "NODATA")
	})
	server.AwaitOutput("its namespace is being deleted")
}

func TestWhatOtherClustersGetInPlaceOfPods(t *testing.T) {
	t.Parallel()
	east, west := startPair(t, "west")
	choose := func(service, value string) {
		east.Kubectl("annotate", "--overwrite", "serviceexport", service, marks.Endpoints+"="+value)
	}
	const notReady = "Ready False Failed: Other clusters get no endpoints: "

	bed.Step(t, "The export chooses pods, its ClusterIP or its load balancer")
	east.Export(bed.Service("web"), "10.1.0.1")
	west.awaitSlices("web", "east 10.1.0.1 [http]")

	choose("web", "service")
	west.awaitSlices("web", "east "+east.Kubectl("get", "service", "web", "-o", "jsonpath={.spec.clusterIP}")+" [http]")
	choose("web", "host-port")
	east.AwaitCondition("web", notReady+`clusterset.local/endpoints is "host-port"`)
	west.awaitSlices("web")
	choose("web", "load-balancer")
	east.AwaitCondition("web", notReady+"the Service is not of type LoadBalancer")
	east.Kubectl("patch", "service", "web", "-p", `{"spec":{"type":"LoadBalancer"}}`)
	east.AwaitCondition("web", "Ready False Pending: Other clusters get no endpoints: the load balancer has no address yet")
	east.setIngress("web", `{"ip":"192.0.2.1"}`)
	east.AwaitCondition("web", "Ready True")
	west.awaitSlices("web", "east 192.0.2.1 [http]")
	east.awaitSlices("web", "east 10.1.0.1 [http]")

	bed.Step(t, "It has the Service's port, and is ready while a pod is")
	awaitEndpoint := func(want string) {
		t.Helper()
		bed.Eventually(t, func() error {
			const fields = "jsonpath={.items[*].ports[0].port} {.items[*].endpoints[0].conditions.ready}"
			return bed.Equal("the port and readiness", west.Kubectl("get", "endpointslices", "-l", marks.Copied, "-o", fields), want)
		})
	}
	awaitEndpoint("80 true")
	east.PutSlices(bed.OwnSlice("web", 0, bed.Unready("10.1.0.1")))
	awaitEndpoint("80 false")

	bed.Step(t, "An export can state its addresses")
	east.Kubectl("annotate", "serviceexport", "web", marks.EndpointAddrs+"=192.0.2.8, 192.0.2.7")
	west.awaitSlices("web", "east 192.0.2.7 [http]", "east 192.0.2.8 [http]")
	east.Kubectl("annotate", "--overwrite", "serviceexport", "web", marks.EndpointAddrs+"=127.0.0.1,lb.example")
	east.AwaitCondition("web", notReady+marks.EndpointAddrs+" has no usable IP address")
	west.awaitSlices("web")

	bed.Step(t, "A headless Service has only its pods to offer")
	east.Export(bed.HeadlessService("db"), "10.1.0.2")
	west.dns.Await("db", "10.1.0.2")
	choose("db", "service")
	east.AwaitCondition("db", notReady+"a headless Service")
	west.dns.Await("db", "NXDOMAIN")
	east.dns.Await("db", "10.1.0.2")
}

func (m *member) setIngress(service, entry string) {
	m.Kubectl("patch", "service", service, "--subresource=status", "--type=merge", "-p", `{"status":{"loadBalancer":{"ingress":[`+entry+`]}}}`)
}

func TestALoadBalancerThatHasOnlyAHostName(t *testing.T) {
	t.Parallel()
	names := bed.StartNameServer(t, "127.0.0.1:0")
	east := startMember(t, bed.StartCluster(t, bed.ClusterOptions{}), "east", "", "--dns-server", names.Addr)
	west := startMember(t, bed.StartCluster(t, bed.ClusterOptions{}), "west", east.Kubeconfig)
	west.AddContext("hub", east.Cluster)
	service := bed.Service("web")
	service.Spec.Type = corev1.ServiceTypeLoadBalancer
	east.Export(service, "10.1.0.1")
	east.Kubectl("annotate", "serviceexport", "web", marks.Endpoints+"=load-balancer")
	east.setIngress("web", `{"hostname":"lb.test"}`)

	bed.Step(t, "The export waits until the name resolves to a usable address")
	const unresolved = `the load balancer's name, "lb.test", cannot be resolved: `
	east.AwaitCondition("web", "Ready False Pending: Other clusters get no endpoints: "+unresolved+"there is no such name")
	west.awaitSlices("web")
	west.AwaitIPs("web", 1)
	west.ExpectCLI(0, "explain web.default --hub-context hub", "east publishes no endpoints, as "+unresolved)
	names.Set("lb.test", "169.254.0.1")
	east.AwaitCondition("web", "Ready False Pending: Other clusters get no endpoints: "+unresolved+"it has 169.254.0.1")
	names.Set("lb.test", "192.0.2.1")
	east.AwaitCondition("web", "Ready True")
	west.awaitSlices("web", "east 192.0.2.1 [http]")

	bed.Step(t, "The addresses outlast a restart while the name fails")
	version := []string{"get", "endpointslices", "-l", mcs.LabelServiceName, "-o", "jsonpath={.items[*].metadata.resourceVersion}"}
	before := west.Kubectl(version...)
	names.Fail(true)
	east.controller.Stop()
	east.start("--dns-server", names.Addr)
	east.controller.AwaitOutput(`Cannot resolve the load balancer "lb.test"`)
	bed.Consistently(t, time.Second, func() error { return bed.Equal("the slice's version", west.Kubectl(version...), before) })
	names.Set("lb.test", "192.0.2.2")
	names.Fail(false)
	west.awaitSlices("web", "east 192.0.2.2 [http]")
}
