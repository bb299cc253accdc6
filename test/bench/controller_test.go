//go:build linux

package bench

import (
	"cmp"
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/test/bed"
	"github.com/clusterset/clusterset/test/figures"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var services = flag.Int("services", 10_000, "the most services that BenchmarkController exports")

// member is a cluster with the controller and the plugin.
type member struct {
	*rig
	id, hubConfig string
	flags         []string
	// program is set to run another program in place of the controller.
	program    string
	controller *bed.Controller
	dns        server
}

func newMember(b *testing.B, id, hubConfig string, flags ...string) *member {
	b.Helper()
	m := &member{rig: newRig(b), id: id, hubConfig: hubConfig, flags: flags}
	m.startController()
	return m
}

func (m *member) startController() {
	program := cmp.Or(m.program, bed.Build(m.b, "plugin/clusterset-controller", false))
	m.controller = m.LaunchController(program, append(m.flags, "--cluster-id", m.id, "--hub-kubeconfig", m.hubConfig)...)
	m.controller.AwaitMetric(1, "leader")
	await(m.b, 100*time.Millisecond, func() error { return bed.Equal("ready", m.controller.Ready(), true) })
}

func (m *member) startPlugin() {
	m.dns = serverOf(m.b, bed.Launch(m.b, bed.Block(m.directive(ours, "allocate 243.0.0.0/16")), binary(m.b)))
	m.dns.Await("none", "NXDOMAIN")
}

func (m *member) process() process { return process{m.controller.PID(), m.b} }

// restart returns the peak memory of a controller that has started on what is there, and has renewed its Lease a few times.
func (m *member) restart() float64 {
	m.controller.Stop()
	m.startController()
	time.Sleep(15 * time.Second)
	return m.process().peak()
}

// ownSlice returns the slice of a Service of 15 endpoints. generation moves their addresses.
func ownSlice(i, generation int) *discoveryv1.EndpointSlice {
	return bed.OwnSlice(serviceName(i), 0, placed(i, bed.Endpoints(nthAddr(1+15*i, generation%4), 0, 15))...)
}

// createServices makes Services that are not exported yet, and their slices.
func (m *member) createServices(from, to int, slice func(i int) *discoveryv1.EndpointSlice) {
	bed.Must(m.b, bed.InParallel(to-from, writers, func(n int) error {
		service := bed.Service(serviceName(from + n))
		if isHeadless(from + n) {
			service.Spec.ClusterIP = corev1.ClusterIPNone
		}
		_, err := m.CoreV1().Services(service.Namespace).Create(m.b.Context(), service, metav1.CreateOptions{})
		return err
	}))
	createSlices(m.b, m.Cluster, to-from, func(n int) *discoveryv1.EndpointSlice { return slice(from + n) })
}

func (m *member) createExports(from, to int) {
	bed.Must(m.b, bed.InParallel(to-from, writers, func(n int) error {
		key := bed.Key(serviceName(from + n))
		export := &kube.ServiceExport{}
		export.Namespace, export.Name = key.Namespace, key.Name
		_, err := m.Exports.Create(m.b.Context(), export)
		return err
	}))
}

func (m *member) awaitImports(count int) {
	await(m.b, time.Second, func() error {
		all, err := kube.List[*kube.ServiceImport](m.b.Context(), m.Imports.Collection())
		return cmp.Or(err, bed.Equal("imports", len(all), count))
	})
}

// allocatorWrites counts the requests to write claims and imports' specs. The controller patches no spec that has not changed.
func (m *member) allocatorWrites() (writes float64) {
	text := m.Metrics()
	for _, verb := range []string{`verb="POST"`, `verb="PUT"`, `verb="PATCH"`} {
		writes += bed.SumMetric(text, "apiserver_request_total", `resource="ipaddresses"`, verb)
	}
	return writes + bed.SumMetric(text, "apiserver_request_total", `resource="serviceimports"`, `verb="PATCH"`, `subresource=""`)
}

// clusterset is a hub and two members, of which east exports.
type clusterset struct {
	b          *testing.B
	hub        *bed.Cluster
	east, west *member
}

func (c clusterset) writes() float64 {
	return c.hub.Writes() + c.east.WritesButConfigMaps() + c.west.WritesButConfigMaps()
}

// settledWrites returns the count once it has stopped growing.
func (c clusterset) settledWrites() float64 {
	for range 200 {
		before := c.writes()
		time.Sleep(4 * time.Second)
		if c.writes() == before {
			return before
		}
	}
	c.b.Fatal("the writes never stop")
	return 0
}

// BenchmarkController measures services of 15 endpoints, a fifth of them headless.
// The hub and the two members are an API server each, and share both cores with the rest. A plain write is that of such a slice.
func BenchmarkController(b *testing.B) {
	const first = 1000
	hub := bed.StartCluster(b, bed.ClusterOptions{})
	c := clusterset{b, hub, newMember(b, "east", hub.Kubeconfig), newMember(b, "west", hub.Kubeconfig)}
	for _, m := range []*member{c.east, c.west} {
		m.startPlugin()
	}
	t := figures.NewTable()
	c.measureExports(t, first)
	c.measureChange(t)
	c.measureChurn(t)
	c.east.dns.Kill()
	c.west.dns.Kill()

	peak := max(c.east.process().peak(), c.west.process().peak())
	before := c.settledWrites()
	peak = max(peak, c.east.restart())
	without := c.west.restart()
	t.Absolute(
		"writes but Leases and the cluster state, as both controllers restart and rest for 15 s",
		"",
		c.settledWrites()-before,
		figures.Goal(0),
	)
	t.Absolute("peak memory at 1,000 services", "MiB", max(peak, without), figures.Goal(100))
	c.measureUnexported(t, without)

	c.east.createServices(first, *services, func(i int) *discoveryv1.EndpointSlice { return ownSlice(i, 0) })
	c.east.createExports(first, *services)
	c.settledWrites()
	c.east.awaitImports(*services)
	c.west.awaitImports(*services)
	peak = max(c.east.process().peak(), c.west.process().peak(), c.east.restart())
	t.Absolute(fmt.Sprintf("peak memory at %d services", *services), "MiB", peak, figures.Bar{Goal: controllerLimit, Guard: controllerLimit})
	const rest = 20 * time.Second
	used := c.east.process().cpu()
	time.Sleep(rest)
	fmt.Printf(
		"\nAt rest with those, the exporting controller uses %.1f%% of a core.\n",
		100*float64(c.east.process().cpu()-used)/float64(rest),
	)
}

func (c clusterset) measureExports(t figures.Table, count int) {
	c.east.createServices(0, count, func(i int) *discoveryv1.EndpointSlice { return ownSlice(i, 0) })
	before := c.settledWrites()
	allocatorsBefore := c.east.allocatorWrites() + c.west.allocatorWrites()
	began := time.Now()
	c.east.createExports(0, count)
	for i := range count {
		await(c.b, 20*time.Millisecond, func() error {
			reply := c.west.dns.Ask(bed.Question{Type: dns.TypeA, Name: bed.Domain(serviceName(i)), Buffer: 4096})
			return bed.Equal("resolves", len(reply.Answer) == 15 || (!isHeadless(i) && len(reply.Answer) == 1), true)
		})
	}
	exporting := time.Since(began)
	writes := c.settledWrites() - before - float64(count)
	writes -= c.east.allocatorWrites() + c.west.allocatorWrites() - allocatorsBefore

	began = time.Now()
	createSlices(c.b, c.hub, 10*count, func(i int) *discoveryv1.EndpointSlice { return plainSlice(i, 0) })
	t.Ratio("1,000 exports until all resolve in the other cluster, against 10,000 plain writes", "s",
		exporting.Seconds(), time.Since(began).Seconds(), figures.Bar{Goal: 2.5, Guard: 3.5})
	t.Absolute("the controllers' writes for each", "", writes/float64(count), figures.Goal(11))
}

// plainSlice returns a slice like ownSlice's that nobody watches.
func plainSlice(i, generation int) *discoveryv1.EndpointSlice {
	slice := ownSlice(i, generation)
	slice.Namespace, slice.Labels = metav1.NamespaceDefault, nil
	return slice
}

func (c clusterset) measureChange(t figures.Table) {
	const changes = 100
	before := c.settledWrites()
	generations := make([]int, 2)
	delays := inTurn(changes, 2, func(who contender) float64 {
		defer time.Sleep(50 * time.Millisecond)
		generations[who]++
		if who == ours {
			return c.west.dns.timeChange(c.east.Cluster, ownSlice(0, generations[who]), firstPod(serviceName(0)))
		}
		began := time.Now()
		updateSlice(c.b, c.hub, plainSlice(0, generations[who]))
		return millis(time.Since(began))
	})
	t.Ratio(
		"from a slice's change to the other cluster's answer, against one plain write",
		"ms",
		delays[0].Median(),
		delays[1].Median(),
		figures.Goal(10),
	)
	t.Absolute("writes for that change", "", (c.settledWrites()-before)/changes-2, figures.Goal(3))
}

// measureChurn changes one slice as fast as the API server takes it. Without batching, each change would cost three writes.
func (c clusterset) measureChurn(t figures.Table) {
	const changes = 1000
	before := c.settledWrites()
	for i := range changes {
		updateSlice(c.b, c.east.Cluster, ownSlice(0, i))
	}
	c.west.dns.awaitAddress(firstPod(serviceName(0)), ownSlice(0, changes-1).Endpoints[0].Addresses[0])
	t.Absolute("writes for each of 1,000 changes in a row", "", (c.settledWrites()-before)/changes-1, figures.Goal(1))
}

// measureUnexported takes the peak that west has without such endpoints.
func (c clusterset) measureUnexported(t figures.Table, without float64) {
	const first, count, perSlice = 100_000, 1000, 100
	c.west.createServices(first, first+count, func(i int) *discoveryv1.EndpointSlice {
		return bed.OwnSlice(serviceName(i), 0, placed(i, bed.Endpoints(nthAddr(1+perSlice*(i-first), 1), 0, perSlice))...)
	})
	t.Absolute("more peak memory for 100,000 endpoints that are not exported", "MiB", c.west.restart()-without, figures.Goal(30))
}
