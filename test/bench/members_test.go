//go:build linux

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/clusterset/clusterset/test/bed"
	"github.com/clusterset/clusterset/test/figures"

	discoveryv1 "k8s.io/api/discovery/v1"
)

// simulate returns a real member, and one of the simulated others. Each of those exports the service shared, and 20 of its own.
// With the real member's address for probes, they all probe it and are probed by it.
func simulate(b *testing.B, members int, probeAddress string) (*member, *simulated) {
	b.Helper()
	home := newMember(b, "home", "", "--probe-address="+probeAddress)
	others := newSimulated(b, home.Cluster, members-1)
	for i, other := range others {
		if probeAddress != "" {
			other.probe(home.id, probeAddress)
		}
		other.export("shared", 15)
		for n := range 20 {
			other.export(fmt.Sprint("own-", i, "-", n), 15)
		}
	}
	keepRenewing(b, others)
	home.awaitImports(1 + 20*len(others))
	return home, others[0]
}

// BenchmarkMembers measures one controller's CPU for another member's change, in clustersets of 50 and of 2.
func BenchmarkMembers(b *testing.B) {
	const changes = 20
	homes, changers := make([]*member, 2), make([]*simulated, 2)
	homes[0], changers[0] = simulate(b, 50, "")
	homes[1], changers[1] = simulate(b, 2, "")
	// Each member must first have renewed its Lease.
	time.Sleep(10 * time.Second)
	t := figures.NewTable()
	for _, service := range []struct{ name, what string }{{"own-0-0", "one member exports"}, {"shared", "all export"}} {
		generations, writes := make([]int, 2), make([]float64, 2)
		for i, changer := range changers {
			writes[i] = -changer.hub.Writes()
		}
		cpu := warmed(20, 2, func(i contender) float64 {
			controller := homes[i].process()
			before := controller.cpu()
			for range changes {
				generations[i]++
				changers[i].change(service.name, generations[i])
				// The pause has each change applied by itself.
				time.Sleep(25 * time.Millisecond)
			}
			return millis(controller.cpu()-before) / changes
		})
		for i, changer := range changers {
			writes[i] = (writes[i]+changer.hub.Writes())/float64(generations[i]) - 1
			bed.Must(b, bed.Equal("most changes were applied by themselves", writes[i] > 0.9, true))
		}
		t.Means("CPU for a change to a service that "+service.what+", with 50 members against 2", "ms", cpu, figures.Goal(1.5))
		t.Ratio("the member's writes for it", "", writes[0], writes[1], figures.Goal(1.5))
	}
}

// BenchmarkProbes measures what it costs a controller at rest to probe 50 members, and to answer their probes.
func BenchmarkProbes(b *testing.B) {
	const others, round = 50, 5 * time.Second
	homes := make([]*member, 2)
	homes[0], _ = simulate(b, 1+others, freeAddress(b))
	homes[1], _ = simulate(b, 1+others, "")
	homes[0].controller.AwaitMetric(others, "member_reach", `reach="reachable"`)
	percent := warmed(4, 2, func(i contender) float64 {
		before := homes[i].process().cpu()
		time.Sleep(round)
		return 100 * float64(homes[i].process().cpu()-before) / float64(round)
	})
	what := fmt.Sprintf("CPU for probes to and from 50 members, above the %.1f%% without", percent[1].Mean())
	figures.NewTable().Absolute(what, "% of a core", percent[0].Mean()-percent[1].Mean(), figures.Goal(2))
}

func freeAddress(b *testing.B) string {
	b.Helper()
	return fmt.Sprint("127.0.0.1:", bed.FreePort(b))
}

// realMembers returns members of a hub that probe one another. The first, east, exports 20 services, and the second has the plugin.
func realMembers(b *testing.B, hub *bed.Cluster, count int) (all []*member) {
	b.Helper()
	for i := range count {
		id := fmt.Sprint("real-", i)
		if i == 0 {
			id = "east"
		}
		all = append(all, newMember(b, id, hub.Kubeconfig, "--probe-address", freeAddress(b)))
	}
	all[0].createServices(0, 20, func(i int) *discoveryv1.EndpointSlice { return ownSlice(i, 0) })
	all[0].createExports(0, 20)
	all[1].startPlugin()
	all[1].controller.AwaitMetric(float64(count-1), "member_reach", `reach="reachable"`)
	return all
}

// BenchmarkRest measures two members, each with the controller and an allocating plugin, while nothing changes.
// An API server renews a Lease of its own, so one that has no member is counted too, and taken off.
func BenchmarkRest(b *testing.B) {
	hub, unused := bed.StartCluster(b, bed.ClusterOptions{}), bed.StartCluster(b, bed.ClusterOptions{})
	both := realMembers(b, hub, 2)
	both[0].startPlugin()
	time.Sleep(15 * time.Second)
	count := func() (writes, seconds float64) {
		for _, m := range both {
			writes += m.Writes() + m.LeaseWrites()
			seconds += m.process().cpu().Seconds()
		}
		return writes + hub.Writes() + hub.LeaseWrites() - 3*unused.LeaseWrites(), seconds
	}
	writesBefore, secondsBefore := count()
	time.Sleep(time.Minute)
	writes, seconds := count()
	t := figures.NewTable()
	t.Absolute("a member's writes at rest, in its own cluster and on the hub", "a minute", (writes-writesBefore)/2, figures.Goal(75))
	t.Absolute("a controller's CPU at rest, with probes", "s a minute", (seconds-secondsBefore)/2, figures.Bar{Goal: 0.3, Guard: 0.5})
}

// BenchmarkCrowd measures a hub of 10 real members and 240 simulated ones, against one of 2. All share the machine's cores.
// Each simulated member exports a service that the real ones import, and renews its Lease. It neither watches the hub nor answers probes.
func BenchmarkCrowd(b *testing.B) {
	const others = 240
	crowded := bed.StartCluster(b, bed.ClusterOptions{})
	sets := [][]*member{realMembers(b, crowded, 10), realMembers(b, bed.StartCluster(b, bed.ClusterOptions{}), 2)}
	simulated := newSimulated(b, crowded, others)
	for i, other := range simulated {
		other.export(fmt.Sprint("own-", i), 15)
	}
	keepRenewing(b, simulated)
	for _, m := range sets[0] {
		m.awaitImports(20 + others)
		m.controller.AwaitMetric(10+others, "members", `state="live"`)
	}
	time.Sleep(15 * time.Second)

	generations := make([]int, 2)
	delays := warmed(100, 2, func(i contender) float64 {
		defer time.Sleep(100 * time.Millisecond)
		generations[i]++
		return sets[i][1].dns.timeChange(sets[i][0].Cluster, ownSlice(0, generations[i]), firstPod(serviceName(0)))
	})
	const rest = 30 * time.Second
	controller := sets[0][1].process()
	before := controller.cpu()
	time.Sleep(rest)
	t := figures.NewTable()
	t.Ratio("from a change to another member's answer, among 250 members against 2", "ms", delays[0].Median(), delays[1].Median(),
		figures.Bar{Goal: 2, Guard: 3})
	t.Absolute("a controller at rest among them", "% of a core", 100*float64(controller.cpu()-before)/float64(rest), figures.Goal(5))
}
