package clusterset

import (
	"context"
	"net"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/dns/cases"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/plugin"
	clog "github.com/coredns/coredns/plugin/pkg/log"
	"github.com/coredns/coredns/plugin/test"
	"github.com/miekg/dns"
)

// recorder keeps the last reply, and allocates nothing itself.
type recorder struct {
	test.ResponseWriter
	reply *dns.Msg
}

var clientAddress = &net.UDPAddr{IP: net.IPv4(10, 0, 0, 1)}

func (*recorder) RemoteAddr() net.Addr { return clientAddress }

func (r *recorder) WriteMsg(reply *dns.Msg) error {
	r.reply = reply
	return nil
}

func startHandler(tb testing.TB, options string) *handler {
	tb.Helper()
	clog.Discard()
	c := caddy.NewTestController("dns", "clusterset "+cases.Zones+" {\nmanifests testdata/cases\ncluster_id home\n"+options+"\n}")
	if err := setup(c); err != nil {
		tb.Fatal(err)
	}
	in := instanceOf(c)
	tb.Cleanup(func() { _ = in.stop() })
	if err := in.start(); err != nil {
		tb.Fatal(err)
	}
	return in.handlers[0]
}

func TestASingleAddressCostsAtMostTwoAllocations(t *testing.T) {
	h, w := startHandler(t, "service_metrics"), &recorder{}
	for _, request := range []*dns.Msg{
		new(dns.Msg).SetQuestion("web.shop.svc.clusterset.local.", dns.TypeA).SetEdns0(4096, false),
		new(dns.Msg).SetQuestion("WeB.shop.svc.clusterset.local.", dns.TypeA),
		new(dns.Msg).SetQuestion("db-0.east.db.data.svc.clusterset.local.", dns.TypeA),
		new(dns.Msg).SetQuestion("DuaL.shop.svc.clusterset.local.", dns.TypeAAAA),
	} {
		allocations := testing.AllocsPerRun(100, func() { _, _ = h.ServeDNS(context.Background(), w, request) })
		if allocations > 2 || len(w.reply.Answer) != 1 {
			t.Errorf("%v: %v allocations for %d records", request.Question, allocations, len(w.reply.Answer))
		}
	}
}

func TestWhatIsPassedOnAndWhatIsRefused(t *testing.T) {
	h := startHandler(t, "fallthrough data.svc.clusterset.local")
	const passedOn = dns.RcodeBadCookie
	h.next = plugin.HandlerFunc(func(context.Context, dns.ResponseWriter, *dns.Msg) (int, error) { return passedOn, nil })
	query := func(name string, qtype uint16) *dns.Msg { return new(dns.Msg).SetQuestion(name, qtype) }
	chaos := query("web.shop.svc.clusterset.local.", dns.TypeA)
	chaos.Question[0].Qclass = dns.ClassCHAOS
	for request, want := range map[*dns.Msg]int{
		query("example.org.", dns.TypeA):                      passedOn,
		query("absent.data.svc.clusterset.local.", dns.TypeA): passedOn,
		query("9.9.9.9.in-addr.arpa.", dns.TypePTR):           passedOn,
		query("in-addr.arpa.", dns.TypeSOA):                   passedOn,
		query("db.data.svc.clusterset.local.", dns.TypeTXT):   dns.RcodeSuccess,
		query("absent.shop.svc.clusterset.local.", dns.TypeA): dns.RcodeSuccess,
		query("clusterset.local.", dns.TypeAXFR):              dns.RcodeRefused,
		chaos:                                                 dns.RcodeRefused,
		new(dns.Msg).SetNotify("clusterset.local."):           dns.RcodeNotImplemented,
	} {
		w := &recorder{}
		// Any other code makes the server write a reply of its own, so writing one too would send two.
		got, err := h.ServeDNS(t.Context(), w, request)
		if got != want || err != nil || (w.reply != nil) != (want == dns.RcodeSuccess) {
			t.Errorf("%v: got %d, %v and the reply %v; want %d", request.Question, got, err, w.reply, want)
		}
	}
}

func TestBlocksThatWouldFightAreRefused(t *testing.T) {
	for want, blocks := range map[string][2]string{
		"keep allocate in one block": {"manifests a\nallocate 243.0.0.0/24", "manifests a\nallocate 243.1.0.0/24"},
		"give each its own":          {"manifests a\nstate dir", "manifests b\nstate dir"},
	} {
		c := caddy.NewTestController("dns", "clusterset {\n"+blocks[0]+"\n}")
		if err := setup(c); err != nil {
			t.Fatal(err)
		}
		c.Dispenser = caddy.NewTestController("dns", "clusterset {\n"+blocks[1]+"\n}").Dispenser
		err := setup(c)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
