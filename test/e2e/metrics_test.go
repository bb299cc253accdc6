package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"

	"github.com/miekg/dns"
)

func TestLookupsAreCountedForAsLongAsTheImportExists(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	cluster.CreateImports(bed.Import("web", "243.0.0.1"), bed.Import("unused", "243.0.0.2"), bed.Headless("db"))
	cluster.PutSlices(bed.Slice("db", "east", 0, bed.Endpoints("10.1.0.1", 0, 1)...))
	corefile := func(options ...string) string {
		return bed.Block(bed.Plugin(append(options, "kubeconfig "+cluster.Kubeconfig)...))
	}
	server := bed.StartCoreDNS(t, corefile())
	server.Await("web", "243.0.0.1")
	series := func() int { return strings.Count(server.Metrics(), "\ncoredns_clusterset_service_lookups_total{") }
	bed.Must(t, bed.Equal("series without the option", series(), 0))

	bed.Step(t, "Every name of a service counts, and a name without an import makes no series")
	bed.Must(t, bed.Equal("reloaded", server.Reload(corefile("service_metrics")), true))
	web := bed.Domain("web")
	for _, name := range []string{web, strings.ToUpper(web), "pod-0.east." + bed.Domain("db"), bed.Domain("absent")} {
		server.Ask(bed.Question{Type: dns.TypeA, Name: name})
	}
	expectLookups := func(service string, want float64) {
		t.Helper()
		server.AwaitMetric(want, "service_lookups_total", `service_name="`+service+`"`, `service_namespace="default"`)
	}
	expectLookups("web", 2)
	expectLookups("db", 1)
	expectLookups("unused", 0)
	bed.Must(t, bed.Equal("series", series(), 3))

	bed.Step(t, "A count outlasts a change of the service and a reload, and goes with the import")
	cluster.PutSlices(bed.Slice("db", "east", 0, bed.Endpoints("10.1.0.1", 0, 2)...))
	server.AwaitMetric(2, "endpoints", `state="ready"`)
	bed.Must(t, bed.Equal("reloaded", server.Reload(corefile("service_metrics", "ttl 9")), true))
	expectLookups("db", 1)
	cluster.DeleteImport("web")
	bed.Eventually(t, func() error { return bed.Equal("series", series(), 2) })
	cluster.CreateImports(bed.Import("web", "243.0.0.1"))
	bed.Eventually(t, func() error { return bed.Equal("series", series(), 3) })
	expectLookups("web", 0)
}

func TestAServiceWithoutABackendIsNamed(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	cluster.CreateImports(bed.Import("routed-elsewhere", "243.0.0.1"), bed.Import("web", "243.0.0.2"), bed.Headless("db"))
	cluster.PutSlices(bed.Slice("web", "west", 0, bed.Endpoints("10.2.0.1", 0, 1)...), bed.Slice("db", "west", 0, bed.Unready("10.2.0.2")))
	server := cluster.Serve()
	server.AwaitMetric(1, "no_backend", `service_name="db"`)
	server.AwaitMetric(1, "no_backend")

	bed.Step(t, "A ready endpoint in a cluster that is down is no backend")
	cluster.PutSlices(bed.Slice("db", "west", 0, bed.Endpoints("10.2.0.2", 0, 1)...))
	server.AwaitMetric(0, "no_backend")
	cluster.PatchImport("web", `{"metadata":{"annotations":{"`+marks.Members+`":"west=unreachable"}}}`)
	server.AwaitMetric(1, "no_backend", `service_name="web"`)

	bed.Step(t, "Only a hundred are named")
	for i := range 110 {
		cluster.CreateImports(bed.Headless(fmt.Sprint("empty-", i)))
	}
	server.AwaitMetric(113, "imports")
	server.AwaitMetric(100, "no_backend")
}
