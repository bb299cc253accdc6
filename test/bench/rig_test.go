//go:build linux

// Package bench measures the plugin beside the kubernetes plugin's multicluster option, and the controller beside plain writes.
//
// A DNS server has core 0 to itself. The load, the API server and etcd share core 1. Contenders warm up and then take turns in
// short rounds. CPU is the kernel's count for a process, and peak memory its resident set, with the binary's own pages.
package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/dns/cases"
	"github.com/clusterset/clusterset/test/bed"

	"github.com/miekg/dns"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	namespaces = 50
	big        = "ns-0/big"
	// There are as many writers as the plugin and the controller have workers.
	writers = 12
)

// rig is a cluster with the benchmark's data.
type rig struct {
	*bed.Cluster
	b       *testing.B
	imports int
}

func newRig(b *testing.B) *rig {
	b.Helper()
	r := &rig{b: b, Cluster: bed.StartCluster(b, bed.ClusterOptions{})}
	for i := range namespaces {
		r.CreateNamespace(fmt.Sprint("ns-", i))
	}
	return r
}

func serviceName(i int) string { return fmt.Sprintf("ns-%d/svc-%d", i%namespaces, i) }

func isHeadless(i int) bool { return i%5 == 0 }

// sliceOf returns one of a service's two slices, which have 15 endpoints between them. generation moves their addresses.
func sliceOf(i, half, generation int) *discoveryv1.EndpointSlice {
	first := fmt.Sprintf("10.%d.%d.%d", 1+i/256+64*half, i%256, 1+generation%2*100)
	return bed.Slice(serviceName(i), []string{"east", "west"}[half], 0, placed(i, bed.Endpoints(first, 0, 8-half))...)
}

// placed spreads a service's endpoints over 500 nodes in three zones.
func placed(service int, endpoints []discoveryv1.Endpoint) []discoveryv1.Endpoint {
	for n := range endpoints {
		endpoints[n].NodeName = new(fmt.Sprint("node-", (service+n)%500))
		endpoints[n].Zone = new(fmt.Sprint("zone-", n%3))
	}
	return endpoints
}

// grow adds imports until there are that many.
func (r *rig) grow(imports int) {
	if r.imports == 0 {
		r.CreateImports(bed.Headless(big))
		r.PutSlices(
			bed.Slice(big, "east", 0, bed.Endpoints("10.200.0.1", 0, 250)...),
			bed.Slice(big, "west", 0, bed.Endpoints("10.201.0.1", 0, 250)...),
		)
	}
	bed.Must(r.b, bed.InParallel(imports-r.imports, 16, func(n int) error {
		i := r.imports + n
		imp := bed.Import(serviceName(i), fmt.Sprintf("243.0.%d.%d", i/250, 1+i%250))
		if isHeadless(i) {
			imp = bed.Headless(serviceName(i))
		}
		err := r.CreateImport(imp)
		for half := 0; half < 2 && err == nil; half++ {
			_, err = r.DiscoveryV1().EndpointSlices(imp.Namespace).Create(r.b.Context(), sliceOf(i, half, 0), metav1.CreateOptions{})
		}
		return err
	}))
	r.imports = imports
}

// confine moves the control plane and this process to core 1 until the benchmark ends, and lets dnsperf go first there.
func (r *rig) confine() {
	pin := func(cores string, pid int) {
		// taskset fails if a thread has just ended, which does no harm.
		_ = exec.Command("taskset", "-apc", cores, fmt.Sprint(pid)).Run()
	}
	pin("1", os.Getpid())
	r.b.Cleanup(func() { pin(fmt.Sprint("0-", runtime.NumCPU()-1), os.Getpid()) })
	for _, pid := range []int{r.Server.PID(), r.Etcd.PID()} {
		pin("1", pid)
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid))
		for _, thread := range threads {
			_ = exec.Command("renice", "19", filepath.Base(thread)).Run()
		}
	}
}

type contender int

const (
	ours contender = iota
	peer
	floor
)

// directive returns a contender's line of the Corefile.
func (r *rig) directive(who contender, options ...string) string {
	if who == peer {
		return "kubernetes cluster.local " + cases.Zones + " {\nkubeconfig " + r.Kubeconfig + "\nmulticluster clusterset.local\n}"
	}
	return bed.Plugin(append(options, "kubeconfig "+r.Kubeconfig, "cluster_id home")...)
}

// start returns a server once it answers for the last service, and how long that took.
func (r *rig) start(who contender, directives ...string) (server, time.Duration) {
	began := time.Now()
	s := launch(r.b, append(directives, r.directive(who))...)
	want := dns.RcodeSuccess
	if r.imports == 0 {
		want = dns.RcodeNameError
	}
	s.awaitCode(serviceName(max(0, r.imports-5)), want)
	return s, time.Since(began)
}

// createSlices makes the slices that the function gives for 0 to count-1.
func createSlices(b *testing.B, cluster *bed.Cluster, count int, slice func(i int) *discoveryv1.EndpointSlice) {
	b.Helper()
	bed.Must(b, bed.InParallel(count, writers, func(i int) error {
		object := slice(i)
		_, err := cluster.DiscoveryV1().EndpointSlices(object.Namespace).Create(b.Context(), object, metav1.CreateOptions{})
		return err
	}))
}

func updateSlice(b *testing.B, cluster *bed.Cluster, slice *discoveryv1.EndpointSlice) {
	b.Helper()
	_, err := cluster.DiscoveryV1().EndpointSlices(slice.Namespace).Update(b.Context(), slice, metav1.UpdateOptions{})
	bed.Must(b, err)
}
