//go:build linux

// Package netns tests real traffic and real resolvers, in network namespaces. It needs root.
package netns

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"
	"github.com/clusterset/clusterset/test/node"

	discoveryv1 "k8s.io/api/discovery/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

func TestMain(m *testing.M) { node.Main(m) }

// reach connects to the service web 60 times, and returns the different replies.
func reach(client *node.Host, port int) []string {
	const script = "for i in $(seq 60); do socat -u TCP4:web.default.svc.clusterset.local:%d,connect-timeout=1 - || exit; done"
	output, _ := client.Command("sh", "-c", fmt.Sprintf(script, port)).CombinedOutput()
	reached := map[string]bool{}
	for name := range strings.Lines(string(output)) {
		reached[strings.TrimSpace(name)] = true
	}
	return slices.Sorted(maps.Keys(reached))
}

func awaitReached(t *testing.T, client *node.Host, port int, want ...string) {
	t.Helper()
	bed.Eventually(t, func() error { return bed.Equal("reached", fmt.Sprint(reach(client, port)), fmt.Sprint(want)) })
}

func TestTrafficReachesTheRightBackends(t *testing.T) {
	t.Parallel()
	number := 0
	for _, proxyMode := range []string{"nftables", "iptables"} {
		for name, allocate := range map[string]string{"service": "allocate service", "route": "allocate 243.0.0.0/16\nroute"} {
			number++
			i := number
			t.Run(proxyMode+"/"+name, func(t *testing.T) {
				t.Parallel()
				testRouting(t, i, proxyMode, allocate)
			})
		}
	}
}

// testRouting takes a number that keeps its addresses apart from every other run's.
func testRouting(t *testing.T, i int, proxyMode, allocate string) {
	t.Helper()
	routesPool := strings.Contains(allocate, "route")
	cluster, dns := node.StartCluster(t, bed.ClusterOptions{}), fmt.Sprint("192.168.0.", 10+i)
	bed.StartCoreDNS(t, node.Corefile(dns, cluster, bed.Plugin("kubeconfig "+cluster.Kubeconfig, "cluster_id east", allocate)))
	host := node.MustHost(t, nil, fmt.Sprintf("192.168.1.%d", i))
	host.Join(cluster, "node-1", "zone-a", proxyMode)
	client := node.MustHost(t, host, fmt.Sprintf("10.%d.0.1", i))
	client.UseDNS(dns, "default")

	count := 0
	backend := func(name string, on *node.Host, nodeName, zone string) discoveryv1.Endpoint {
		count++
		addr := fmt.Sprintf("10.%d.1.%d", i, count)
		serveName(t, name, node.MustHost(t, on, addr))
		return bed.Placed(addr, nodeName, zone)
	}
	east := bed.Slice("web", "east", 0,
		backend("same-node", host, "node-1", "zone-a"), backend("same-zone", nil, "node-2", "zone-a"), backend("zoneless", nil, "node-3", ""))
	// West has a node of the client's node's name, and a port that east lacks.
	west := bed.Slice("web", "west", 0, backend("west-a", nil, "node-9", "zone-a"), backend("west-b", nil, "node-1", "zone-b"))
	west.Ports = append(west.Ports, discoveryv1.EndpointPort{Name: new("admin"), Port: new(int32(8080))})
	mirror := bed.Slice("web", "west", 1, backend("$SOCAT_PEERADDR", nil, "node-9", "zone-a"))
	mirror.Ports[0].Name = new("mirror")
	cluster.PutSlices(east, west, mirror)
	web := bed.Import("web")
	web.Spec.Ports = append(web.Spec.Ports, mcs.ServicePort{Name: "admin", Port: 81}, mcs.ServicePort{Name: "mirror", Port: 82})
	cluster.CreateImports(web)
	bed.Must(t, bed.Equal("the address is the pool's", strings.HasPrefix(cluster.AwaitIPs("web", 1), "243."), routesPool))

	all := []string{"same-node", "same-zone", "west-a", "west-b", "zoneless"}
	expect := func(patch string, want ...string) {
		t.Helper()
		cluster.PatchImport("web", patch)
		awaitReached(t, client, 80, want...)
	}
	awaitReached(t, client, 80, all...)
	awaitReached(t, client, 81, "west-a", "west-b")
	sourceSeen, withPolicyLocal := client.Addrs[0], []string{"same-node"}
	if routesPool {
		sourceSeen, withPolicyLocal = host.Addrs[0], all
	}
	awaitReached(t, client, 82, sourceSeen)
	expect(`{"spec":{"trafficDistribution":"PreferSameZone"}}`, "same-node", "same-zone", "west-a")
	expect(`{"spec":{"trafficDistribution":null,"internalTrafficPolicy":"Local"}}`, withPolicyLocal...)
	expect(`{"spec":{"internalTrafficPolicy":null}}`, all...)
	cluster.PatchImport("web", `{"spec":{"sessionAffinity":"ClientIP"}}`)
	bed.Eventually(t, func() error {
		reached := reach(client, 80)
		return bed.Equal(fmt.Sprint("one backend in ", reached), len(reached) == 1 && slices.Contains(all, reached[0]), true)
	})
	expect(`{"spec":{"sessionAffinity":"None"}}`, all...)
	expect(`{"spec":{"trafficDistribution":"PreferSameNode"}}`, "same-node")
	east.Endpoints[0].Conditions.Ready = new(false)
	cluster.PutSlices(east)
	awaitReached(t, client, 80, "same-zone", "west-a")

	t.Log("Local first: before the zone, but not for a port that only another cluster has")
	annotate := func(key, value string) string { return fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, key, value) }
	expect(annotate(marks.Prefer, "local"), "same-zone")
	expect(`{"spec":{"trafficDistribution":null}}`, "same-zone", "zoneless")
	awaitReached(t, client, 81, "west-a", "west-b")
	expect(annotate(marks.Members, "east=drained"), "west-a", "west-b")
	expect(annotate(marks.Members, ""), "same-zone", "zoneless")
	for _, ready := range []bool{false, true} {
		east.Endpoints[1].Conditions.Ready = &ready
		east.Endpoints[2].Conditions.Ready = &ready
		cluster.PutSlices(east)
		awaitReached(t, client, 80, map[bool][]string{false: {"west-a", "west-b"}, true: {"same-zone", "zoneless"}}[ready]...)
	}
}

func TestClustersWhosePodsCannotReachEachOther(t *testing.T) {
	t.Parallel()
	const dns, loadBalancer = "192.168.0.40", "192.168.2.40"
	// Both clusters use the same two addresses.
	const clientAddr, podAddr = "10.40.0.1", "10.40.0.2"
	east := node.StartCluster(t, bed.ClusterOptions{ServiceRanges: "10.41.0.0/16"})
	west := node.StartCluster(t, bed.ClusterOptions{ServiceRanges: "10.42.0.0/16"})
	east.StartController("--cluster-id", "east")
	west.StartController("--cluster-id", "west", "--hub-kubeconfig", east.Kubeconfig)
	bed.StartCoreDNS(t, node.Corefile(dns, east, bed.Plugin("kubeconfig "+east.Kubeconfig, "cluster_id east", "allocate service")))
	eastNode, westNode := node.MustHost(t, nil, "192.168.1.41"), node.MustHost(t, nil, "192.168.1.42")
	eastNode.Join(east, "node-1", "zone-a", "nftables")
	westNode.Join(west, "node-1", "zone-a", "nftables")
	client := eastNode.PrivatePod(clientAddr)
	client.UseDNS(dns, "default")
	serveName(t, "a stranger in east", eastNode.PrivatePod(podAddr))
	serveName(t, "west", westNode.PrivatePod(podAddr))

	service := bed.Service("web")
	service.Spec.Type = "LoadBalancer"
	west.Export(service, podAddr)
	awaitReached(t, client, 80, "a stranger in east")

	west.Kubectl(
		"patch",
		"service",
		"web",
		"--subresource=status",
		"-p",
		`{"status":{"loadBalancer":{"ingress":[{"ip":"`+loadBalancer+`"}]}}}`,
	)
	westNode.Attract(loadBalancer)
	west.Kubectl("annotate", "serviceexport", "web", marks.Endpoints+"=load-balancer")
	awaitReached(t, client, 80, "west")

	clusterIP := west.Kubectl("get", "service", "web", "-o", "jsonpath={.spec.clusterIP}")
	west.Kubectl("patch", "service", "web", "-p", `{"spec":{"type":"ClusterIP"}}`)
	bed.Eventually(t, func() error { return bed.Equal("west is reached", slices.Contains(reach(client, 80), "west"), false) })
	westNode.Attract(clusterIP)
	west.Kubectl("annotate", "--overwrite", "serviceexport", "web", marks.Endpoints+"=service")
	awaitReached(t, client, 80, "west")
}
