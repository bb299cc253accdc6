//go:build linux

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/test/bed"
	"github.com/clusterset/clusterset/test/figures"
)

// BenchmarkUnimported measures a controller that restarts on a hub with exports in a namespace that its cluster lacks.
func BenchmarkUnimported(b *testing.B) {
	hub := bed.StartCluster(b, bed.ClusterOptions{})
	home := newMember(b, "home", hub.Kubeconfig)
	without := home.restart()
	other := newSimulated(b, hub, 1)[0]
	for i := range 300 {
		other.export(fmt.Sprint("elsewhere/svc-", i), 1000)
	}
	t := figures.NewTable()
	t.Absolute("more peak memory for 300,000 endpoints that are not imported", "MiB", home.restart()-without, figures.Goal(25))
	hub.Server.Kill()
	hub.Start("--feature-gates=WatchList=false")
	t.Absolute("the same, lists not streamed", "MiB", home.restart()-without, figures.Goal(25))
}

// BenchmarkLargeSet has 100 members export 1,000 services of 15 endpoints each. The real one has the namespaces of one in a hundred.
func BenchmarkLargeSet(b *testing.B) {
	const members, exports = 100, 1000
	hub := bed.StartCluster(b, bed.ClusterOptions{})
	others := newSimulated(b, hub, members)
	bed.Must(b, bed.InParallel(members, writers, func(i int) error {
		for n := range exports {
			service := fmt.Sprintf("team-%d/svc-%d", i, n)
			if n%members == 0 {
				service = serviceName(i*exports + n)
			}
			others[i].export(service, 15)
		}
		return nil
	}))
	keepRenewing(b, others)
	home := newMember(b, "home", hub.Kubeconfig)
	home.awaitImports(exports)
	peak := max(home.process().peak(), home.restart())
	t := figures.NewTable()
	t.Absolute("peak memory with 100,000 exports in the set and 1,000 imported", "MiB", peak, figures.Goal(200))

	began := time.Now()
	home.CreateNamespace("team-0")
	home.awaitImports(2*exports - exports/members)
	t.Absolute("from a new namespace until its 990 services are imported", "s", time.Since(began).Seconds(), figures.Goal(30))
}

// BenchmarkGreedyMember runs a controller under the chart's limit. One member gives it a damaged slice, and then a million endpoints.
func BenchmarkGreedyMember(b *testing.B) {
	center := bed.StartCluster(b, bed.ClusterOptions{})
	home := &member{rig: newRig(b), id: "home", hubConfig: center.Kubeconfig, program: limitedController(b)}
	home.startController()
	others := newSimulated(b, center, 2)
	greedy, modest := others[0], others[1]
	before := home.restart()

	damaged := greedy.configMap(greedy.slice("damaged", 1, 0))
	damaged.Data[string(hub.KindSlice)] = `{"endpoints":[` + strings.Repeat("{},", 340_000) + "{}]}"
	greedy.create(damaged)
	home.controller.AwaitMetric(1, "unreadable_records")
	t := figures.NewTable()
	t.Absolute("more peak memory for a damaged slice of 1 MB", "MiB", home.process().peak()-before, figures.Goal(15))

	for i := range 1000 {
		greedy.export(serviceName(i), 1000)
	}
	home.controller.AwaitOutput("past the limit of 128 MiB")
	home.process().awaitIdle()
	peak := max(home.process().peak(), home.restart())
	home.startPlugin()
	modest.export("modest", 1)
	home.dns.Await("modest", nthAddr(1, 0))
	t.Absolute(
		"peak memory while another member exports 1,000,000 endpoints",
		"MiB",
		peak,
		figures.Bar{Goal: controllerLimit, Guard: controllerLimit},
	)
}
