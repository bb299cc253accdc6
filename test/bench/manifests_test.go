//go:build linux

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/test/bed"
	"github.com/clusterset/clusterset/test/figures"

	"github.com/miekg/dns"
)

// repeat joins what the function gives for 0 to count-1.
func repeat(count int, text func(i int) string) string {
	var all strings.Builder
	for i := range count {
		all.WriteString(text(i))
	}
	return all.String()
}

// importYAML returns an import much as `kubectl get -o yaml` prints it. ips is empty or one address.
func importYAML(namespace string, i int, ips string) string {
	return fmt.Sprintf(`apiVersion: multicluster.x-k8s.io/v1beta1
kind: ServiceImport
metadata:
  creationTimestamp: "2026-01-01T00:00:00Z"
  generation: 1
  name: svc-%d
  namespace: %s
  resourceVersion: "%[1]d"
  uid: 00000000-0000-0000-0000-%012[1]d
spec:
  ips: [%[3]s]
  ports:
  - name: http
    port: 80
    protocol: TCP
  type: ClusterSetIP
`, i, namespace, ips)
}

func importDocument(i int) string { return "---\n" + importYAML("default", i, nthAddr(1+i, 0)) }

// folder is a folder of manifests.
type folder struct {
	b    *testing.B
	path string
}

func newFolder(b *testing.B, content string) folder {
	b.Helper()
	f := folder{b, b.TempDir()}
	f.write("all.yaml", content)
	return f
}

func (f folder) write(name, content string) { bed.WriteFile(f.b, filepath.Join(f.path, name), content) }

func (f folder) directive(options ...string) string {
	return bed.Plugin(append(options, "manifests "+f.path)...)
}

func (f folder) serve(service string, options ...string) server {
	s := launch(f.b, f.directive(options...))
	s.awaitCode(service, dns.RcodeSuccess)
	return s
}

// BenchmarkManifestMemory gives a running server files that are small or skipped, but costly to parse.
func BenchmarkManifestMemory(b *testing.B) {
	const head = "apiVersion: v1\nkind: ConfigMap\n"
	aliases := func(count int) string {
		return head + "a: &a " + strings.Repeat("<", 8<<10) + "\nb: [" + strings.Repeat("*a,", count) + "]\n"
	}
	flat := func(item string, count int) string { return head + "a: [" + strings.Repeat(item, count) + "]\n" }
	t := figures.NewTable()
	for _, file := range []struct{ what, content, logged string }{
		{"15 KiB of aliases of `<`, refused", aliases(2400), "past the limit"},
		{"as many of those as are allowed", aliases(380), ""},
		{"a flat list of 4 MiB, refused", flat("1,", 2<<20), "past the limit"},
		{"the longest that is allowed", flat("1,", 99_990), ""},
		{"the longest of pairs that is parsed", flat(`"a":1,`, 99_990), "past the limit"},
	} {
		f := newFolder(b, importDocument(0))
		s := launchLimited(b, f.directive())
		s.awaitCode("svc-0", dns.RcodeSuccess)
		f.write("costly.yaml", file.content+importDocument(1))
		if file.logged != "" {
			s.AwaitOutput(file.logged)
		} else {
			s.Await("svc-1", nthAddr(2, 0))
		}
		s.Await("svc-0", nthAddr(1, 0))
		t.Absolute("peak memory for "+file.what, "MiB", s.peak(), figures.Goal(chartLimit))
		s.Kill()
	}

	const count = 10_000
	item := func(i int) string {
		return "- " + strings.ReplaceAll(strings.TrimSpace(importYAML("default", i, nthAddr(1+i, 0))), "\n", "\n  ") + "\n"
	}
	forms := []folder{newFolder(b, "apiVersion: v1\nitems:\n"+repeat(count, item)+"kind: List\n"), newFolder(b, repeat(count, importDocument))}
	peaks := inTurn(3, 2, func(i contender) float64 {
		s := forms[i].serve(fmt.Sprint("svc-", count-1))
		defer s.Kill()
		return s.peak()
	})
	t.Means("peak memory for a List of 10,000 imports, against as many documents", "MiB", peaks, figures.Goal(1.1))
}

// BenchmarkManifestEdit edits a file of one import, beside a file of 100,000 others and beside a file of one.
func BenchmarkManifestEdit(b *testing.B) {
	folders := []folder{newFolder(b, repeat(100_000, importDocument)), newFolder(b, importDocument(0))}
	servers := []server{folders[0].serve("svc-0"), folders[1].serve("svc-0")}
	servers[0].awaitIdle()
	edits := 0
	cpu := warmed(15, 2, func(i contender) float64 {
		edits++
		before := servers[i].cpu()
		folders[i].write("edited.yaml", importYAML("other", 0, nthAddr(edits, 1)))
		time.Sleep(time.Second) // polling for the answer would cost more than the edit
		servers[i].Await("other/svc-0", nthAddr(edits, 1))
		return millis(servers[i].cpu() - before)
	})
	figures.NewTable().Means("CPU to edit a file of one import among 100,000, against among 2", "ms", cpu, figures.Goal(linear))
}

// BenchmarkManifestCrowds measures costs that grow with the square of the input if each item searches all the others.
func BenchmarkManifestCrowds(b *testing.B) {
	t := figures.NewTable()
	unassigned := newFolder(b, repeat(32_000, func(i int) string { return "---\n" + importYAML("default", i, "") }))
	pools := []string{"243.1.0.0/18 243.0.0.0/16", "243.0.0.0/16"}
	cpu := inTurn(2, 2, func(i contender) float64 {
		s := unassigned.serve("svc-0", "allocate "+pools[i], "state "+b.TempDir())
		defer s.Kill()
		await(b, time.Second, func() error { return bed.Equal("the last import has an address", s.Why("svc-9999"), "") })
		return s.awaitIdle().Seconds()
	})
	t.Means("CPU to assign 32,000 imports from a /18 that fills and then a /16, against one range", "s", cpu, figures.Goal(linear))

	counts := []int{20_000, 5000}
	cpu = inTurn(3, 2, func(size contender) float64 {
		f := newFolder(b, importDocument(0))
		f.write("many.yaml", repeat(counts[size], func(i int) string { return "---\n" + importYAML(fmt.Sprint("ns-", i), 0, nthAddr(1+i, 1)) }))
		s := f.serve("ns-0/svc-0", "namespace_labels !hidden")
		defer s.Kill()
		before := s.awaitIdle()
		bed.Must(b, os.Remove(filepath.Join(f.path, "many.yaml")))
		s.Await("ns-0/svc-0", "NXDOMAIN")
		return float64((s.awaitIdle() - before).Microseconds()) / float64(counts[size])
	})
	t.Means("CPU per namespace to remove 20,000, against 5,000", "µs", cpu, figures.Goal(linear))
}
