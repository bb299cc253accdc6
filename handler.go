package clusterset

import (
	"context"
	"net"
	"net/netip"

	"github.com/clusterset/clusterset/internal/dns/answer"
	"github.com/clusterset/clusterset/internal/dns/backend"
	"github.com/clusterset/clusterset/internal/dns/config"

	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/request"
	"github.com/miekg/dns"
)

// handler serves one clusterset block.
type handler struct {
	settings  *config.Config
	server    *dnsserver.Config
	instance  *instance
	next      plugin.Handler
	responder answer.Responder
	// view is set at start-up, before the first query.
	view *backend.View
}

// Name implements plugin.Handler.
func (h *handler) Name() string { return pluginName }

// ServeDNS implements plugin.Handler. The work is in respond, whose large frame is gone
// before the reply is written: each query has a new goroutine, and growing its stack would cost more than the answer.
func (h *handler) ServeDNS(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	reply, to, refused := h.respond(ctx, w, r)
	switch {
	case reply != nil:
		// To CoreDNS, success means that a reply has been written, whatever code that reply has.
		return dns.RcodeSuccess, to.WriteMsg(reply)
	case refused != dns.RcodeSuccess:
		// CoreDNS writes the reply itself for these codes.
		return refused, nil
	}
	return plugin.NextOrFailure(pluginName, h.next, ctx, w, r)
}

// respond returns a reply and the writer to send it to, or else the code to refuse the request with.
// It returns neither if the request is for the next plugin.
func (h *handler) respond(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) (reply *dns.Msg, to dns.ResponseWriter, refused int) {
	qname := r.Question[0].Name
	name, ours := h.responder.Find(h.view.Load(), qname)
	if !ours || h.leavesToNext(&name, qname) {
		return nil, nil, dns.RcodeSuccess
	}
	refused = refusal(r)
	if refused != dns.RcodeSuccess {
		countAnswer(name.Kind(), resultRefused)
		return nil, nil, refused
	}
	if name.IsSearchPathQuery() {
		w = pastCache(w)
	}
	var query answer.Query
	h.describe(&query, &name, w, r)
	reply, reason := h.responder.Reply(&name, &query)
	countAnswer(name.Kind(), resultOf(reply))
	if h.settings.ServiceMetrics && name.Service != nil {
		name.Service.Lookups().Add(1)
	}
	noteReason(ctx, reason)
	return reply, w, dns.RcodeSuccess
}

// describe fills in the query's transport, size limit and client address.
func (h *handler) describe(query *answer.Query, name *answer.Name, w dns.ResponseWriter, r *dns.Msg) {
	state := request.Request{W: w, Req: r}
	query.Msg = r
	query.Size = state.Size()
	query.UDP = state.Proto() == "udp"
	query.Obstacle = h.view.Obstacle()
	if h.responder.Clients != nil && name.DependsOnClient() && !willBeCached(w) {
		query.Client = clientAddr(w.RemoteAddr())
	}
}

func (h *handler) leavesToNext(name *answer.Name, qname string) bool {
	return h.next != nil && !name.IsSearchPathQuery() && (name.Shared() || (name.Missing() && h.settings.Fall.Through(qname)))
}

// refusal returns the code with which to refuse a message that is not a plain query.
// A zone transfer gets here only if the transfer plugin has not taken it.
func refusal(r *dns.Msg) int {
	question := r.Question[0]
	switch {
	case r.Opcode != dns.OpcodeQuery:
		return dns.RcodeNotImplemented
	case question.Qclass != dns.ClassINET, question.Qtype == dns.TypeAXFR, question.Qtype == dns.TypeIXFR:
		return dns.RcodeRefused
	}
	return dns.RcodeSuccess
}

func clientAddr(remote net.Addr) netip.Addr {
	addr, ok := remote.(interface{ AddrPort() netip.AddrPort })
	if ok {
		return addr.AddrPort().Addr().Unmap().WithZone("")
	}
	return netip.Addr{}
}
