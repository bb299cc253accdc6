package answer_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/dns/answer"
	"github.com/clusterset/clusterset/internal/dns/cases"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/source"

	"github.com/miekg/dns"
)

const (
	casesDir = "../../../testdata/cases"
	svc      = "svc.ns.svc.clusterset.local."
)

var (
	key       = model.Key{Namespace: "ns", Name: "svc"}
	responder = answer.Responder{Zones: answer.NewZones([]string{"clusterset.local.", "in-addr.arpa.", "ip6.arpa."}), TTL: 5}
	options   = cache.Options{ClusterID: "home", Reverse: true, ZoneBytes: len("clusterset.local.")}
)

func snapshotOf(services map[model.Key]model.Service) *cache.Snapshot {
	zone := cache.New(options)
	zone.Apply(model.Live, services, time.Now())
	return zone.Load()
}

func slice(cluster string, count int) *model.Slice {
	s := &model.Slice{Key: model.Key{Name: cluster}, Cluster: cluster, Ports: []model.Port{{Name: "http", Protocol: "TCP", Number: 80}}}
	for addr := netip.AddrFrom4([4]byte{10, cluster[0], 0, 1}); len(s.Endpoints) < count; addr = addr.Next() {
		s.Endpoints = append(s.Endpoints, model.Endpoint{Addr: addr, Ready: true})
	}
	return s
}

func service(headless bool, all ...*model.Slice) map[model.Key]model.Service {
	return map[model.Key]model.Service{key: {Import: &model.Import{Key: key, Headless: headless, Ports: all[0].Ports}, Slices: all}}
}

// ask returns the reply over UDP. It fails the test if the server would have to cut that, or could not pack it.
func ask(t *testing.T, snapshot *cache.Snapshot, qtype uint16, qname string, size uint16) *dns.Msg {
	t.Helper()
	request := new(dns.Msg).SetQuestion(qname, qtype).SetEdns0(size, false)
	name, ours := responder.Find(snapshot, qname)
	if !ours {
		return nil
	}
	reply, _ := responder.Reply(&name, &answer.Query{Msg: request, Size: int(size), UDP: true})
	if reply.IsEdns0() == nil {
		reply.Extra = append(reply.Extra, request.Extra...)
	}
	reply.Compress = true
	wire, err := reply.Pack()
	if err == nil {
		err = new(dns.Msg).Unpack(wire)
	}
	if err != nil || len(wire) > int(size) {
		t.Fatalf("%s in %d bytes: packs to %d, %v", qname, size, len(wire), err)
	}
	return reply
}

func TestRepliesFitEverySize(t *testing.T) {
	t.Parallel()
	snapshot := snapshotOf(service(true, slice("a", 10), slice("b", 10)))
	// This first query makes the service keep its records.
	ask(t, snapshot, dns.TypeSRV, svc, 4096)
	for size := uint16(512); size < 2000; size++ {
		reply := ask(t, snapshot, dns.TypeSRV, strings.ToUpper(svc), size)
		glue := len(reply.Extra) - 1
		if reply.Truncated != (len(reply.Answer) < 20) || (reply.Truncated && glue > 0) || (size == 1999 && glue != 20) {
			t.Fatalf("in %d bytes: TC %t, %d answers, %d glue", size, reply.Truncated, len(reply.Answer), glue)
		}
		kept := ask(t, snapshot, dns.TypeSRV, svc, size)
		if kept.Truncated != reply.Truncated || len(kept.Extra) != len(reply.Extra) {
			t.Fatalf("in %d bytes, the kept records give another reply", size)
		}
	}
	// Past 16 KiB a name cannot be pointed at, so glue costs more.
	ask(t, snapshotOf(service(true, slice("a", 900))), dns.TypeSRV, svc, 65000)
}

func TestKeptRecordsGoOnlyToTheQuestionThatTheyWereMadeFor(t *testing.T) {
	t.Parallel()
	endpoints := slice("a", 10)
	endpoints.Ports = append(endpoints.Ports, model.Port{Name: "dns", Protocol: "UDP", Number: 53})
	snapshot := snapshotOf(service(true, endpoints))
	firsts := map[string]bool{}
	for range 50 {
		for qname, port := range map[string]uint16{"_http._tcp." + svc: 80, "_dns._udp." + svc: 53, "_DNS._udp." + svc: 53} {
			// A later plugin may change a reply's slices like this.
			ask(t, snapshot, dns.TypeSRV, qname, 4096).Answer[0] = nil
			reply := ask(t, snapshot, dns.TypeSRV, qname, 4096)
			for _, record := range reply.Answer {
				if record.Header().Name != qname || record.(*dns.SRV).Port != port || len(reply.Answer) != 10 {
					t.Fatalf("%s got %v", qname, reply.Answer)
				}
			}
			firsts[reply.Answer[0].(*dns.SRV).Target] = true
		}
	}
	if len(firsts) < 5 {
		t.Errorf("only %d targets ever came first", len(firsts))
	}
}

func TestAShortReplySeesClustersInProportion(t *testing.T) {
	t.Parallel()
	snapshot := snapshotOf(service(true, slice("a", 900), slice("b", 100)))
	for range 50 {
		reply := ask(t, snapshot, dns.TypeA, svc, 512)
		minor := strings.Count(cases.Result(reply), "10.98.")
		if minor < 2 || minor > 3 {
			t.Fatalf("%d of %d records are from the cluster with a tenth", minor, len(reply.Answer))
		}
	}
}

func TestLighthouseServiceIPs(t *testing.T) {
	t.Parallel()
	home, a, b := slice("home", 1), slice("a", 1), slice("b", 1)
	home.ServiceIPs, a.ServiceIPs, b.ServiceIPs = true, true, true
	answers := func(snapshot *cache.Snapshot) (all []string) {
		for range 4 {
			all = append(all, cases.Result(ask(t, snapshot, dns.TypeA, svc, 512)))
		}
		return all
	}
	if got := slices.Compact(answers(snapshotOf(service(false, a, b, home)))); !slices.Equal(got, []string{"10.104.0.1"}) {
		t.Errorf("with this cluster's own ready: %q", got)
	}
	home.Endpoints[0].Ready = false
	got := answers(snapshotOf(service(false, a, b, home)))
	if !slices.Equal(got, []string{"10.98.0.1", "10.97.0.1", "10.98.0.1", "10.97.0.1"}) {
		t.Errorf("without it: %q", got)
	}
}

func TestThisClustersPodsKeepTheirOwnPTR(t *testing.T) {
	t.Parallel()
	// The cluster hotel has the same pod range as the local cluster, home.
	snapshot := snapshotOf(service(true, slice("a", 1), slice("home", 1), slice("hotel", 2)))
	for qname, shared := range map[string]bool{
		"1.0.97.10.in-addr.arpa.":  false,
		"1.0.104.10.in-addr.arpa.": true,
		"2.0.104.10.in-addr.arpa.": false,
	} {
		name, _ := responder.Find(snapshot, qname)
		if name.Shared() != shared {
			t.Errorf("%s is left to the next plugin: %t", qname, name.Shared())
		}
	}
}

func TestLimitsDropOnlyWhatPassesThem(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 63)
	longKey, endpoints := model.Key{Namespace: long, Name: long}, slice("a", 2)
	endpoints.Cluster = long
	// The first name has exactly 255 bytes on the wire.
	endpoints.Endpoints[0].Hostname, endpoints.Endpoints[1].Hostname = long[:40], long[:41]
	services := service(true, slice("a", model.MaxEndpoints+7))
	services[longKey] = model.Service{Import: &model.Import{Key: longKey, Headless: true}, Slices: []*model.Slice{endpoints}}
	snapshot, domain := snapshotOf(services), long+"."+long+".svc.clusterset.local."
	a, srv := ask(t, snapshot, dns.TypeA, domain, 4096), ask(t, snapshot, dns.TypeSRV, domain, 4096)
	if len(a.Answer) != 2 || len(srv.Answer) != 1 {
		t.Errorf("%d addresses and %d targets, want 2 and 1", len(a.Answer), len(srv.Answer))
	}
	got := fmt.Sprint(snapshot.Service(key).Dropped, snapshot.Totals.Ready)
	if got != "[an endpoint past the limit of 50000 per service (and 6 more of the kind)] 50002" {
		t.Error(got)
	}
}

func TestZoneBoundaries(t *testing.T) {
	t.Parallel()
	for qname, want := range map[string]bool{
		`a\.clusterset.local.`:  false,
		`a\\.clusterset.local.`: true,
		"aclusterset.local.":    false,
		"local.":                false,
		"CLUSTERSET.local.":     true,
	} {
		_, ours := responder.Find(snapshotOf(nil), qname)
		if ours != want {
			t.Errorf("%s is ours: %t", qname, ours)
		}
	}
}

func TestSerialMovesOnlyWithTheAnswers(t *testing.T) {
	t.Parallel()
	zone := cache.New(options)
	for _, step := range []struct{ endpoints, now, want int }{{1, 100, 100}, {1, 200, 100}, {2, 300, 300}, {3, 250, 300}} {
		zone.Apply(model.Live, service(true, slice("a", step.endpoints)), time.Unix(int64(step.now), 0))
		got := int(zone.Load().Serial)
		if got != step.want {
			t.Errorf("%+v: serial %d", step, got)
		}
	}
}

// FuzzQuery also holds each name to the rule that it exists for every type or for none.
func FuzzQuery(f *testing.F) {
	store := source.NewStore(logs.Logger{})
	rows, err := cases.Read(casesDir)
	if err == nil {
		_, err = store.ReadFiles([]string{casesDir})
	}
	if err != nil {
		f.Fatal(err)
	}
	changes, _ := store.Subscribe(source.Filter{}, model.Live).Poll()
	snapshot := snapshotOf(changes.Services)
	for _, row := range rows {
		f.Add(row.Name, row.Type, uint16(512))
	}
	f.Fuzz(func(t *testing.T, qname string, qtype, size uint16) {
		request := new(dns.Msg).SetQuestion(qname, qtype)
		wire, err := request.Pack()
		if err != nil || request.Unpack(wire) != nil || len(request.Question) != 1 {
			// A name that cannot be packed never reaches a server.
			return
		}
		qname = request.Question[0].Name
		reply := ask(t, snapshot, qtype, qname, max(size, 512))
		if reply != nil && reply.Rcode != ask(t, snapshot, dns.TypeANY, qname, 512).Rcode {
			t.Fatalf("%s exists for one type and not another", qname)
		}
	})
}
