//go:build linux

package bench

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/test/bed"
	"github.com/clusterset/clusterset/test/figures"

	"github.com/miekg/dns"
	"sigs.k8s.io/yaml"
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

// BenchmarkManifestAliases gives a running server small files whose aliases are costly to expand, under the chart's memory limit.
func BenchmarkManifestAliases(b *testing.B) {
	const head = "apiVersion: v1\nkind: Namespace\nmetadata: {name: costly}\n"
	longString := func(count int) string {
		return head + "a: &a " + strings.Repeat("<", 8<<10) + "\nb: [" + strings.Repeat("*a,", count) + "]\n"
	}
	nested := head + "a0: &a0 {k: 1}\n" + repeat(20, func(i int) string {
		return fmt.Sprintf("a%d: &a%[1]d {<<: [%s]}\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	})
	t := figures.NewTable()
	for _, file := range []struct{ what, content, logged string }{
		{"15 KiB of aliases of a string of `<`, refused", longString(2400), "past the limit"},
		{"as many of those aliases as are allowed", longString(511), ""},
		{"20 levels of merges, refused", nested, "past the limit"},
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
}

// BenchmarkManifestMemory measures how much a file adds to a server's peak memory, against the factors that docs/plugin.md gives.
func BenchmarkManifestMemory(b *testing.B) {
	const count = 10_000
	yamlItem := func(i int) string {
		return "- " + strings.ReplaceAll(strings.TrimSpace(importYAML("default", i, nthAddr(1+i, 0))), "\n", "\n  ") + "\n"
	}
	yamlList := "apiVersion: v1\nitems:\n" + repeat(count, yamlItem) + "kind: List\n"
	compactList, err := yaml.YAMLToJSON([]byte(yamlList))
	var indentedList bytes.Buffer
	bed.Must(b, errors.Join(err, json.Indent(&indentedList, compactList, "", "    ")))
	t := figures.NewTable()
	for _, file := range []struct {
		what, content, logged string
		factor                float64
	}{
		{"10,000 imports as YAML documents", repeat(count, importDocument), "", 10},
		{"a List of them in JSON, as kubectl prints it", indentedList.String(), "", 20},
		{"a List of them in JSON without spaces", string(compactList), "", 45},
		{"a List of them in YAML", yamlList, "", 45},
		{"2 MiB of one-letter keys, refused", "apiVersion: v1\nkind: K\na: {" + strings.Repeat("a,", 1<<20) + "}\n", "past the limit", 250},
	} {
		f := newFolder(b, importDocument(0))
		s := f.serve("svc-0")
		idle := s.peak()
		f.write("large.yaml", file.content)
		if file.logged != "" {
			s.AwaitOutput(file.logged)
		} else {
			s.awaitCode(fmt.Sprint("svc-", count-1), dns.RcodeSuccess)
		}
		size := float64(len(file.content)) / (1 << 20)
		t.Absolute("memory to read "+file.what, "times its size", (s.peak()-idle)/size, figures.Goal(file.factor))
		s.Kill()
	}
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
		// Sleep, because polling for the answer would cost the server more than the edit does.
		time.Sleep(time.Second)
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
