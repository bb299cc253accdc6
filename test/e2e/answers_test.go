// Package e2e tests the built binaries over real sockets, against real API servers. It needs no privileges.
package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/cases"
	"github.com/clusterset/clusterset/test/bed"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
			if got := cases.Result(reply); got != row.Want || !reply.Authoritative {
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
	if want := !q.TCP && count < size; reply.Truncated != want {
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
	if slack := 3; count < size && reply.Len()+slack <= limit { // the next pod's name may be that much longer
		t.Errorf("%+v: stopped at %d records though another would fit", q, count)
	}
}

// stubResolver stands in for the resolver outside the cluster.
func stubResolver(t *testing.T) string {
	t.Helper()
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	bed.Must(t, err)
	server := &dns.Server{PacketConn: socket, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, r *dns.Msg) {
		reply := new(dns.Msg).SetRcode(r, dns.RcodeNameError)
		if r.Question[0].Name == "outside.example." {
			record, _ := dns.NewRR("outside.example. 30 A 192.0.2.1")
			reply.Rcode, reply.Answer = dns.RcodeSuccess, []dns.RR{record}
		}
		_ = w.WriteMsg(reply)
	})}
	go func() { _ = server.ActivateAndServe() }()
	t.Cleanup(func() { _ = socket.Close() })
	return socket.LocalAddr().String()
}

func kubeadmCorefile(t *testing.T, kubeconfig, plugin string) string {
	t.Helper()
	return bed.Block(plugin, "kubernetes cluster.local in-addr.arpa ip6.arpa {\nkubeconfig "+kubeconfig+"\npods insecure\nfallthrough in-addr.arpa ip6.arpa\nttl 30\n}",
		"forward . "+stubResolver(t), "cache 30", "loop", "loadbalance")
}

func TestBesideKubernetes(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	_, err := cluster.CoreV1().Services("default").Create(t.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       corev1.ServiceSpec{ClusterIP: "10.96.0.80", Ports: []corev1.ServicePort{{Name: "http", Port: 80}}},
	}, metav1.CreateOptions{})
	bed.Must(t, err)
	cluster.CreateImports(bed.Import("web", "243.0.0.1"), bed.Headless("db"))
	cluster.PutSlices(bed.Slice("db", "east", 0, bed.Endpoints("10.1.0.1", 0, 1)...), bed.Slice("db", "west", 0, bed.Endpoints("10.2.0.1", 0, 1)...))
	without := bed.StartCoreDNS(t, kubeadmCorefile(t, cluster.Kubeconfig, ""))
	with := bed.StartCoreDNS(t, kubeadmCorefile(t, cluster.Kubeconfig, bed.Plugin("kubeconfig "+cluster.Kubeconfig, "cluster_id east", "ttl 2")))
	with.Await("web", "243.0.0.1")

	for _, row := range []cases.Row{
		{Type: dns.TypeA, Name: "web.default.svc.cluster.local.", Want: "10.96.0.80"},
		{Type: dns.TypeAAAA, Name: "web.default.svc.cluster.local.", Want: "NODATA"},
		{Type: dns.TypeSRV, Name: "_http._tcp.web.default.svc.cluster.local.", Want: "80 web.default.svc.cluster.local."},
		{Type: dns.TypeA, Name: "db.default.svc.cluster.local.", Want: "NXDOMAIN"},
		{Type: dns.TypeA, Name: "10-1-0-1.default.pod.cluster.local.", Want: "10.1.0.1"},
		{Type: dns.TypePTR, Name: "80.0.96.10.in-addr.arpa.", Want: "web.default.svc.cluster.local."},
		{Type: dns.TypeA, Name: "outside.example.", Want: "192.0.2.1"},
	} {
		bed.Must(t, without.Check(row.Type, row.Name, row.Want))
		bed.Must(t, with.Check(row.Type, row.Name, row.Want))
	}
	bed.Must(t, with.Check(dns.TypePTR, "1.0.2.10.in-addr.arpa.", "pod-0.west."+bed.Domain("db")))

	// The cache plugin would raise this TTL to 5, and hold on to the old address and the NXDOMAIN.
	bed.Must(t, bed.Equal("TTL", with.Ask(bed.Question{Type: dns.TypeA, Name: bed.Domain("web")}).Answer[0].Header().Ttl, 2))
	bed.Must(t, with.Check(dns.TypeA, bed.Domain("late"), "NXDOMAIN"))
	cluster.CreateImports(bed.Import("late", "243.0.0.2"))
	with.AwaitMetric(3, "imports")
	bed.Must(t, with.Check(dns.TypeA, bed.Domain("late"), "243.0.0.2"))
}

func TestFiltersAndChanges(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	cluster.CreateNamespace("open", "exposed", "yes")
	cluster.CreateNamespace("secret")
	public := bed.Headless("open/db")
	public.Labels = map[string]string{"tier": "public"}
	cluster.CreateImports(public, bed.Import("open/web", "243.0.0.1"), bed.Import("secret/web", "243.0.0.2"), bed.Headless("secret/idle"), bed.Headless("open/other"))
	slice := bed.Slice("open/db", "east", 0, bed.Endpoints("10.1.0.1", 0, 1)...)
	cluster.PutSlices(slice)
	byName, byNamespaceLabel, byLabel := cluster.Serve("namespaces open"), cluster.Serve("namespace_labels exposed in (yes)"), cluster.Serve("labels tier=public")

	for _, server := range []*bed.CoreDNS{byName, byNamespaceLabel, byLabel} {
		server.Await("open/db", "10.1.0.1")
		for _, name := range []string{bed.Domain("secret/web"), "secret.svc.clusterset.local.", "2.0.0.243.in-addr.arpa."} {
			bed.Must(t, server.Check(dns.TypeA, name, "NXDOMAIN"))
		}
		bed.Must(t, bed.Equal("what is said of a hidden import", server.Why("secret/idle"), server.Why("nowhere/idle")))
	}
	byLabel.Await("open/web", "NXDOMAIN")
	cluster.PatchImport("open/web", `{"metadata":{"labels":{"tier":"public"}}}`)
	byLabel.Await("open/web", "243.0.0.1")
	cluster.Kubectl("label", "namespace", "secret", "exposed=yes")
	byNamespaceLabel.Await("secret/web", "243.0.0.2")
	cluster.Kubectl("label", "namespace", "secret", "exposed-")
	byNamespaceLabel.Await("secret/web", "NXDOMAIN")

	slice.Labels[mcs.LabelServiceName] = "other"
	cluster.PutSlices(slice)
	byName.Await("open/other", "10.1.0.1")
	byName.Await("open/db", "NXDOMAIN")
	delete(slice.Labels, mcs.LabelServiceName)
	cluster.PutSlices(slice)
	byName.Await("open/other", "NXDOMAIN")
}

// Each of these plugins edits the reply that it is handed.
func TestOtherPluginsLeaveTheSnapshotAlone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	key := &dns.DNSKEY{Hdr: dns.RR_Header{Name: "clusterset.local.", Rrtype: dns.TypeDNSKEY, Class: dns.ClassINET}, Flags: 257, Protocol: 3, Algorithm: dns.ECDSAP256SHA256}
	private, err := key.Generate(256)
	bed.Must(t, err)
	bed.WriteFile(t, filepath.Join(dir, "K.key"), key.String())
	bed.WriteFile(t, filepath.Join(dir, "K.private"), key.PrivateKeyString(private))
	search := bed.WriteFile(t, filepath.Join(dir, "resolv.conf"), "search shop.svc.clusterset.local data.svc.clusterset.local\n")
	busy := fmt.Sprint(bed.FreePort(t))
	// A service large enough for replies to share its records.
	many, err := json.Marshal(bed.Slice("data/many", "east", 0, bed.Endpoints("10.9.0.1", 0, 40)...))
	bed.Must(t, err)
	plugin := bed.Plugin("manifests " + casesDir + " " + bed.WriteFile(t, filepath.Join(dir, "many.json"),
		`{"apiVersion":"discovery.k8s.io/v1","kind":"EndpointSlice",`+string(many[1:])+
			`{"apiVersion":"multicluster.x-k8s.io/v1beta1","kind":"ServiceImport","metadata":{"name":"many","namespace":"data"},"spec":{"type":"Headless"}}`))
	server := bed.StartCoreDNS(t, bed.Block(plugin)+".:"+busy+" {\nbind 127.0.0.1\n"+strings.Join([]string{
		plugin, "autopath clusterset.local " + search, "dnssec clusterset.local {\nkey file " + filepath.Join(dir, "K") + "\n}",
		"rewrite continue ttl regex .* 77", "rewrite stop name suffix .alias.test. .svc.clusterset.local. answer auto", "loadbalance",
	}, "\n")+"\n}\n")

	questions := []dns.Question{
		{Name: "many.data.alias.test.", Qtype: dns.TypeA}, {Name: bed.Domain("shop/many"), Qtype: dns.TypeA}, {Name: bed.Domain("data/many"), Qtype: dns.TypeA},
		{Name: "db.data.alias.test.", Qtype: dns.TypeSRV}, {Name: "db.data.alias.test.", Qtype: dns.TypeA},
		{Name: bed.Domain("shop/db"), Qtype: dns.TypeA}, {Name: bed.Domain("shop/web"), Qtype: dns.TypeA}, {Name: bed.Domain("data/db"), Qtype: dns.TypeSRV},
	}
	bed.Must(t, bed.InParallel(1500, 8, func(i int) error {
		question := questions[i%len(questions)]
		signed := question.Name != bed.Domain("shop/db") && question.Name != bed.Domain("shop/many") // signing turns the NXDOMAIN that autopath waits for into NODATA
		reply, err := dns.Exchange(new(dns.Msg).SetQuestion(question.Name, question.Qtype).SetEdns0(4096, signed), "127.0.0.1:"+busy)
		if err == nil && (len(reply.Answer) == 0 || reply.Answer[len(reply.Answer)-1].Header().Ttl != 77) {
			err = fmt.Errorf("the plugins in front did not act on %v", question)
		}
		return err
	}))
	checkCases(t, server)
	shared := server.Ask(bed.Question{Type: dns.TypeA, Name: bed.Domain("data/many"), TCP: true})
	bed.Must(t, bed.Equal("shared records", fmt.Sprint(strings.Count(cases.Result(shared), "10.9.0."), shared.Answer[0].Header().Ttl), "40 5"))
	bed.Must(t, bed.Equal("snapshots", strings.Count(server.Output(), "Synced:"), 1))
}

func transfer(t *testing.T, server *bed.CoreDNS, request *dns.Msg) (records []dns.RR) {
	t.Helper()
	envelopes, err := new(dns.Transfer).In(request, server.Addr)
	bed.Must(t, err)
	for envelope := range envelopes {
		bed.Must(t, envelope.Error)
		records = append(records, envelope.RR...)
	}
	return records
}

func TestTransferEqualsQueries(t *testing.T) {
	t.Parallel()
	server := bed.StartCoreDNS(t, bed.Block(bed.Plugin("manifests "+casesDir), "transfer {\nto *\n}"))
	sets := map[cases.Row][]string{}
	var serial uint32
	for zone := range strings.FieldsSeq(cases.Zones) {
		records := transfer(t, server, new(dns.Msg).SetAxfr(zone+"."))
		bed.Must(t, bed.Equal("the last record", records[len(records)-1].String(), records[0].String()))
		serial = records[0].(*dns.SOA).Serial
		for _, record := range records[1:] {
			row := cases.Row{Type: record.Header().Rrtype, Name: record.Header().Name}
			sets[row] = append(sets[row], cases.Data(record))
		}
	}
	for row, data := range sets {
		bed.Must(t, server.Check(row.Type, row.Name, cases.Sorted(data...)))
	}
	for _, row := range caseRows(t) {
		got := cases.Sorted(sets[cases.Row{Type: row.Type, Name: strings.ToLower(row.Name)}]...)
		if negative := row.Want == "NXDOMAIN" || row.Want == "NODATA"; (negative && got != "") || (!negative && got != row.Want) {
			t.Errorf("%s: the transfer has %q, want %s", row, got, row.Want)
		}
	}
	bed.Must(t, bed.Equal("records for a secondary that is current", len(transfer(t, server, new(dns.Msg).SetIxfr("clusterset.local.", serial, ".", "."))), 1))
}

func TestReasonsReachClientsLogsAndMetrics(t *testing.T) {
	t.Parallel()
	server := bed.StartCoreDNS(t, bed.Block(bed.Plugin("manifests "+casesDir), "metadata",
		`log . "<{/clusterset/namespace}|{/clusterset/service}|{/clusterset/cluster}|{/clusterset/reason}>"`))
	for service, want := range map[string]string{"data/down": "0 no ready endpoints", "shop/waiting": "0 waiting for an address", "shop/absent": "", "shop/web": ""} {
		bed.Must(t, bed.Equal(service, server.Why(service), want))
	}
	bed.Must(t, bed.Equal("OPT for a client without EDNS", len(server.Ask(bed.Question{Type: dns.TypeA, Name: bed.Domain("data/down")}).Extra), 0))
	server.Ask(bed.Question{Type: dns.TypeA, Name: "db-0.west." + bed.Domain("data/db")})
	server.Ask(bed.Question{Type: dns.TypeSRV, Name: bed.Domain("shop/portless")})
	for _, line := range []string{"<data|down||no_ready_endpoints>", "<shop|absent||no_import>", "<data|db|west|>", "<shop|portless||no_such_port>"} {
		server.AwaitOutput(line)
	}
	server.AwaitMetric(2, "answers_total", `kind="headless"`, `result="nxdomain"`)
	server.AwaitMetric(1, "answers_total", `kind="endpoint"`, `result="answer"`)
	if metrics := server.Metrics(); strings.Contains(metrics, "shop") || strings.Contains(metrics, "243.0.") {
		t.Error("a metric is labelled by name or address")
	}
}

func TestManifestsFollowAConfigMap(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	swap := func(version, content string) { // as the kubelet does it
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
	return fmt.Sprintf("---\napiVersion: multicluster.x-k8s.io/v1beta1\nkind: ServiceImport\nmetadata: {name: %s}\nspec: {type: ClusterSetIP, ports: [], ips: [%s]}\n", name, strings.Join(ips, ", "))
}

func refusesToStart(t *testing.T, corefile, cause string) {
	t.Helper()
	server := bed.Launch(t, corefile, bed.Build(t, "plugin/coredns", true))
	if code := server.Wait(); code == 0 || !strings.Contains(server.Output(), cause) {
		t.Errorf("exit code %d, want a failure that names %q", code, cause)
	}
}
