//go:build linux

package bench

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	cli "github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/test/bed"
	"github.com/clusterset/clusterset/test/figures"

	"github.com/miekg/dns"
	discoveryv1 "k8s.io/api/discovery/v1"
)

// kubeadms is the directives in kubeadm's Corefile that cost a query anything, apart from kubernetes.
const kubeadms = "errors\nprometheus {metrics}\ncache 30 {\ndisable success cluster.local\ndisable denial cluster.local\n}\nloadbalance"

// searchList is what a pod puts after a name, in turn.
var searchList = []string{"ns-0.svc.cluster.local.", "svc.cluster.local.", "cluster.local.", ""}

// shape is the servers on a lookup's way. Pods ask the first.
type shape []server

// clusterDNS returns a cluster's CoreDNS as `enable` leaves it.
func (r *rig) clusterDNS(wiring cli.Wiring) server {
	wiring.Zones = []string{config.DefaultZone}
	// This stands in for {dns}, which a Corefile cannot have.
	const port = ":1"
	text := strings.Replace(corefile(kubeadms, "kubernetes cluster.local {\nkubeconfig "+r.Kubeconfig+"\n}"), ":{dns}", port, 1)
	file, err := cli.Parse("Corefile", text)
	bed.Must(r.b, err)
	text, err = file.Enabled(wiring)
	bed.Must(r.b, err)
	s := serverOf(r.b, bed.Launch(r.b, strings.ReplaceAll(text, port+" {", ":{dns} {"), "taskset", "-c", "0", binary(r.b)))
	s.awaitCode(big, dns.RcodeSuccess)
	return s
}

// lookups writes the A and AAAA queries that a pod would send for each name, up to the one that the shape answers.
// It also returns how many a name takes.
func (r *rig) lookups(through shape, name func(n int) string) (file string, queries int) {
	tries := 1
	for len(through[0].Ask(bed.Question{Type: dns.TypeA, Name: name(0) + searchList[tries-1]}).Answer) == 0 {
		tries++
	}
	var lines strings.Builder
	for n := range distinctQueries {
		for _, domain := range searchList[:tries] {
			fmt.Fprintf(&lines, "%[1]s%[2]s A\n%[1]s%[2]s AAAA\n", name(n), domain)
		}
	}
	return bed.WriteFile(r.b, filepath.Join(r.b.TempDir(), "queries"), lines.String()), 2 * tries
}

// compareLookups returns the CPU, in µs, that all of each shape's servers take for a whole lookup.
func (r *rig) compareLookups(name func(n int) string, shapes ...shape) []figures.Samples {
	files, queries := make([]string, len(shapes)), make([]int, len(shapes))
	for i, through := range shapes {
		files[i], queries[i] = r.lookups(through, name)
	}
	return warmed(2**rounds, len(shapes), func(i contender) float64 {
		before := shapes[i].cpu()
		output := shapes[i][0].dnsperf(files[i], "-l", "0.15", "-q", "32")
		return float64((shapes[i].cpu() - before).Microseconds()) * float64(queries[i]) / number(r.b, `Queries completed:\s+(\d+)`, output)
	})
}

func (s shape) cpu() (total time.Duration) {
	for _, one := range s {
		total += one.cpu()
	}
	return total
}

// BenchmarkShortcut measures a pod's whole lookup, through kubeadm's Corefile. All the servers share core 0.
func BenchmarkShortcut(b *testing.B) {
	const ownServices = 200
	r := newRig(b)
	r.grow(1000)
	(&member{rig: r}).createServices(0, ownServices, func(i int) *discoveryv1.EndpointSlice { return ownSlice(i, 0) })
	r.confine()
	imported := func(n int) string { return spread(n, r.imports, false) }
	own := func(n int) string {
		return strings.Replace(spread(n, ownServices, false), config.DefaultZone, config.DefaultDomain, 1)
	}

	options := []string{"kubeconfig " + r.Kubeconfig}
	multicluster, _ := r.start(peer, kubeadms)
	inPlace := shape{r.clusterDNS(cli.Wiring{Options: options})}
	inPlaceShort := shape{r.clusterDNS(cli.Wiring{Options: options, Shortcut: config.DefaultDomain})}
	deployment, _ := r.start(ours, "errors", "prometheus {metrics}")
	forwarded := shape{r.clusterDNS(cli.Wiring{Forward: []string{deployment.Addr}}), deployment}
	forwardedShort := shape{r.clusterDNS(cli.Wiring{Forward: []string{deployment.Addr}, Shortcut: config.DefaultDomain}), deployment}

	t := figures.NewTable()
	t.Means("CPU for a lookup inside the cluster's CoreDNS, against the peer", "µs",
		r.compareLookups(imported, inPlaceShort, shape{multicluster}), figures.Bar{Goal: 0.2, Guard: 0.3})
	t.Means("the same with the chart's Deployment, against no shortcut", "µs",
		r.compareLookups(imported, forwardedShort, forwarded), figures.Goal(0.6))
	other := figures.Bar{Goal: 1.05, Guard: 1.15}
	t.Means("CPU for a cluster.local query inside the cluster's CoreDNS, against no shortcut", "µs",
		r.compareQueries(own, inPlaceShort[0], inPlace[0]), other)
	t.Means("the same with the chart's Deployment", "µs", r.compareQueries(own, forwardedShort[0], forwarded[0]), other)
}

func (r *rig) compareQueries(name func(n int) string, servers ...server) []figures.Samples {
	w := workload{qtype: dns.TypeA, name: func(n, _ int) string { return name(n) }}
	w.checkEqual(r, servers[0], servers[1])
	bed.Must(r.b, bed.Equal("answers for "+name(0), len(servers[0].Ask(bed.Question{Type: dns.TypeA, Name: name(0)}).Answer), 1))
	queries := w.file(r)
	return warmed(4**rounds, len(servers), func(i contender) float64 { return servers[i].saturate(queries).micros })
}
