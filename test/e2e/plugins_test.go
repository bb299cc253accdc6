package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/dns/cases"
	"github.com/clusterset/clusterset/test/bed"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// outsideResolver stands in for the resolver outside the cluster.
func outsideResolver(t *testing.T) string {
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
	return bed.Block(
		plugin,
		"kubernetes cluster.local in-addr.arpa ip6.arpa {\nkubeconfig "+kubeconfig+"\npods insecure\nfallthrough in-addr.arpa ip6.arpa\nttl 30\n}",
		"forward . "+outsideResolver(t),
		"cache 30",
		"loop",
		"loadbalance",
	)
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
	cluster.PutSlices(
		bed.Slice("db", "east", 0, bed.Endpoints("10.1.0.1", 0, 1)...),
		bed.Slice("db", "west", 0, bed.Endpoints("10.2.0.1", 0, 1)...),
	)
	without := bed.StartCoreDNS(t, kubeadmCorefile(t, cluster.Kubeconfig, ""))
	with := bed.StartCoreDNS(
		t,
		kubeadmCorefile(t, cluster.Kubeconfig, bed.Plugin("kubeconfig "+cluster.Kubeconfig, "cluster_id east", "ttl 2")),
	)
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

// Each of these plugins edits the reply that it is handed.
func TestOtherPluginsLeaveTheSnapshotAlone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()

	bed.Step(t, "start a second block whose plugins edit the replies")
	key := &dns.DNSKEY{
		Hdr:       dns.RR_Header{Name: "clusterset.local.", Rrtype: dns.TypeDNSKEY, Class: dns.ClassINET},
		Flags:     257,
		Protocol:  3,
		Algorithm: dns.ECDSAP256SHA256,
	}
	private, err := key.Generate(256)
	bed.Must(t, err)
	bed.WriteFile(t, filepath.Join(dir, "K.key"), key.String())
	bed.WriteFile(t, filepath.Join(dir, "K.private"), key.PrivateKeyString(private))
	search := bed.WriteFile(t, filepath.Join(dir, "resolv.conf"), "search shop.svc.clusterset.local data.svc.clusterset.local\n")
	busy := fmt.Sprint(bed.FreePort(t))
	// This service is large enough for replies to reuse its prebuilt records.
	many, err := json.Marshal(bed.Slice("data/many", "east", 0, bed.Endpoints("10.9.0.1", 0, 40)...))
	bed.Must(t, err)
	plugin := bed.Plugin("manifests " + casesDir + " " + bed.WriteFile(t, filepath.Join(dir, "many.json"),
		`{"apiVersion":"discovery.k8s.io/v1","kind":"EndpointSlice",`+string(many[1:])+
			`{"apiVersion":"multicluster.x-k8s.io/v1beta1","kind":"ServiceImport","metadata":{"name":"many","namespace":"data"},"spec":{"type":"Headless"}}`))
	server := bed.StartCoreDNS(t, bed.Block(plugin)+".:"+busy+" {\nbind 127.0.0.1\n"+strings.Join([]string{
		plugin, "autopath clusterset.local " + search, "dnssec clusterset.local {\nkey file " + filepath.Join(dir, "K") + "\n}",
		"rewrite continue ttl regex .* 77", "rewrite stop name suffix .alias.test. .svc.clusterset.local. answer auto", "loadbalance",
	}, "\n")+"\n}\n")

	bed.Step(t, "query that block from many goroutines")
	questions := []dns.Question{
		{
			Name:  "many.data.alias.test.",
			Qtype: dns.TypeA,
		},
		{Name: bed.Domain("shop/many"), Qtype: dns.TypeA},
		{Name: bed.Domain("data/many"), Qtype: dns.TypeA},
		{Name: "db.data.alias.test.", Qtype: dns.TypeSRV},
		{Name: "db.data.alias.test.", Qtype: dns.TypeA},
		{
			Name:  bed.Domain("shop/db"),
			Qtype: dns.TypeA,
		},
		{Name: bed.Domain("shop/web"), Qtype: dns.TypeA},
		{Name: bed.Domain("data/db"), Qtype: dns.TypeSRV},
	}
	bed.Must(t, bed.InParallel(1500, 8, func(i int) error {
		question := questions[i%len(questions)]
		// Signing would turn the NXDOMAIN that autopath waits for into NODATA.
		signed := question.Name != bed.Domain("shop/db") && question.Name != bed.Domain("shop/many")
		reply, err := dns.Exchange(new(dns.Msg).SetQuestion(question.Name, question.Qtype).SetEdns0(4096, signed), "127.0.0.1:"+busy)
		if err == nil && (len(reply.Answer) == 0 || reply.Answer[len(reply.Answer)-1].Header().Ttl != 77) {
			err = fmt.Errorf("the plugins in front did not act on %v", question)
		}
		return err
	}))

	bed.Step(t, "the first block's answers are unchanged")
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
		negative := row.Want == "NXDOMAIN" || row.Want == "NODATA"
		if (negative && got != "") || (!negative && got != row.Want) {
			t.Errorf("%s: the transfer has %q, want %s", row, got, row.Want)
		}
	}
	bed.Must(
		t,
		bed.Equal(
			"records for a secondary that is current",
			len(transfer(t, server, new(dns.Msg).SetIxfr("clusterset.local.", serial, ".", "."))),
			1,
		),
	)
}

func TestReasonsReachClientsLogsAndMetrics(t *testing.T) {
	t.Parallel()
	server := bed.StartCoreDNS(t, bed.Block(bed.Plugin("manifests "+casesDir), "metadata",
		`log . "<{/clusterset/namespace}|{/clusterset/service}|{/clusterset/cluster}|{/clusterset/reason}>"`))
	for service, want := range map[string]string{
		"data/down":    "0 no ready endpoints",
		"shop/waiting": "0 waiting for an address",
		"shop/absent":  "",
		"shop/web":     "",
	} {
		bed.Must(t, bed.Equal(service, server.Why(service), want))
	}
	bed.Must(
		t,
		bed.Equal("OPT for a client without EDNS", len(server.Ask(bed.Question{Type: dns.TypeA, Name: bed.Domain("data/down")}).Extra), 0),
	)
	server.Ask(bed.Question{Type: dns.TypeA, Name: "db-0.west." + bed.Domain("data/db")})
	server.Ask(bed.Question{Type: dns.TypeSRV, Name: bed.Domain("shop/portless")})
	for _, line := range []string{
		"<data|down||no_ready_endpoints>",
		"<shop|absent||no_import>",
		"<data|db|west|>",
		"<shop|portless||no_such_port>",
	} {
		server.AwaitOutput(line)
	}
	server.AwaitMetric(2, "answers_total", `kind="headless"`, `result="nxdomain"`)
	server.AwaitMetric(1, "answers_total", `kind="endpoint"`, `result="answer"`)
	metrics := server.Metrics()
	if strings.Contains(metrics, "shop") || strings.Contains(metrics, "243.0.") {
		t.Error("a metric is labelled by name or address")
	}
}

func TestRelativePathsStartFromRoot(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	bed.WriteFile(t, filepath.Join(root, "all.yaml"), importText("web"))
	server := bed.StartCoreDNS(t, bed.Block("root "+root, bed.Plugin("manifests all.yaml", "state state", "allocate 243.0.0.0/30")))
	bed.Must(t, server.Check(dns.TypeA, bed.Domain("web"), "243.0.0.1", "243.0.0.2"))
	_, err := os.Stat(filepath.Join(root, "state", "ledger.jsonl"))
	bed.Must(t, err)
}

func TestNoClientGetsAnothersAnswerThroughAnExternalName(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	cluster.CreateNode("one", "a", "127.0.1.1")
	cluster.CreateNode("two", "b", "127.0.1.2")
	db := bed.Headless("db")
	db.Spec.TrafficDistribution = new("PreferSameZone")
	cluster.CreateImports(db)
	cluster.PutSlices(bed.Slice("db", "east", 0, bed.Placed("10.1.0.1", "one", "a"), bed.Placed("10.1.0.2", "two", "b")))
	cluster.Kubectl("create", "service", "externalname", "alias", "--external-name", strings.TrimSuffix(bed.Domain("db"), "."))
	cached := kubeadmCorefile(t, cluster.Kubeconfig, bed.Plugin("kubeconfig "+cluster.Kubeconfig, "cluster_id east", "locality"))

	for corefile, want := range map[string][2]string{
		cached: {"10.1.0.1, 10.1.0.2", "10.1.0.1, 10.1.0.2"},
		strings.Replace(cached, "cache 30", "", 1): {"10.1.0.1", "10.1.0.2"},
	} {
		server := bed.StartCoreDNS(t, corefile)
		bed.Eventually(t, func() error {
			direct := server.Ask(bed.Question{Type: dns.TypeA, Name: bed.Domain("db"), From: "127.0.1.1"})
			return bed.Equal("asked directly", cases.Result(direct), "10.1.0.1")
		})
		awaitReady(t, server)
		for i, client := range []string{"127.0.1.1", "127.0.1.2"} {
			reply := server.Ask(bed.Question{Type: dns.TypeA, Name: "alias.default.svc.cluster.local.", From: client})
			reply.Answer = slices.DeleteFunc(reply.Answer, func(record dns.RR) bool { return record.Header().Rrtype == dns.TypeCNAME })
			reply.Question[0].Name = bed.Domain("db")
			bed.Must(t, bed.Equal("from "+client, cases.Result(reply), want[i]))
		}
	}
}
