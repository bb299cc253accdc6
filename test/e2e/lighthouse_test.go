package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"

	"github.com/miekg/dns"
)

// applyLighthouse gives a cluster the objects that a real agent wrote in the cluster east.
func applyLighthouse(t *testing.T, cluster *bed.Cluster) {
	t.Helper()
	for _, namespace := range []string{"shop", "submariner-operator", "submariner-k8s-broker"} {
		cluster.CreateNamespace(namespace)
	}
	cluster.Apply(platformFile(t, "lighthouse.yaml"))
}

// awaitRows takes lines of a type, a name in the namespace shop, and the result, in which @ stands for that namespace's domain.
func awaitRows(t *testing.T, server *bed.CoreDNS, rows ...string) {
	t.Helper()
	const shop = ".shop.svc.clusterset.local."
	for _, row := range rows {
		fields := strings.SplitN(strings.ReplaceAll(row, "@", shop), " ", 3)
		bed.Eventually(t, func() error { return server.Check(dns.StringToType[fields[0]], fields[1]+shop, fields[2]) })
	}
}

func TestThePluginReplacesLighthousesDNS(t *testing.T) {
	t.Parallel()
	p := newPlatforms(t)

	bed.Step(t, "enable keeps Submariner's custom domains")
	p.expectEnableKeepsCustomDomains()

	bed.Step(t, "the cluster gets Lighthouse's objects")
	applyLighthouse(t, p.Cluster)
	p.serveKind("submariner.io", "v1", "gateways", "Gateway")
	setTunnel := func(state string) {
		p.Apply(`{apiVersion: submariner.io/v1, kind: Gateway, metadata: {name: node, namespace: submariner-operator}, status: {haStatus: active,
			localEndpoint: {cluster_id: east}, connections: [{endpoint: {cluster_id: west}, status: ` + state + `}]}}`)
	}
	setTunnel("connected")
	east := p.Serve("cluster_id east", "cluster_names", "submariner_gateways")
	west := p.Serve("cluster_id west", "prefer local")
	const allPeers = "A peers 10.1.0.11, 10.2.0.11"

	bed.Step(t, "Lighthouse's names are answered, with cluster_names and without")
	awaitRows(t, east, allPeers,
		"A east.eastdown 10.101.0.16",
		"A eastdown 10.102.0.16",
		"A west.vip 10.102.0.12",
		"SRV west.web 80 west.web@",
		"SRV _metrics._tcp.east.ports 9090 east.ports@",
		"SRV _metrics._tcp.west.ports NXDOMAIN",
		"SRV west.db 5432 db-0.west.db@, 5432 db-1.west.db@",
		"SRV _pg._tcp.east.db 5432 db-0.east.db@, 5432 db-1.east.db@",
		// Only east's endpoint is answered here, so its ports are all there.
		"SRV ports 80 ports@, 9090 ports@",
	)
	awaitRows(t, west, "A peers 10.2.0.11", "A east.web NXDOMAIN", "SRV ports 80 ports@", "SRV _metrics._tcp.ports NXDOMAIN")

	bed.Step(t, "an import's own order comes before the Corefile's, even an empty one")
	p.Kubectl("annotate", "-n", "shop", "serviceimport", "peers", marks.Prefer+"=")
	awaitRows(t, west, allPeers)

	bed.Step(t, "the tunnel to west goes down")
	setTunnel("error")
	awaitRows(t, east, "A peers 10.1.0.11", "A west.web 10.102.0.11", "A dual 10.2.0.71")
	awaitRows(t, west, allPeers)
	setTunnel("connected")
	awaitRows(t, east, allPeers)

	bed.Step(t, "each IP family has a tunnel of its own")
	p.CreateImports(bed.Headless("shop/both"))
	for i, addr := range []string{"10.1.0.90", "fd00:1::90", "10.2.0.90", "fd00:2::90"} {
		p.PutSlices(bed.Slice("shop/both", []string{"east", "west"}[i/2], i, bed.Endpoints(addr, i, 1)...))
	}
	setTunnel(`connected, usingIP: 192.0.2.2}, {endpoint: {cluster_id: west}, usingIP: "2001:db8::2", status: error`)
	awaitRows(t, east, "A both 10.1.0.90, 10.2.0.90", "AAAA both fd00:1::90", allPeers)
	setTunnel(`error, usingIP: 192.0.2.2}, {endpoint: {cluster_id: west}, usingIP: "2001:db8::2", status: connected`)
	awaitRows(t, east, "A both 10.1.0.90", "AAAA both fd00:1::90, fd00:2::90", "A peers 10.1.0.11")
	setTunnel("connected")

	bed.Step(t, "with Globalnet, east's own pods have their own addresses there")
	pod := bed.Endpoints("10.244.0.5", 0, 1)[0]
	pod.Hostname = new("db-0")
	p.PutSlices(bed.OwnSlice("shop/db", 0, pod))
	p.Kubectl("annotate", "--overwrite", "-n", "shop", "endpointslices", "db-nnghd", "db-gqsnb",
		"lighthouse.submariner.io/globalnet-enabled=true")
	awaitRows(t, east, "A db-0.east.db 10.244.0.5", "A db 10.2.0.21, 10.2.0.22, 10.244.0.5", "A db-0.west.db 10.2.0.21")
	awaitRows(t, west, "A db-0.east.db 10.1.0.21")
}

func (p platforms) expectEnableKeepsCustomDomains() {
	withDomain := func() clusterDNS {
		server := p.coreDNS("coredns", "lighthouse.corefile")
		const end = "#lighthouse-end"
		server.data["Corefile"] = strings.Replace(server.data["Corefile"], end, "fleet.test:53 {\n    forward . 10.96.0.99\n}\n"+end, 1)
		return server
	}
	p.become("Inside the cluster's CoreDNS", withDomain())
	p.ExpectCLI(0, "enable --yes --force", `\+ +clusterset clusterset.local\.? fleet.test`, "cluster_names")
	p.ExpectCLI(0, "enable --yes --force", "Nothing to change")

	p.become("With the chart", withDomain())
	p.install()
	p.ExpectCLI(1, "enable --yes", "would stop resolving: fleet.test", "zones={clusterset.local.?,fleet.test.?}")
}

func TestTheControllerReplacesLighthousesAgent(t *testing.T) {
	t.Parallel()
	east, west := startPair(t, "west")

	bed.Step(t, "two controllers do not rewrite each other's Valid condition")
	east.expectOthersValidConditionStays()

	bed.Step(t, "a cluster's name has its Service IP before there is any pod")
	for _, m := range []*member{east, west} {
		m.CreateNamespace("shop")
	}
	east.CreateService(bed.Service("shop/mon"))
	east.CreateExport("shop/mon")
	east.Kubectl("annotate", "-n", "shop", "serviceexport", "mon", marks.Endpoints+"=service")
	east.Export(bed.Service("shop/web"), "10.1.0.1")
	clusterIP := east.Kubectl("get", "-n", "shop", "service", "mon", "-o", "jsonpath={.spec.clusterIP}")
	for _, m := range []*member{east, west} {
		awaitRows(t, m.Serve("cluster_id "+m.id, "cluster_names"),
			"A east.mon "+clusterIP, "SRV east.mon 80 east.mon@", "SRV _http._tcp.east.mon 80 east.mon@", "A west.mon NXDOMAIN",
			"A east.web 10.1.0.1", "SRV _http._tcp.east.web 8080 east.web@")
		awaitRows(t, m.dns, "A east.mon NXDOMAIN")
	}
}

func TestACRDWithoutObservedGenerationCostsNoWrites(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	const condition = "/spec/versions/%d/schema/openAPIV3Schema/properties/status/properties/conditions/items/properties"
	for version := range 2 {
		patch := fmt.Sprintf(`[{"op": "remove", "path": "`+condition+`/observedGeneration"}]`, version)
		cluster.Kubectl("patch", "crd", "serviceexports.multicluster.x-k8s.io", "--type=json", "-p", patch)
	}
	east := startMember(t, cluster, "east", "")
	east.Export(bed.HeadlessService("db"), "10.1.0.1")
	east.Kubectl("wait", "serviceexport/db", "--for=condition=Ready")
	east.Kubectl("wait", "serviceexport/db", "--for=condition=Conflict=False")
	bed.Must(t, bed.Equal("the generations", east.Kubectl("get", "serviceexport", "db", "-o", "jsonpath={..observedGeneration}"), ""))
	patches := func() float64 {
		return bed.SumMetric(east.Metrics(), "apiserver_request_total", `resource="serviceexports"`, `verb="PATCH"`)
	}
	before := patches()
	for _, addr := range []string{"10.1.0.2", "10.1.0.3", "10.1.0.4"} {
		east.PutSlices(bed.OwnSlice("db", 0, bed.Endpoints(addr, 0, 1)...))
		east.dns.Await("db", addr)
	}
	bed.Must(t, bed.Equal("status patches", patches(), before))
}

// expectOthersValidConditionStays acts as Lighthouse's agent, which writes its own Valid condition over any other's Valid=False.
func (m *member) expectOthersValidConditionStays() {
	m.CreateExport("web")
	for _, theirs := range []string{"False", "True"} {
		m.AwaitCondition("web", "Valid False")
		m.Kubectl("patch", "serviceexport", "web", "--subresource=status", "--type=json", "-p",
			`[{"op":"replace","path":"/status/conditions/0","value":{"type":"Valid","status":"`+theirs+
				`","reason":"Theirs","message":"Their text","lastTransitionTime":"2026-01-01T00:00:00Z"}}]`)
		bed.Consistently(m.t, 2*time.Second, func() error {
			valid := m.Kubectl("get", "serviceexport", "web", "-o", `jsonpath={.status.conditions[?(@.type=="Valid")].reason}`)
			return bed.Equal("the reason", valid, "Theirs")
		})
		m.AwaitCondition("web", "Ready False")

		// Our controller does write the condition again once the cause is a different one.
		if theirs == "False" {
			m.Kubectl("create", "service", "externalname", "web", "--external-name", "example.com")
			m.AwaitCondition("web", "Valid False InvalidServiceType")
		}
	}
	m.Kubectl("delete", "service", "web")
	m.CreateService(bed.Service("web"))
	m.AwaitCondition("web", "Valid True Valid")
}
