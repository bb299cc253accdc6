package e2e

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/test/bed"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

const wipe = `{"spec":{"ips":null}}`

func withFamilies(imp *mcs.ServiceImport, families ...corev1.IPFamily) *mcs.ServiceImport {
	imp.Spec.IPFamilies = families
	return imp
}

func annotated(imp *mcs.ServiceImport, key, value string) *mcs.ServiceImport {
	imp.Annotations = map[string]string{key: value}
	return imp
}

func claimText(addr, owner string) string {
	return fmt.Sprintf(`---
apiVersion: networking.k8s.io/v1
kind: IPAddress
metadata: {name: %q, labels: {ipaddress.kubernetes.io/managed-by: clusterset.local}}
spec: {parentRef: {group: multicluster.x-k8s.io, resource: serviceimports, namespace: default, name: %s}}
`, addr, owner)
}

// awaitRest waits for a spell without a write, and then checks that there is none for longer than any retry takes.
func awaitRest(t *testing.T, clusters ...*bed.Cluster) {
	t.Helper()
	writes := func() (total float64) {
		for _, cluster := range clusters {
			total += cluster.Writes()
		}
		return total
	}
	var before float64
	bed.Eventually(t, func() error {
		before = writes()
		// The spell must outlast the 3 s after which a missing backend gets its Event.
		time.Sleep(4 * time.Second)
		return bed.Equal("writes", writes(), before)
	})
	time.Sleep(6 * time.Second)
	bed.Must(t, bed.Equal("writes at rest", writes(), before))
}

func TestAnImportsLife(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	const allocate = "allocate 243.0.0.0/24 fd00:243::/64"
	replicas := []*bed.CoreDNS{cluster.Serve(allocate), cluster.Serve(allocate)}
	awaitAll := func(service, want string) {
		t.Helper()
		for _, replica := range replicas {
			replica.Await(service, want)
		}
	}

	bed.Step(t, "A new import gets an address")
	cluster.Apply(importText("web"))
	addr := cluster.AwaitIPs("web", 1)
	bed.Must(t, bed.Equal("in the pool", netip.MustParsePrefix("243.0.0.0/24").Contains(netip.MustParseAddr(addr)), true))
	awaitAll("web", addr)
	cluster.AwaitClaim(addr, "default/web held")
	bed.Must(t, bed.Equal("leaders", replicas[0].Metric("allocator_leader")+replicas[1].Metric("allocator_leader"), 1))
	replicas[1].AwaitMetric(254, "pool_size", `family="IPv4"`)
	replicas[1].AwaitMetric(1, "pool_used")

	bed.Step(t, "It gains a family, and drops it again")
	cluster.PatchImport("web", `{"spec":{"ipFamilies":["IPv6","IPv4"],"ports":[{"name":"grpc","port":9000}]}}`)
	six, four, _ := strings.Cut(cluster.AwaitIPs("web", 2), ",")
	bed.Must(t, bed.Equal("the address that it had", four, addr))
	bed.Eventually(t, func() error { return replicas[1].Check(dns.TypeAAAA, bed.Domain("web"), six) })
	bed.Must(t, replicas[1].Check(dns.TypeSRV, "_grpc._tcp."+bed.Domain("web"), "9000 "+bed.Domain("web")))

	cluster.PatchImport("web", `{"spec":{"ipFamilies":["IPv4"]}}`)
	bed.Must(t, bed.Equal("the address that stays", cluster.AwaitIPs("web", 1), addr))
	cluster.AwaitClaim(six, "default/web resting")

	bed.Step(t, "It turns headless, and is deleted")
	cluster.PatchImport("web", `{"spec":{"type":"Headless"}}`)
	cluster.AwaitIPs("web", 0)
	cluster.AwaitClaim(addr, "default/web resting")
	cluster.DeleteImport("web")
	awaitAll("web", "NXDOMAIN")
	replicas[1].AwaitMetric(2, "pool_quarantined")

	bed.Step(t, "It is made again, and gets both addresses back")
	cluster.CreateImports(withFamilies(bed.Import("web"), "IPv4", "IPv6"))
	bed.Must(t, bed.Equal("addresses after recreation", cluster.AwaitIPs("web", 2), addr+","+six))
	awaitAll("web", addr)
	awaitRest(t, cluster)
}

func TestWhoGetsAnAddress(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	cluster.CreateNamespace("hidden")
	lighthouse := bed.Slice("lighthouse", "east", 0, bed.Endpoints("100.90.0.1", 0, 1)...)
	lighthouse.Labels[discoveryv1.LabelManagedBy] = "lighthouse-agent.submariner.io"
	cluster.PutSlices(lighthouse)
	forced := annotated(bed.Import("forced"), "clusterset.local/allocate", "true")
	forced.Annotations["lighthouse.submariner.io/use-clusterset-ip"] = "false"
	cluster.CreateImports(
		bed.Import("plain"), bed.Headless("headless"), bed.Import("lighthouse"), bed.Import("dot.ted"), bed.Import("hidden/filtered"), forced,
		bed.Import("hidden/preset", "243.0.0.7"), bed.Import("elsewhere", "192.0.2.7"), bed.Import("junk", "None"),
		annotated(bed.Import("refusing"), "clusterset.local/allocate", "false"),
		annotated(bed.Import("cilium"), "multicluster.kubernetes.io/derived-service", "derived-1"),
		annotated(bed.Import("submariner"), "lighthouse.submariner.io/use-clusterset-ip", "true"))

	server := cluster.Serve("allocate 243.0.0.0/24", "namespaces default", "opt_in")
	cluster.AwaitIPs("forced", 1)
	cluster.AwaitClaim("243.0.0.7", "hidden/preset held")
	bed.Consistently(t, time.Second, func() error { return bed.Equal("without opting in", cluster.IPs("plain"), "") })

	reloaded := server.Reload(bed.Block(bed.Plugin("kubeconfig "+cluster.Kubeconfig, "allocate 243.0.0.0/24", "namespaces default")))
	bed.Must(t, bed.Equal("reloaded", reloaded, true))
	cluster.AwaitIPs("plain", 1)
	bed.Must(t, bed.Equal("what we cannot read stays", strings.HasSuffix(cluster.AwaitIPs("junk", 2), ",None"), true))
	bed.Consistently(t, time.Second, func() error { return bed.Equal("claims", len(cluster.Claims()), 4) })
	for _, service := range []string{"headless", "lighthouse", "dot.ted", "hidden/filtered", "refusing", "cilium", "submariner"} {
		bed.Must(t, bed.Equal(service, cluster.IPs(service), ""))
	}
	server.Await("lighthouse", "100.90.0.1")
	server.Await("elsewhere", "192.0.2.7")
	bed.Must(t, bed.Equal("elections, over a reload", strings.Count(server.Output(), "now assigns addresses"), 1))
}

func TestRepairAndQuarantine(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	cluster.CreateImports(bed.Import("unclaimed", "243.0.0.1"), bed.Import("crashed"), bed.Import("surplus", "243.0.0.3"),
		bed.Import("twin-a", "243.0.0.5"), bed.Import("twin-b", "243.0.0.5"), bed.Import("shrunk", "243.9.0.1"))
	cluster.Apply(claimText("243.0.0.2", "crashed") + claimText("243.0.0.3", "surplus") + claimText("243.0.0.4", "surplus") +
		claimText("243.0.0.5", "twin-b") + claimText("243.0.0.6", "orphan") + claimText("243.9.0.1", "shrunk"))

	bed.Step(t, "The claims are brought into line with the imports")
	server := cluster.Serve("allocate 243.0.0.0/29")
	for addr, want := range map[string]string{
		"243.0.0.1": "default/unclaimed held", "243.0.0.2": "default/crashed held", "243.0.0.3": "default/surplus held", "243.0.0.4": "default/surplus resting",
		"243.0.0.5": "default/twin-b held", "243.0.0.6": "default/orphan resting", "243.9.0.1": "default/shrunk held",
	} {
		cluster.AwaitClaim(addr, want)
	}
	bed.Must(t, bed.Equal("after a crash between the writes", cluster.AwaitIPs("crashed", 1), "243.0.0.2"))
	for _, twin := range []string{"twin-a", "twin-b"} {
		cluster.AwaitEvent(twin, "AddressConflict")
		server.Await(twin, "243.0.0.5")
	}
	bed.Must(t, server.Check(dns.TypePTR, "5.0.0.243.in-addr.arpa.", bed.Domain("twin-b")))
	cluster.DeleteImport("twin-b")
	cluster.AwaitClaim("243.0.0.5", "default/twin-a held")

	bed.Step(t, "New imports wait while the free addresses are in quarantine, also after a restart")
	cluster.CreateImports(bed.Import("late"), withFamilies(bed.Import("six"), "IPv6"))
	cluster.AwaitEvent("late", "PoolExhausted")
	cluster.AwaitEvent("six", "IPFamilyUnavailable")
	bed.Eventually(t, func() error { return bed.Equal("why", server.Why("late"), "0 waiting for an address") })
	awaitRest(t, cluster)

	server.Stop()
	server = cluster.Serve("allocate 243.0.0.0/29")
	server.AwaitOutput("PoolExhausted")
	bed.Must(t, bed.Equal("while the only free addresses rest, after a restart", cluster.IPs("late"), ""))

	bed.Step(t, "A shorter quarantine and another range let them in")
	reloaded := server.Reload(bed.Block(bed.Plugin("kubeconfig "+cluster.Kubeconfig, "allocate 243.0.0.0/29 fd00:243::/64", "quarantine 2s")))
	bed.Must(t, bed.Equal("reloaded", reloaded, true))
	addr := cluster.AwaitIPs("late", 1)
	if addr != "243.0.0.4" && addr != "243.0.0.6" {
		t.Errorf("got %s, want one of those that rested", addr)
	}
	cluster.AwaitIPs("six", 1)
	cluster.DeleteImport("shrunk")
	cluster.AwaitClaim("243.9.0.1", "")
}

func TestWipedAddressesComeBack(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	cluster.CreateImports(bed.Import("web"))
	leader := cluster.Serve("allocate 243.0.0.0/16")
	addr := cluster.AwaitIPs("web", 1)
	cluster.AwaitClaim(addr, "default/web held")
	follower := cluster.Serve("allocate 243.0.0.0/16")
	for _, replica := range []*bed.CoreDNS{leader, follower} {
		replica.AwaitMetric(1, "pool_used")
		replica.Await("web", addr)
		replica.Watch(bed.Domain("web"), addr)
	}
	for range 3 {
		cluster.PatchImport("web", wipe)
		bed.Must(t, bed.Equal("restored", cluster.AwaitIPs("web", 1), addr))
	}
	for end := time.Now().Add(4 * time.Second); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
		cluster.PatchImport("web", wipe)
	}
	cluster.AwaitEvent("web", "AddressKeepsBeingWiped")
	restores := leader.Metric("allocations_total", `outcome="restored"`)
	if restores > 4 {
		t.Errorf("%v restores: it does not back off", restores)
	}
	bed.Must(t, bed.Equal("restored in the end", cluster.AwaitIPs("web", 1), addr))
}

func TestObstaclesToAllocationClearByThemselves(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{Flags: []string{"--emulated-version=1.32"}})
	cluster.CreateImports(bed.Import("old", "192.0.2.1"), bed.Import("first"))
	cluster.Grant(
		"read",
		"get, list, watch",
		"serviceimports.multicluster.x-k8s.io",
		"endpointslices.discovery.k8s.io",
		"ipaddresses.networking.k8s.io",
		"servicecidrs.networking.k8s.io",
	)
	cluster.Grant("events", "create", "events")
	corefile := func(pool string) string {
		return bed.Block(bed.Plugin("kubeconfig "+cluster.KubeconfigFor(bed.Login{Token: bed.User}), "allocate "+pool))
	}
	server := bed.StartCoreDNS(t, corefile("243.0.0.0/24"))
	server.Await("old", "192.0.2.1")
	server.Watch(bed.Domain("old"), "192.0.2.1")
	expect := func(service, reason, logged string) {
		t.Helper()
		cluster.AwaitEvent(service, reason)
		server.AwaitOutput(logged)
	}

	bed.Step(t, "The Lease is denied, and then the API server has no IPAddress")
	expect("first", "AccessDenied", "on the Lease default/clusterset-allocator")
	cluster.Grant("lease", "get, create, update", "leases.coordination.k8s.io")
	expect("first", "IPAddressAPIMissing", "Kubernetes 1.33")

	bed.Step(t, "The claims are denied")
	cluster.Server.Kill()
	cluster.Start()
	cluster.CreateImports(bed.Import("second"))
	expect("second", "AccessDenied", "forbidden")

	bed.Step(t, "The pool overlaps a Service range")
	cluster.Apply("{apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: extra}, spec: {cidrs: [243.0.0.0/25]}}")
	cluster.CreateImports(bed.Import("third"))
	expect("third", "PoolOverlapsServiceRange", "243.0.0.0/25")
	cluster.Grant("claim", "create, patch, delete", "ipaddresses.networking.k8s.io")
	cluster.Kubectl("patch", "servicecidr", "extra", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	cluster.Kubectl("delete", "servicecidr", "extra")

	bed.Step(t, "The import's patch is denied, until the last access is granted")
	cluster.CreateImports(bed.Import("fourth"))
	expect("fourth", "AccessDenied", `cannot patch resource "serviceimports"`)
	// Refused requests do not count as writes, so this checks that the claims are not rewritten meanwhile.
	awaitRest(t, cluster)
	cluster.Grant("publish", "patch", "serviceimports.multicluster.x-k8s.io")
	for _, service := range []string{"first", "second", "third", "fourth"} {
		server.Await(service, cluster.AwaitIPs(service, 1))
	}
}

func TestTheLedgerFile(t *testing.T) {
	t.Parallel()
	state, manifest := t.TempDir(), bed.WriteFile(t, filepath.Join(t.TempDir(), "all.yaml"), importText("a")+importText("b"))
	corefile := func(pool string) string {
		return bed.Block(bed.Plugin("manifests "+manifest, "state "+state, "allocate "+pool))
	}
	server := bed.StartCoreDNS(t, corefile("243.0.0.0/30"))
	a := server.Ask(bed.Question{Type: dns.TypeA, Name: bed.Domain("a")}).Answer[0].(*dns.A).A.String()
	b := map[string]string{"243.0.0.1": "243.0.0.2", "243.0.0.2": "243.0.0.1"}[a]
	bed.Must(t, server.Check(dns.TypeA, bed.Domain("b"), b))
	refusesToStart(t, corefile("243.0.0.0/30"), "cannot lock state folder")

	bed.WriteFile(t, manifest, importText("b")+importText("c"))
	server.AwaitOutput("PoolExhausted")
	server.Kill()
	server = bed.StartCoreDNS(t, corefile("243.0.0.0/30"))
	bed.Must(t, server.Check(dns.TypeA, bed.Domain("c"), "NODATA"))
	stop := server.Watch(bed.Domain("b"), b)
	bed.WriteFile(t, manifest, importText("a")+importText("b")+importText("c"))
	server.Await("a", a)
	bed.Must(t, bed.Equal("a reload to another pool", server.Reload(corefile("243.1.0.0/30")), true))
	bed.Eventually(t, func() error { return server.Check(dns.TypeA, bed.Domain("c"), "243.1.0.1", "243.1.0.2") })
	bed.WriteFile(t, manifest, importText("a")+importText("b")+importText("c")+importText("twin", b))
	server.AwaitOutput("default/twin: AddressConflict")
	server.AwaitOutput("default/b: AddressConflict")
	stop()
	server.Stop()

	ledger := filepath.Join(state, "ledger.jsonl")
	content, err := os.ReadFile(ledger)
	bed.Must(t, err)
	damaged := strings.Replace(string(content), a, "243.0.0.9", 1)
	bed.WriteFile(t, ledger, damaged)
	refusesToStart(t, corefile("243.0.0.0/30"), ledger)
	content, err = os.ReadFile(ledger)
	bed.Must(t, err)
	bed.Must(t, bed.Equal("the damaged ledger", string(content), damaged))
}
