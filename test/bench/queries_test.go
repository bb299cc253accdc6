//go:build linux

package bench

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/dns/cases"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"
	"github.com/clusterset/clusterset/test/figures"

	"github.com/miekg/dns"
)

var (
	only       = flag.String("query", "", "measure only the kinds of query whose title has this text")
	rounds     = flag.Int("rounds", 45, "how often to measure each kind of query")
	against    = flag.String("against", "", "put this other build of the plugin in the peer's place")
	chartFile  = flag.String("chart", "", "write the CPU figures to this SVG file")
	profileDir = flag.String("profiles", "", "write a CPU profile of the plugin for each kind of query to this folder")
)

// Every workload repeats itself after distinctQueries queries.
const distinctQueries = 2000

type workload struct {
	title string
	qtype uint16
	// name returns the name that the nth query asks for.
	name func(n, imports int) string
	// target is the peer's CPU divided by ours. It is 0 where even a plugin that does no work would barely meet one.
	target float64
}

// spread visits the services of one type in a scattered order.
func spread(n, imports int, headless bool) string {
	i := n * 7919 % (imports / 5) * 5
	if !headless {
		i += 1 + n%4
	}
	return bed.Domain(serviceName(i))
}

var workloads = []workload{
	{"clusterset IP", dns.TypeA, func(n, imports int) string { return spread(n, imports, false) }, 1.7},
	{"missing name", dns.TypeA, func(n, imports int) string { return "no-" + spread(n, imports, false) }, 1.6},
	{"headless A, 15", dns.TypeA, func(n, imports int) string { return spread(n, imports, true) }, 2.2},
	{"headless SRV, 15", dns.TypeSRV, func(n, imports int) string { return "_http._tcp." + spread(n, imports, true) }, 2.3},
	{"one pod of 500", dns.TypeA, func(n, _ int) string { return fmt.Sprint("pod-", n%250, ".west.", bed.Domain(big)) }, 0},
	{"headless A, 500", dns.TypeA, func(int, int) string { return bed.Domain(big) }, 0},
}

// file writes the workload's queries for dnsperf.
func (w workload) file(r *rig) string {
	var lines strings.Builder
	for n := range distinctQueries {
		fmt.Fprintln(&lines, w.name(n, r.imports), dns.TypeToString[w.qtype])
	}
	return bed.WriteFile(r.b, filepath.Join(r.b.TempDir(), "queries"), lines.String())
}

// checkEqual compares over TCP, where neither server has to pick a part.
func (w workload) checkEqual(r *rig, a, b server) {
	for n := range 50 {
		q := bed.Question{Type: w.qtype, Name: w.name(n, r.imports), TCP: true}
		bed.Must(r.b, bed.Equal(q.Name, cases.Result(a.Ask(q)), cases.Result(b.Ask(q))))
	}
}

// startFloor returns a server that has our replies to the workload ready.
func (w workload) startFloor(r *rig, from server, directives []string) server {
	packed := map[string][]byte{}
	for n := range distinctQueries {
		name := w.name(n, r.imports)
		wire, err := from.Ask(bed.Question{Type: w.qtype, Name: name, Buffer: 4096}).Pack()
		bed.Must(r.b, err)
		packed[name] = wire
	}
	content, err := json.Marshal(slices.Collect(maps.Values(packed)))
	bed.Must(r.b, err)
	s := launch(r.b, append(directives, "floor "+bed.WriteFile(r.b, filepath.Join(r.b.TempDir(), "replies"), string(content)))...)
	s.AwaitStart()
	return s
}

func (r *rig) startPeer(directives []string) server {
	if *against == "" {
		s, _ := r.start(peer, directives...)
		return s
	}
	s := serverOf(r.b, bed.Launch(r.b, corefile(append(directives, r.directive(ours))...), "taskset", "-c", "0", *against))
	s.awaitCode(big, dns.RcodeSuccess)
	return s
}

// BenchmarkQueries measures each kind of query with nothing else in the Corefile, and then with what the chart has.
//
// There are 1,000 imports, a fifth of them headless, each with 15 endpoints from two clusters, and one headless service of 500.
// Queries go over UDP with a 4096-byte buffer, once the servers' answers have been checked equal. The floor is a plugin that
// sends the same replies ready made. CPU and throughput are from rounds of 0.15 s at saturation, and p99 is at half the peer's throughput.
func BenchmarkQueries(b *testing.B) {
	r := newRig(b)
	r.grow(1000)
	r.confine()
	cpus := r.measureQueries(nil)
	if *chartFile != "" {
		bed.Must(b, os.WriteFile(*chartFile, []byte(chart(cpus)), 0o644))
	}
	r.measureQueries([]string{"errors", "prometheus {metrics}"})
}

// measureQueries applies the goals against the peer only to the bare Corefile, and only if no other build has the peer's place.
func (r *rig) measureQueries(directives []string) (cpus [][]float64) {
	profiler := fmt.Sprint("127.0.0.1:", bed.FreePort(r.b))
	servers := make([]server, 3)
	servers[ours], _ = r.start(ours, append(directives, "pprof "+profiler)...)
	defer servers[ours].Kill()
	servers[peer] = r.startPeer(directives)
	defer servers[peer].Kill()
	fmt.Printf("\nWith the directives %q:\n\n", directives)
	fmt.Println("| query | CPU, µs: ours | peer | floor | peer ÷ ours | goal: at least | ours ÷ floor | goal: 1.1 | " +
		"queries/s: ours | peer | p99, µs: ours | peer |\n|" + strings.Repeat("---|", 12))
	for _, w := range workloads {
		if !strings.Contains(w.title, *only) {
			continue
		}
		w.checkEqual(r, servers[ours], servers[peer])
		servers[floor] = w.startFloor(r, servers[ours], directives)
		cpus = append(cpus, w.measure(r, servers, len(directives) == 0 && *against == ""))
		servers[floor].Kill()
		if *profileDir != "" && len(directives) == 0 {
			r.profile(servers[ours], profiler, w)
		}
	}
	return cpus
}

// measure prints the workload's row, and returns our CPU per query and the peer's.
func (w workload) measure(r *rig, servers []server, hasTarget bool) []float64 {
	queries := w.file(r)
	rates, sizes := make([]figures.Samples, len(servers)), make([]figures.Samples, len(servers))
	cpu := warmed(*rounds, len(servers), func(who contender) float64 {
		spell := servers[who].saturate(queries)
		rates[who] = append(rates[who], spell.rate)
		sizes[who] = append(sizes[who], spell.replyBytes)
		return spell.micros
	})
	if math.Abs(sizes[ours].Over(sizes[floor]).Value-1) > 0.01 {
		r.b.Fatalf("%s: our replies have %.0f bytes, and the floor's %.0f", w.title, sizes[ours].Mean(), sizes[floor].Mean())
	}
	p99 := inTurn(1, 2, func(who contender) float64 { return servers[who].p99(queries, rates[peer].Median()/2) })
	lead, overFloor := cpu[peer].Over(cpu[ours]), cpu[ours].Over(cpu[floor])
	target := ""
	if hasTarget && w.target > 0 {
		target = fmt.Sprintf("%.1f, %s", w.target, figures.Goal(1/w.target).Judge(w.title+", against the peer", cpu[ours].Over(cpu[peer])))
	}
	goal := figures.Bar{Goal: 1.1, Guard: 1.25}.Judge(w.title+", against the floor", overFloor)
	fmt.Printf("| %s | %.1f | %.1f | %.1f | %s | %s | %s | %s | %.0f | %.0f | %.0f | %.0f |\n",
		w.title, cpu[ours].Mean(), cpu[peer].Mean(), cpu[floor].Mean(), lead, target, overFloor, goal,
		rates[ours].Median(), rates[peer].Median(), p99[ours].Median(), p99[peer].Median())
	return []float64{ours: cpu[ours].Mean(), peer: cpu[peer].Mean()}
}

func (r *rig) profile(s server, profiler string, w workload) {
	done := make(chan string)
	go func() {
		profile, _ := bed.Get("http://" + profiler + "/debug/pprof/profile?seconds=4")
		done <- profile
	}()
	s.dnsperf(w.file(r), "-l", "4", "-q", "32")
	bed.WriteFile(r.b, filepath.Join(*profileDir, strings.NewReplacer(", ", "-", " ", "-").Replace(w.title)+".pprof"), <-done)
}

// BenchmarkWeights compares two servers with the same imports, of which one has weights on them all.
func BenchmarkWeights(b *testing.B) {
	const imports = 1000
	rigs := []*rig{newRig(b), newRig(b)}
	var servers []server
	for _, r := range rigs {
		r.grow(imports)
	}
	for i := range imports {
		addrs := fmt.Sprintf("east=10.96.%d.%d west=10.97.%[1]d.%[2]d", i/250, 1+i%250)
		patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:"east=90,west=10",%q:%q}}}`, marks.Weights, marks.WeightedAddrs, addrs)
		rigs[0].PatchImport(serviceName(i), patch)
	}
	for _, r := range rigs {
		r.confine()
		s, _ := r.start(ours)
		servers = append(servers, s)
	}
	t := figures.NewTable()
	for _, w := range []workload{workloads[0], workloads[2], workloads[3]} {
		q := bed.Question{Type: w.qtype, Name: w.name(0, imports), TCP: true}
		bed.Must(b, bed.Equal("the weighted answer differs", cases.Result(servers[0].Ask(q)) != cases.Result(servers[1].Ask(q)), true))
		queries := w.file(rigs[0])
		cpu := warmed(*rounds, 2, func(who contender) float64 { return servers[who].saturate(queries).micros })
		t.Means("CPU for a weighted answer ("+w.title+"), against a plain one", "µs", cpu, figures.Goal(1.15))
	}
}

// BenchmarkServiceMetrics compares two servers with the same 1,000 imports, of which one counts the lookups of each.
func BenchmarkServiceMetrics(b *testing.B) {
	r := newRig(b)
	r.grow(1000)
	r.confine()
	servers := []server{
		launch(b, "prometheus {metrics}", r.directive(ours, "service_metrics")),
		launch(b, "prometheus {metrics}", r.directive(ours)),
	}
	for _, s := range servers {
		s.awaitCode(big, dns.RcodeSuccess)
	}
	t := figures.NewTable()
	for _, w := range []workload{workloads[0], workloads[2]} {
		queries := w.file(r)
		cpu := warmed(*rounds, 2, func(who contender) float64 { return servers[who].saturate(queries).micros })
		t.Means("CPU for an answer ("+w.title+") with service_metrics, against without", "µs", cpu, figures.Bar{Goal: 1.05, Guard: 1.05})
	}
	bed.Must(b, bed.Equal("lookups were counted", servers[0].Metric("service_lookups_total") > distinctQueries, true))
}
