//go:build linux

package netns

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/dns/cases"
	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/test/bed"
	"github.com/clusterset/clusterset/test/figures"
	"github.com/clusterset/clusterset/test/node"

	"github.com/miekg/dns"
)

// searcher is a pod with a program for each resolver library, in a cluster with some imports.
type searcher struct {
	t        testing.TB
	cluster  *bed.Cluster
	pod      *node.Host
	programs map[string]string
}

func newSearcher(t testing.TB, podAddr string) searcher {
	t.Helper()
	dir := t.TempDir()
	s := searcher{t, node.StartCluster(t, bed.ClusterOptions{}), node.MustHost(t, nil, podAddr), map[string]string{}}
	for library, compiler := range map[string][]string{
		"glibc": {"gcc", "-o", filepath.Join(dir, "glibc"), "testdata/lookup.c"},
		"musl":  {"musl-gcc", "-static", "-o", filepath.Join(dir, "musl"), "testdata/lookup.c"},
		"Go":    {"go", "build", "-o", filepath.Join(dir, "Go"), "./testdata/lookup"},
	} {
		bed.Run(t, exec.Command(bed.Tool(t, compiler[0]), compiler[1:]...))
		s.programs[library] = filepath.Join(dir, library)
	}
	s.cluster.CreateImports(bed.Import("web", "243.0.0.1"), bed.Import("dual", "243.0.0.2", "fd00:243::2"), bed.Headless("db"))
	s.cluster.PutSlices(bed.Slice("db", "east", 0, bed.Endpoints("10.1.0.1", 0, 2)...))
	return s
}

// startClusterDNS runs a cluster's CoreDNS as `enable` leaves it.
func (s searcher) startClusterDNS(addr, domain string, wiring corefile.Wiring) *bed.CoreDNS {
	s.t.Helper()
	const text = ".:53 {\nbind %s\ncache 30\nkubernetes %s {\nkubeconfig %s\n}\n}\n"
	file, err := corefile.Parse("Corefile", fmt.Sprintf(text, addr, domain, s.cluster.Kubeconfig))
	bed.Must(s.t, err)
	wiring.Zones = []string{config.DefaultZone}
	enabled, err := file.Enabled(wiring)
	bed.Must(s.t, err)
	server := bed.StartCoreDNS(s.t, enabled)
	server.Addr = addr + ":53"
	server.Await("web", "243.0.0.1")
	return server
}

// find returns what a library finds, and how many queries the pod has sent for that.
func (s searcher) find(library string, args ...string) (found string, queries int) {
	s.t.Helper()
	const script = `sent() { awk '/^Udp: [0-9]/ {print $5}' /proc/net/snmp; }; before=$(sent); "$@"; echo $(($(sent) - before))`
	lines := strings.Fields(bed.Run(s.t, s.pod.Command(append([]string{"sh", "-c", script, "sh", s.programs[library]}, args...)...)))
	queries, err := strconv.Atoi(lines[len(lines)-1])
	bed.Must(s.t, err)
	return cases.Sorted(lines[:len(lines)-1]...), queries
}

func (s searcher) expect(what, library, want string, wantQueries int, args ...string) {
	s.t.Helper()
	found, queries := s.find(library, args...)
	if found != want || queries != wantQueries {
		s.t.Errorf("%s, %s, %s: got %q in %d queries, want %q in %d", what, library, args, found, queries, want, wantQueries)
	}
}

func TestTheShortcutAnswersAPodsFirstTryAndNoNameOfTheClusters(t *testing.T) {
	t.Parallel()
	s := newSearcher(t, "10.9.1.1")
	// Its pod has the name clusterset.local.default.svc.DOMAIN.
	s.cluster.CreateService(bed.HeadlessService("local"))
	own := bed.OwnSlice("local", 0, bed.Endpoints("10.7.0.1", 0, 1)...)
	own.Endpoints[0].Hostname = new("clusterset")
	s.cluster.PutSlices(own)
	deployment := s.cluster.Serve()

	inPlace := corefile.Wiring{Options: []string{"kubeconfig " + s.cluster.Kubeconfig}}
	forwarded := corefile.Wiring{Forward: []string{deployment.Addr}}
	for i, shape := range []struct {
		domain string
		wiring corefile.Wiring
	}{{"cluster.local", inPlace}, {"cluster.local", forwarded}, {"k8s.example", inPlace}, {"k8s.example", forwarded}} {
		addr, cacheAddr := fmt.Sprint("192.168.0.", 60+i), fmt.Sprint("192.168.0.", 70+i)
		shape.wiring.Shortcut = shape.domain + "."
		server := s.startClusterDNS(addr, shape.domain, shape.wiring)
		// This is NodeLocal DNS's block for the cluster's domain, with the zone that `enable` has it pass on.
		bed.StartCoreDNS(t, fmt.Sprintf("%s:53 clusterset.local:53 {\nbind %s\ncache 30\nforward . %s {\nforce_tcp\n}\n}\n",
			shape.domain, cacheAddr, addr))
		for _, asked := range []string{addr, cacheAddr} {
			s.pod.UseDomain(asked, "default", shape.domain)
			s.expectShortcut(fmt.Sprintf("%v at %s", shape, asked))
		}
		expectNoCaching(t, server, "web.default.svc.clusterset.local.default.svc."+shape.domain+".")
	}
}

func (s searcher) expectShortcut(what string) {
	s.t.Helper()
	const suffix = ".default.svc.clusterset.local"
	for library := range s.programs {
		s.expect(what, library, "243.0.0.1", 2, "web"+suffix)
		s.expect(what, library, "243.0.0.2, fd00:243::2", 2, "DUAL"+suffix)
		s.expect(what, library, "10.1.0.1, 10.1.0.2", 2, "db"+suffix)
		s.expect(what, library, "", 8, "missing"+suffix)
		s.expect(what, library, "10.7.0.1", 2, "clusterset.local")
	}
	s.expect(what, "Go", "pod-0.east.db"+suffix+"., pod-1.east.db"+suffix+".", 1, "db"+suffix, "SRV")
}

// expectNoCaching goes by the TTL, which the cache plugin would count down.
func expectNoCaching(t *testing.T, server *bed.CoreDNS, name string) {
	t.Helper()
	for range 3 {
		reply := server.Ask(bed.Question{Type: dns.TypeA, Name: name})
		bed.Must(t, bed.Equal("the TTL of "+name, reply.Answer[0].Header().Ttl, 5))
		time.Sleep(600 * time.Millisecond)
	}
}

// BenchmarkLookup counts the queries that glibc sends for a clusterset name. They go in pairs, a round trip for each.
func BenchmarkLookup(b *testing.B) {
	s := newSearcher(b, "10.9.2.1")
	var queries [2]int
	for i, shortcut := range []string{config.DefaultDomain, ""} {
		addr := fmt.Sprint("192.168.0.", 80+i)
		s.startClusterDNS(addr, "cluster.local", corefile.Wiring{Options: []string{"kubeconfig " + s.cluster.Kubeconfig}, Shortcut: shortcut})
		s.pod.UseDNS(addr, "default")
		_, queries[i] = s.find("glibc", "web.default.svc.clusterset.local")
	}
	bar := figures.Bar{Goal: 0.25, Guard: 0.25}
	figures.NewTable().Ratio("a pod's queries for a lookup, against no shortcut", "", float64(queries[0]), float64(queries[1]), bar)
}
