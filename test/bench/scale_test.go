//go:build linux

package bench

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/test/bed"
	"github.com/clusterset/clusterset/test/figures"

	"github.com/miekg/dns"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

const (
	changesPerSecond = 200
	// maxPendingChanges slows the changes down while the API server is behind. Without it, one stall would bury the server in requests.
	maxPendingChanges = 50
)

// BenchmarkScale measures 10,000 imports. It has a second cluster of 1,000, so that the two sizes can take turns.
func BenchmarkScale(b *testing.B) {
	small := newRig(b)
	empty := inTurn(1, 2, func(who contender) float64 {
		s, _ := small.start(who)
		defer s.Kill()
		return s.peak()
	})
	small.grow(1000)
	large := newRig(b)
	large.grow(10000)
	small.confine()
	large.confine()
	t := figures.NewTable()
	large.measureStart(t, "", empty)
	large.measureFreshness(t)
	measureGrowth(t, large, small)
	large.measureChurn(t)
	large.measureUnderLimit(t, func() {
		large.Server.Kill()
		large.Start("--feature-gates=WatchList=false")
		large.confine()
	})
	large.measureStart(t, ", lists not streamed", empty)
}

// measureStart takes the peak once the server has also been under load, when its heap has grown to what the collector allows.
func (r *rig) measureStart(t figures.Table, variant string, empty []figures.Samples) {
	peaks, queries := make([]figures.Samples, 2), workloads[0].file(r)
	seconds := inTurn(3, 2, func(who contender) float64 {
		s, took := r.start(who)
		defer s.Kill()
		s.dnsperf(queries, "-l", "4", "-q", "32")
		peaks[who] = append(peaks[who], s.peak()-empty[who].Median())
		return took.Seconds()
	})
	t.Ratio("peak memory above empty, against the peer"+variant, "MiB", peaks[ours].Median(), peaks[peer].Median(), figures.Goal(1.0/3))
	t.Ratio("time to the first answer, against the peer"+variant, "s", seconds[ours].Median(), seconds[peer].Median(), figures.Goal(1.25))
}

// measureUnderLimit fails if the kernel kills a server that saves its state, is saturated, and has to list everything again.
// One that lives only by reading its own code back from disk would show in its speed.
func (r *rig) measureUnderLimit(t figures.Table, restartAPIServer func()) {
	servers := []server{
		launchLimited(r.b, "errors", "prometheus {metrics}", r.directive(ours, "state "+r.b.TempDir())),
		launch(r.b, "errors", "prometheus {metrics}", r.directive(ours, "state "+r.b.TempDir())),
	}
	for _, s := range servers {
		defer s.Kill()
		s.awaitCode(big, dns.RcodeSuccess)
	}
	restartAPIServer()
	r.CreateImports(bed.Import("late", "243.1.0.1"))
	for _, s := range servers {
		s.Await("late", "243.1.0.1")
		s.awaitIdle()
	}
	queries := workloads[0].file(r)
	pauses := warmed(2**rounds, len(servers), func(i contender) float64 { return 1e6 / servers[i].saturate(queries).rate })
	t.Means(fmt.Sprintf("time per query under a limit of %d MiB, against none", chartLimit), "µs", pauses, figures.Goal(1.2))
}

func (r *rig) measureFreshness(t figures.Table) {
	generation := 0
	delays := inTurn(3, 2, func(who contender) float64 {
		s, _ := r.start(who)
		defer s.Kill()
		generation++
		var all figures.Samples
		for i := 0; i < 500; i += 5 {
			all = append(all, s.timeChange(r.Cluster, sliceOf(i, 0, generation), "pod-0.east."+bed.Domain(serviceName(i))))
			time.Sleep(10 * time.Millisecond)
		}
		return all.Median()
	})
	t.Ratio("from a write to the changed answer, against the peer", "ms", delays[ours].Median(), delays[peer].Median(), figures.Goal(1.5))
}

// timeChange writes a slice, and returns the milliseconds until a name has its first address.
func (s server) timeChange(cluster *bed.Cluster, slice *discoveryv1.EndpointSlice, name string) float64 {
	began := time.Now()
	updateSlice(s.b, cluster, slice)
	s.awaitAddress(name, slice.Endpoints[0].Addresses[0])
	return millis(time.Since(began))
}

// churn changes slices at a steady rate until the returned function is called, which says how many it changed.
// Slices that are not imported cost the API server as much, and never reach the plugin.
func (r *rig) churn(imported bool) (stop func() int) {
	ctx, cancel := context.WithCancel(r.b.Context())
	var running sync.WaitGroup
	count, ticker := 0, time.NewTicker(time.Second/changesPerSecond)
	pending := make(chan struct{}, maxPendingChanges)
	running.Go(func() {
		for ; ctx.Err() == nil; <-ticker.C {
			count++
			slice := sliceOf(count%200*5, 1, 0)
			slice.Endpoints[0].Hostname = new(fmt.Sprint("pod-", time.Now().UnixNano()))
			if !imported {
				slice.Name += "-unwatched"
				delete(slice.Labels, mcs.LabelServiceName)
			}
			pending <- struct{}{}
			running.Go(func() {
				defer func() { <-pending }()
				_, err := r.DiscoveryV1().EndpointSlices(slice.Namespace).Update(r.b.Context(), slice, metav1.UpdateOptions{})
				if err != nil && !kube.Outdated(err) {
					r.b.Error(err)
				} else if kube.Gone(err) {
					_, _ = r.DiscoveryV1().EndpointSlices(slice.Namespace).Create(r.b.Context(), slice, metav1.CreateOptions{})
				}
			})
		}
	})
	return func() int {
		cancel()
		running.Wait()
		ticker.Stop()
		return count
	}
}

func measureGrowth(t figures.Table, rigs ...*rig) {
	servers := make([]server, len(rigs))
	for i, r := range rigs {
		servers[i], _ = r.start(ours)
		defer servers[i].Kill()
	}
	for _, w := range []workload{workloads[0], workloads[2]} {
		queries := []string{w.file(rigs[0]), w.file(rigs[1])}
		cpu := warmed(2**rounds, len(rigs), func(i contender) float64 { return servers[i].saturate(queries[i]).micros })
		t.Means("CPU per query ("+w.title+"), against 1,000 imports", "µs", cpu, figures.Goal(1.2))
	}
}

// BenchmarkChanges measures the plugin's CPU for a change at 10,000 imports and at 1,000, at 200 changes a second.
// One garbage collection of the larger takes as long as hundreds of changes. So each round runs from the end of one to the end of another.
func BenchmarkChanges(b *testing.B) {
	b.Setenv("GODEBUG", "gctrace=1")
	rigs := []*rig{newRig(b), newRig(b)}
	rigs[0].grow(10000)
	rigs[1].grow(1000)
	servers := make([]server, len(rigs))
	for i, r := range rigs {
		r.confine()
		servers[i], _ = r.start(ours)
	}
	perChange := func(i contender) float64 {
		before, stop := servers[i].cpu(), rigs[i].churn(true)
		time.Sleep(3 * time.Second)
		servers[i].awaitCollection()
		changes := stop()
		return float64((servers[i].cpu() - before).Microseconds()) / float64(changes)
	}
	inTurn(1, len(rigs), perChange)
	figures.NewTable().Means("CPU per change at 10,000 imports, against 1,000", "µs", inTurn(8, len(rigs), perChange), figures.Goal(1.2))
}

// awaitCollection returns when a server that traces its garbage collector has next finished a cycle.
func (s server) awaitCollection() {
	cycles := strings.Count(s.Output(), "ms cpu")
	await(s.b, 20*time.Millisecond, func() error { return bed.Equal("collected", strings.Count(s.Output(), "ms cpu") > cycles, true) })
}

func (r *rig) measureChurn(t figures.Table) {
	const rate = 10000
	s, _ := r.start(ours)
	defer s.Kill()
	queries := workloads[0].file(r)
	p99 := inTurn(7, 2, func(turn contender) float64 {
		defer r.churn(turn == 0)()
		return s.p99(queries, rate)
	})
	t.Ratio("p99 under 200 changes/s, against as many that are not imported", "µs", p99[0].Median(), p99[1].Median(), figures.Goal(1.2))
}
