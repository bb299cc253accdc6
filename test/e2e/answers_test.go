// Package e2e tests the built binaries over real sockets, against real API servers. It needs no privileges.
package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/dns/cases"
	"github.com/clusterset/clusterset/test/bed"

	"github.com/miekg/dns"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

var casesDir = bed.Repo("testdata", "cases")

func caseRows(t *testing.T) []cases.Row {
	t.Helper()
	rows, err := cases.Read(casesDir)
	bed.Must(t, err)
	return rows
}

func checkCases(t *testing.T, server *bed.CoreDNS) {
	t.Helper()
	server.AwaitMetric(1, "synced")
	for _, row := range caseRows(t) {
		for _, tcp := range []bool{false, true} {
			reply := server.Ask(bed.Question{Type: row.Type, Name: row.Name, TCP: tcp})
			got := cases.Result(reply)
			if got != row.Want || !reply.Authoritative {
				t.Errorf("%s (TCP %t): got %s (authoritative %t), want %s", row, tcp, got, reply.Authoritative, row.Want)
			}
		}
	}
}

func TestCasesThroughManifests(t *testing.T) {
	t.Parallel()
	checkCases(t, bed.StartCoreDNS(t, bed.Block(bed.Plugin("manifests "+casesDir))))
}

func TestCasesThroughAnAPIServer(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"streamed lists": nil, "paged lists": {"--feature-gates=WatchList=false"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := bed.StartCluster(t, bed.ClusterOptions{Flags: flags})
			cluster.Kubectl("apply", "--validate=false", "-f", casesDir)
			writes := cluster.Writes()
			server := cluster.Serve()
			checkCases(t, server)
			bed.Must(t, bed.Equal("writes without allocate", cluster.Writes(), writes))

			cluster.PatchImport("rough/junk", `{"metadata":{"labels":{"touched":"yes"}},"spec":{"ips":["not-an-ip","243.0.1.9"]}}`)
			server.Await("rough/junk", "243.0.1.9")
			bed.Must(t, bed.Equal("reports of one bad address", strings.Count(server.Output(), `"not-an-ip"`), 1))
			bed.Must(t, bed.Equal("dropped FQDN slices", server.Metric("dropped_parts", `reason="address_type"`), 1))
			cluster.PatchImport("rough/junk", `{"spec":{"ips":["243.0.1.1"]}}`)

			for _, format := range []string{"yaml", "json"} {
				dump := cluster.Kubectl("get", "serviceimports,endpointslices,namespaces", "-A", "-o", format)
				checkCases(t, bed.StartCoreDNS(t, bed.Block(bed.Plugin("manifests "+bed.WriteFile(t, filepath.Join(t.TempDir(), "dump"), dump)))))
			}
		})
	}
}

func TestLargeHeadlessSets(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	for _, size := range []int{500, 5000} {
		service := fmt.Sprint("big", size)
		cluster.CreateImports(bed.Headless(service))
		for part := range size / 500 {
			cluster.PutSlices(
				bed.Slice(service, "east", part, bed.Endpoints(fmt.Sprintf("10.1.%d.1", part), part*250, 250)...),
				bed.Slice(service, "west", part, bed.Endpoints(fmt.Sprintf("10.2.%d.1", part), part*250, 250)...))
		}
	}
	server, capped := cluster.Serve(), cluster.Serve("max_answers 8")
	server.AwaitMetric(5500, "endpoints")
	capped.AwaitMetric(5500, "endpoints")

	for _, size := range []int{500, 5000} {
		for _, qtype := range []uint16{dns.TypeA, dns.TypeSRV} {
			for _, q := range []bed.Question{{}, {Buffer: 1232}, {Buffer: 4096}, {TCP: true}} {
				q.Type, q.Name = qtype, bed.Domain(fmt.Sprint("big", size))
				reply := server.Ask(q)
				limit := max(512, int(q.Buffer))
				if q.TCP {
					limit = dns.MaxMsgSize
				}
				checkFullReply(t, q, reply, size, limit)
				firsts := map[string]bool{}
				for range 4 {
					firsts[server.Ask(q).Answer[0].String()] = true
				}
				if len(firsts) == 1 {
					t.Errorf("%+v: four replies start with the same record", q)
				}
			}
		}
		reply := capped.Ask(bed.Question{Type: dns.TypeA, Name: bed.Domain(fmt.Sprint("big", size))})
		if len(reply.Answer) != 8 || reply.Truncated {
			t.Errorf("with max_answers 8: %d records, TC %t", len(reply.Answer), reply.Truncated)
		}
	}
	bed.Must(t, server.Check(dns.TypeA, "pod-2499.west."+bed.Domain("big5000"), "10.2.9.250"))
}

func checkFullReply(t *testing.T, q bed.Question, reply *dns.Msg, size, limit int) {
	t.Helper()
	count := len(reply.Answer)
	want := !q.TCP && count < size
	if reply.Truncated != want {
		t.Errorf("%+v: TC is %t with %d of %d records", q, reply.Truncated, count, size)
	}
	distinct, east := map[string]bool{}, 0
	for _, record := range reply.Answer {
		data := cases.Data(record)
		distinct[data] = true
		if strings.HasPrefix(data, "10.1.") || strings.Contains(data, ".east.") {
			east++
		}
	}
	if len(distinct) != count || east < count/2 || east > (count+1)/2 {
		t.Errorf("%+v: %d records, %d distinct, %d from east", q, count, len(distinct), east)
	}
	reply.Compress, reply.Answer = true, append(reply.Answer, reply.Answer[count-1])
	slack := 3
	// The slack allows for the next pod's name being that much longer.
	if count < size && reply.Len()+slack <= limit {
		t.Errorf("%+v: stopped at %d records though another would fit", q, count)
	}
}

func TestFiltersAndChanges(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	cluster.CreateNamespace("open", "exposed", "yes")
	cluster.CreateNamespace("secret")
	public := bed.Headless("open/db")
	public.Labels = map[string]string{"tier": "public"}
	cluster.CreateImports(
		public,
		bed.Import("open/web", "243.0.0.1"),
		bed.Import("secret/web", "243.0.0.2"),
		bed.Headless("secret/idle"),
		bed.Headless("open/other"),
	)
	slice := bed.Slice("open/db", "east", 0, bed.Endpoints("10.1.0.1", 0, 1)...)
	cluster.PutSlices(slice)

	bed.Step(t, "each filter hides an import as if it were absent")
	byName := cluster.Serve("namespaces open")
	byNamespaceLabel := cluster.Serve("namespace_labels exposed in (yes)")
	byLabel := cluster.Serve("labels tier=public")
	for _, server := range []*bed.CoreDNS{byName, byNamespaceLabel, byLabel} {
		server.Await("open/db", "10.1.0.1")
		for _, name := range []string{bed.Domain("secret/web"), "secret.svc.clusterset.local.", "2.0.0.243.in-addr.arpa."} {
			bed.Must(t, server.Check(dns.TypeA, name, "NXDOMAIN"))
		}
		bed.Must(t, bed.Equal("what is said of a hidden import", server.Why("secret/idle"), server.Why("nowhere/idle")))
	}

	bed.Step(t, "labels change on an import and on a namespace")
	byLabel.Await("open/web", "NXDOMAIN")
	cluster.PatchImport("open/web", `{"metadata":{"labels":{"tier":"public"}}}`)
	byLabel.Await("open/web", "243.0.0.1")
	cluster.Kubectl("label", "namespace", "secret", "exposed=yes")
	byNamespaceLabel.Await("secret/web", "243.0.0.2")
	cluster.Kubectl("label", "namespace", "secret", "exposed-")
	byNamespaceLabel.Await("secret/web", "NXDOMAIN")

	bed.Step(t, "a slice moves to another service, and then to none")
	slice.Labels[mcs.LabelServiceName] = "other"
	cluster.PutSlices(slice)
	byName.Await("open/other", "10.1.0.1")
	byName.Await("open/db", "NXDOMAIN")
	delete(slice.Labels, mcs.LabelServiceName)
	cluster.PutSlices(slice)
	byName.Await("open/other", "NXDOMAIN")
}

func TestManifestsFollowAConfigMap(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// swap updates the folder in the way that the kubelet updates a mounted ConfigMap.
	swap := func(version, content string) {
		bed.Must(t, os.Mkdir(filepath.Join(dir, version), 0o700))
		bed.WriteFile(t, filepath.Join(dir, version, "web.yaml"), content)
		bed.Must(t, os.Symlink(version, filepath.Join(dir, "..tmp")))
		bed.Must(t, os.Rename(filepath.Join(dir, "..tmp"), filepath.Join(dir, "..data")))
	}
	swap("..1", importText("web", "243.0.0.1"))
	bed.Must(t, os.Symlink("..data/web.yaml", filepath.Join(dir, "web.yaml")))
	corefile := bed.Block(bed.Plugin("manifests " + dir))
	server := bed.StartCoreDNS(t, corefile)
	server.Await("web", "243.0.0.1")
	server.Watch(bed.Domain("web"), "243.0.0.1", "243.0.0.2")
	swap("..2", importText("web", "243.0.0.2"))
	server.Await("web", "243.0.0.2")

	swap("..3", "kind: ServiceImport\nspec:\n\ttype: Headless\n")
	server.AwaitOutput("web.yaml:3: ")
	extra := bed.WriteFile(t, filepath.Join(dir, "extra.yml"), importText("extra", "243.0.0.3"))
	server.Await("extra", "243.0.0.3")
	bed.Must(t, os.Remove(extra))
	server.Await("extra", "NXDOMAIN")
	bed.Must(t, bed.Equal("warnings", strings.Count(server.Output(), "web.yaml:3: "), 1))
	server.AwaitMetric(0, "source_up")

	refusesToStart(t, corefile, "web.yaml:3: ")
}

func importText(name string, ips ...string) string {
	return fmt.Sprintf(
		"---\napiVersion: multicluster.x-k8s.io/v1beta1\nkind: ServiceImport\nmetadata: {name: %s}\nspec: {type: ClusterSetIP, ports: [], ips: [%s]}\n",
		name,
		strings.Join(ips, ", "),
	)
}

func refusesToStart(t *testing.T, corefile, cause string) {
	t.Helper()
	server := bed.Launch(t, corefile, bed.Build(t, "plugin/coredns", true))
	code := server.Wait()
	if code == 0 || !strings.Contains(server.Output(), cause) {
		t.Errorf("exit code %d, want a failure that names %q", code, cause)
	}
}

func TestClusterNamesAndLocalFirstAnswers(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	cluster.CreateImports(annotated(bed.Headless("db"), "clusterset.local/prefer", "local"), bed.Import("web", "192.0.2.1"))
	for _, service := range []string{"db", "web"} {
		cluster.PutSlices(
			bed.Slice(service, "east", 0, bed.Endpoints("10.1.0.1", 0, 1)...),
			bed.Slice(service, "west.prod", 0, bed.Endpoints("10.2.0.1", 0, 2)...),
			bed.Slice(service, "north", 0, bed.Unready("10.3.0.1")),
		)
	}
	server, plain := cluster.Serve("cluster_id east", "cluster_names"), cluster.Serve()
	server.Await("db", "10.1.0.1")
	plain.Await("db", "10.1.0.1, 10.2.0.1, 10.2.0.2")
	plain.AwaitOutput("the Corefile has no cluster_id")
	bed.Must(t, plain.Check(dns.TypeA, "east."+bed.Domain("db"), "NODATA"))
	bed.Must(t, plain.Check(dns.TypeA, "east."+bed.Domain("web"), "NXDOMAIN"))
	bed.Must(t, server.Check(dns.TypeSRV, bed.Domain("db"), "8080 pod-0.east."+bed.Domain("db")))
	for name, want := range map[string]string{"east": "10.1.0.1", "west.prod": "10.2.0.1, 10.2.0.2", "prod": "NODATA", "north": "NXDOMAIN"} {
		bed.Must(t, server.Check(dns.TypeA, name+"."+bed.Domain("db"), want))
		bed.Must(t, server.Check(dns.TypeA, name+"."+bed.Domain("web"), want))
	}
	cluster.PutSlices(bed.Slice("db", "east", 0, bed.Unready("10.1.0.1")))
	server.Await("db", "10.2.0.1, 10.2.0.2")
}
