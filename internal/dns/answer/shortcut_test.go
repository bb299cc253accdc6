package answer_test

import (
	"testing"

	"github.com/clusterset/clusterset/internal/dns/answer"
	"github.com/clusterset/clusterset/internal/dns/cases"

	"github.com/miekg/dns"
)

func TestOnlyASearchPathQueryIsAnsweredAsItsNameWouldBe(t *testing.T) {
	t.Parallel()
	const notOurs = "for the next plugin"
	snapshot := snapshotOf(service(true, slice("a", 1)))
	withShortcut := responder
	withShortcut.Shortcut = "cluster.local."
	result := func(r answer.Responder, qtype uint16, qname string) string {
		name, ours := r.Find(snapshot, qname)
		if !ours {
			return notOurs
		}
		reply, _ := r.Reply(&name, &answer.Query{Msg: new(dns.Msg).SetQuestion(qname, qtype), Size: dns.MaxMsgSize})
		for _, record := range reply.Answer {
			if record.Header().Name != qname {
				t.Errorf("%s is answered for %s", qname, record.Header().Name)
			}
		}
		for _, record := range reply.Ns {
			if !dns.IsSubDomain(record.Header().Name, qname) {
				t.Errorf("%s is denied by %s", qname, record.Header().Name)
			}
		}
		return cases.Result(reply)
	}
	for _, name := range []string{svc, "SVC.ns.svc.clusterset.local.", "_http._tcp." + svc, "no." + svc, "no.ns.svc.clusterset.local."} {
		for _, qtype := range []uint16{dns.TypeA, dns.TypeAAAA, dns.TypeSRV} {
			want := result(responder, qtype, name)
			inPlace := result(withShortcut, qtype, name+"shop.svc.Cluster.Local.")
			relayed := result(responder, qtype, name+"shop.svc.shortcut.clusterset.local.")
			if inPlace != want || relayed != want {
				t.Errorf("%s %s: got %s and %s, want %s", dns.TypeToString[qtype], name, inPlace, relayed, want)
			}
		}
	}
	for _, qname := range []string{
		// This is the name of a pod called clusterset, behind a Service called local.
		"clusterset.local.shop.svc.cluster.local.",
		"svc.clusterset.local.shop.svc.cluster.local.",
		"dns-version.clusterset.local.shop.svc.cluster.local.",
		"ns.svc.clusterset.local.shop.svc.cluster.local.",
		svc + "svc.cluster.local.",
		svc + "shop.pod.cluster.local.",
		svc + "shop.svc.mycluster.local.",
		svc + `shop\.svc.cluster.local.`,
		`svc\.ns.svc.clusterset.local.shop.svc.cluster.local.`,
		"1.0.0.10.in-addr.arpa.shop.svc.cluster.local.",
		"svc.cluster.local.",
		"cluster.local.",
	} {
		if got := result(withShortcut, dns.TypeA, qname); got != notOurs {
			t.Errorf("%s: got %s", qname, got)
		}
	}
	if got := result(responder, dns.TypeA, svc+"shop.svc.cluster.local."); got != notOurs {
		t.Errorf("without the option: got %s", got)
	}
}
