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

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// There are as many writers as the plugin and the controller have workers.
	writers            = 12
	writesPerService   = 3
	failoverAllowance  = 5 * time.Second
	plainWritesAllowed = 1.5
)

// BenchmarkFailover kills a member, and times the last connection that fails through kube-proxy in the other.
func BenchmarkFailover(b *testing.B) {
	for subnet, services := range []int{1, 1000} {
		b.Run(fmt.Sprint(services), func(b *testing.B) { benchmarkFailover(b, 40+subnet, services) })
	}
}

func benchmarkFailover(b *testing.B, subnet, services int) {
	b.Helper()
	eastPod, westPod := fmt.Sprintf("10.%d.1.1", subnet), fmt.Sprintf("10.%d.2.1", subnet)
	east, west := node.StartCluster(b, bed.ClusterOptions{}), bed.StartCluster(b, bed.ClusterOptions{})
	startController := func(cluster *bed.Cluster, id string) *bed.Controller {
		probeAddress := fmt.Sprint(node.Router, ":", bed.FreePort(b))
		program := bed.Build(b, "plugin/clusterset-controller", false)
		return cluster.LaunchController(program, "--cluster-id", id, "--hub-kubeconfig", east.Kubeconfig, "--probe-address", probeAddress)
	}
	startController(east, "east")
	westController := startController(west, "west")
	bed.Launch(
		b,
		bed.Block(bed.Plugin("kubeconfig "+east.Kubeconfig, "cluster_id east", "allocate service")),
		bed.Build(b, "plugin/coredns", false),
	)
	exportAll(b, east, services, eastPod)
	exportAll(b, west, services, westPod)
	addrs := awaitDerived(b, east, services)

	host := node.MustHost(b, nil, fmt.Sprint("192.168.1.", subnet))
	host.Join(east, "node-1", "zone-a", "nftables")
	client := node.MustHost(b, host, fmt.Sprintf("10.%d.0.1", subnet))
	listen(b, node.MustHost(b, nil, eastPod))
	westBackend := listen(b, node.MustHost(b, nil, westPod))
	// This returns once kube-proxy routes every address.
	lastFailedConnection(client, addrs, 10*time.Second)
	east.AwaitReportedReach("west", "reachable")
	plain := timePlainWrites(b, east, writesPerService*services)

	writes := east.Writes()
	began := time.Now()
	westController.Kill()
	bed.Must(b, westBackend.Close())
	west.Server.Kill()
	took := lastFailedConnection(client, addrs, 5*time.Second).Sub(began)
	writes = (east.Writes() - writes) / float64(services)

	target := failoverAllowance + time.Duration(plainWritesAllowed*float64(plain))
	bed.Must(b, bed.Equal("connections failed at all", took > time.Second, true))
	t := figures.NewTable()
	what := fmt.Sprintf("the last failed connection among %d services, against 5 s plus 1.5 times their plain writes", services)
	t.Ratio(what, "s", took.Seconds(), target.Seconds(), figures.Bar{Goal: 1, Guard: 1.5})
	t.Absolute("writes for each service", "", writes, figures.Goal(writesPerService))
}

func exportAll(b *testing.B, cluster *bed.Cluster, services int, pod string) {
	b.Helper()
	bed.Must(b, bed.InParallel(services, writers, func(i int) error {
		cluster.Export(bed.Service(fmt.Sprint("svc-", i)), pod)
		return nil
	}))
}

// awaitDerived returns the imports' addresses once each leads to both clusters, and the writes have stopped.
func awaitDerived(b *testing.B, cluster *bed.Cluster, services int) (addrs []string) {
	b.Helper()
	bed.Within(b, 10*time.Minute, func() error {
		writes := cluster.Writes()
		time.Sleep(4 * time.Second)
		copies, err := kube.List[*discoveryv1.EndpointSlice](b.Context(), cluster.Slices(marks.Copied))
		return cmp.Or(err, bed.Equal("copies", len(copies), 2*services), bed.Equal("writes", cluster.Writes(), writes))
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

// timePlainWrites updates slices that nothing watches.
func timePlainWrites(b *testing.B, cluster *bed.Cluster, count int) time.Duration {
	b.Helper()
	api := cluster.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault)
	slice := func(i int, addr string) *discoveryv1.EndpointSlice {
		made := bed.OwnSlice("plain", i, bed.Endpoints(addr, 0, 1)...)
		made.Labels = map[string]string{"service.kubernetes.io/headless": ""}
		return made
	}
	bed.Must(b, bed.InParallel(count, writers, func(i int) error {
		_, err := api.Create(b.Context(), slice(i, "10.0.0.1"), metav1.CreateOptions{})
		return err
	}))
	began := time.Now()
	bed.Must(b, bed.InParallel(count, writers, func(i int) error {
		_, err := api.Update(b.Context(), slice(i, "10.0.0.2"), metav1.UpdateOptions{})
		return err
	}))
	return time.Since(began)
}
