//go:build linux

package netns

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"
	"github.com/clusterset/clusterset/test/figures"
	"github.com/clusterset/clusterset/test/node"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

// There are as many writers as the plugin and the controller have workers.
const writers = 12

// pair is two members that probe each other. East is the hub, and has the plugin.
type pair struct {
	east, west                     *bed.Cluster
	eastController, westController *bed.Controller
	dns                            *bed.CoreDNS
}

// startPair starts the programs after prepare has filled the clusters, and has west import nothing. Both spare the set-up many writes.
func startPair(b *testing.B, prepare func(east, west *bed.Cluster)) (p pair) {
	b.Helper()
	p.east, p.west = node.StartCluster(b, bed.ClusterOptions{}), bed.StartCluster(b, bed.ClusterOptions{})
	prepare(p.east, p.west)
	startController := func(cluster *bed.Cluster, flags ...string) *bed.Controller {
		flags = append(flags, "--hub-kubeconfig", p.east.Kubeconfig, "--probe-address", fmt.Sprint(node.Router, ":", bed.FreePort(b)))
		return cluster.LaunchController(bed.Build(b, "plugin/clusterset-controller", false), flags...)
	}
	p.westController = startController(p.west, "--cluster-id=west", "--accept-from=")
	p.eastController = startController(p.east, "--cluster-id=east")
	plugin := bed.Plugin("kubeconfig "+p.east.Kubeconfig, "cluster_id east", "allocate service", "controller_namespace default")
	p.dns = bed.Launch(b, bed.Block(plugin), bed.Build(b, "plugin/coredns", false))
	p.dns.AwaitStart()
	return p
}

func (p pair) killWest() {
	p.westController.Kill()
	p.west.Server.Kill()
}

// BenchmarkFailover kills a member, and times the last connection that fails through kube-proxy in the other.
func BenchmarkFailover(b *testing.B) {
	b.Run("1", func(b *testing.B) { benchmarkFailover(b, 40, 1, figures.Goal(5)) })
	b.Run("1000", func(b *testing.B) { benchmarkFailover(b, 41, 1000, figures.Bar{Goal: 6, Guard: 14}) })
}

func benchmarkFailover(b *testing.B, subnet, services int, bar figures.Bar) {
	b.Helper()
	eastPod, westPod := fmt.Sprintf("10.%d.1.1", subnet), fmt.Sprintf("10.%d.2.1", subnet)
	p := startPair(b, func(east, west *bed.Cluster) {
		exportAll(b, east, services, bed.Service, eastPod)
		exportAll(b, west, services, bed.Service, westPod)
	})
	addrs := awaitDerived(b, p.east, services)
	host := node.MustHost(b, nil, fmt.Sprint("192.168.1.", subnet))
	host.Join(p.east, "node-1", "zone-a", "nftables")
	client := node.MustHost(b, host, fmt.Sprintf("10.%d.0.1", subnet))
	listen(b, node.MustHost(b, nil, eastPod))
	westBackend := listen(b, node.MustHost(b, nil, westPod))
	// This returns once kube-proxy routes every address.
	lastFailedConnection(client, addrs, 10*time.Second)
	p.east.AwaitReportedReach("west", "reachable")

	began := time.Now()
	bed.Must(b, westBackend.Close())
	p.killWest()
	took := lastFailedConnection(client, addrs, 5*time.Second).Sub(began)
	bed.Must(b, bed.Equal("connections failed at all", took > time.Second, true))
	what := fmt.Sprintf("the last failed connection among %d services", services)
	figures.NewTable().Absolute(what, "s", took.Seconds(), bar)
}

// BenchmarkHeadlessFailover kills a member, and times the last answer that still has its pod, from the first that does not.
func BenchmarkHeadlessFailover(b *testing.B) {
	const services, eastPod, westPod = 10_000, "10.42.1.1", "10.42.2.1"
	p := startPair(b, func(east, west *bed.Cluster) {
		exportAll(b, east, services, bed.HeadlessService, eastPod)
		exportAll(b, west, services, bed.HeadlessService, westPod)
	})
	countAnswers := func(i int) int {
		return len(p.dns.Ask(bed.Question{Type: dns.TypeA, Name: bed.Domain(fmt.Sprint("svc-", i))}).Answer)
	}
	for i := range services {
		bed.Within(b, 20*time.Minute, func() error { return bed.Equal("answers", countAnswers(i), 2) })
	}
	awaitRest(b, p.east)
	p.east.AwaitReportedReach("west", "reachable")

	began := time.Now()
	p.killWest()
	// Each round asks for 100 names that are spread over all. The last has found none with west's pod for five seconds.
	var first, last time.Time
	for round := 0; (first.IsZero() || time.Since(last) < 5*time.Second) && time.Since(began) < 5*time.Minute; round++ {
		for i := round % 100; i < services; i += 100 {
			if countAnswers(i) == 2 {
				last = time.Now()
			} else if first.IsZero() {
				first = time.Now()
			}
		}
		time.Sleep(10 * time.Millisecond)
	}
	for i := range services {
		bed.Must(b, bed.Equal("answers", countAnswers(i), 1))
	}
	t := figures.NewTable()
	t.Absolute("the last of 10,000 headless answers to change, after the first", "s", max(0, last.Sub(first).Seconds()), figures.Goal(1))
	t.Absolute("and after the fault", "s", last.Sub(began).Seconds(), figures.Goal(5))
}

// BenchmarkChecks measures an importing controller that checks 1,000 endpoints.
// The kernel's work for the endpoints' side of each connection is counted too, as it happens on the same core.
func BenchmarkChecks(b *testing.B) {
	const services, each = 20, 50
	p := startPair(b, func(_, _ *bed.Cluster) {})
	host := node.MustHost(b, nil, "10.43.255.1")
	bed.Run(b, host.Command("ip", "route", "add", "local", "10.43.0.0/17", "dev", "lo"))
	host.Attract("10.43.0.0/17")
	listen(b, host)
	for i := range services {
		name := fmt.Sprint("svc-", i)
		p.west.CreateService(bed.HeadlessService(name))
		p.west.PutSlices(bed.OwnSlice(name, 0, bed.Endpoints(fmt.Sprintf("10.43.%d.1", i), 0, each)...))
		p.west.CreateExport(name)
		p.west.Kubectl("patch", "serviceexport", name, "--type=merge", "-p", `{"spec": {"exportedAnnotations": {"`+marks.Check+`": "tcp"}}}`)
	}
	p.eastController.AwaitMetric(services*each, "checked_endpoints", `result="passing"`)
	time.Sleep(10 * time.Second)
	cpu := func() float64 { return bed.SumMetric(p.eastController.Metrics(), "process_cpu_seconds_total") }
	before := cpu()
	time.Sleep(time.Minute)
	percent := 100 * (cpu() - before) / time.Minute.Seconds()
	p.eastController.AwaitMetric(services*each, "checked_endpoints", `result="passing"`)
	figures.NewTable().Absolute("a controller that checks 1,000 endpoints", "% of a core", percent, figures.Goal(5))
}

func exportAll(b *testing.B, cluster *bed.Cluster, services int, service func(name string) *corev1.Service, pod string) {
	b.Helper()
	bed.Must(b, bed.InParallel(services, writers, func(i int) error {
		cluster.Export(service(fmt.Sprint("svc-", i)), pod)
		return nil
	}))
}

// awaitRest returns once nothing but the cluster state has been written for a while.
func awaitRest(b *testing.B, cluster *bed.Cluster) {
	b.Helper()
	bed.Within(b, 10*time.Minute, func() error {
		writes := cluster.WritesButConfigMaps()
		time.Sleep(4 * time.Second)
		return bed.Equal("writes", cluster.WritesButConfigMaps(), writes)
	})
}

// awaitDerived returns the imports' addresses once each leads to both clusters, and the writes have stopped.
func awaitDerived(b *testing.B, cluster *bed.Cluster, services int) (addrs []string) {
	b.Helper()
	bed.Within(b, 10*time.Minute, func() error {
		awaitRest(b, cluster)
		copies, err := kube.List[*discoveryv1.EndpointSlice](b.Context(), cluster.Slices(marks.Copied))
		return cmp.Or(err, bed.Equal("copies", len(copies), 2*services))
	})
	for i := range services {
		addrs = append(addrs, net.JoinHostPort(cluster.IPs(fmt.Sprint("svc-", i)), "80"))
	}
	return addrs
}

func listen(b *testing.B, host *node.Host) (listener net.Listener) {
	b.Helper()
	var err error
	host.Do(func() { listener, err = net.Listen("tcp", ":8080") })
	bed.Must(b, err)
	b.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	return listener
}

// lastFailedConnection connects to random addresses until none has failed for some time, or five minutes are over.
// It slows down while connections fail, so as to leave the CPU to the failover.
func lastFailedConnection(client *node.Host, addrs []string, quiet time.Duration) (last time.Time) {
	client.Do(func() {
		last = time.Now()
		for end := last.Add(5 * time.Minute); time.Since(last) < quiet && last.Before(end); {
			began := time.Now()
			conn, err := net.DialTimeout("tcp4", addrs[rand.IntN(len(addrs))], 500*time.Millisecond)
			if err != nil {
				last = began
				time.Sleep(20 * time.Millisecond)
				continue
			}
			// Closing without lingering frees the port at once.
			_ = conn.(*net.TCPConn).SetLinger(0)
			_ = conn.Close()
			time.Sleep(time.Second / 10 / time.Duration(len(addrs)))
		}
	})
	return last
}
