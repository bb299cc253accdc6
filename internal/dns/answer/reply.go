package answer

import (
	"cmp"
	"net/netip"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/miekg/dns"
)

// Query is a request, with the facts about its transport and client that shape the reply.
type Query struct {
	Msg *dns.Msg
	// Size is the size of the largest reply that the client accepts.
	Size int
	UDP  bool
	// Client is set only if the locality option may narrow the answer.
	Client netip.Addr
	// Obstacle says what keeps the source from syncing, if that is known.
	Obstacle Reason
}

// envelope is a reply with room for its usual parts, so that the commonest replies cost one allocation.
// Each belongs to one query, so later plugins may change it as they like.
type envelope struct {
	dns.Msg
	question [1]dns.Question
	answer   [1]dns.RR
	// extra has room for an OPT record, whether we add it or CoreDNS does.
	extra [1]dns.RR
	a     ipv4Record
	aaaa  ipv6Record
}

// reply is a reply being built.
//
// CoreDNS answers each query on a new goroutine, and growing its stack costs more than the whole answer. So the
// functions on the way to a common reply keep their frames small, and call the large ones only if they must.
type reply struct {
	*envelope
	*Responder
	// name and query are copies, so that the caller's values do not escape to the heap.
	name   Name
	query  Query
	reason Reason
}

// Reply answers the query about name, and says why if the reply is empty or may be old.
func (r *Responder) Reply(name *Name, query *Query) (*dns.Msg, Reason) {
	// A composite literal would be built in a temporary, which would double this frame.
	var reply reply
	reply.Responder = r
	reply.name = *name
	reply.query = *query
	reply.envelope = newEnvelope(query.Msg)
	phase := name.snapshot.Phase
	switch {
	case phase == model.Unsynced:
		reply.fail(cmp.Or(query.Obstacle, NotSynced))
	case phase == model.Saved && name.role == absent:
		reply.fail(NotSaved)
	case phase == model.Saved:
		reply.explain(SavedState)
		reply.fill()
	default:
		reply.fill()
	}
	return &reply.Msg, reply.reason
}

func newEnvelope(request *dns.Msg) *envelope {
	e := &envelope{question: [1]dns.Question{request.Question[0]}}
	e.MsgHdr = dns.MsgHdr{
		Id: request.Id, Response: true, Authoritative: true,
		RecursionDesired: request.RecursionDesired, CheckingDisabled: request.CheckingDisabled,
	}
	e.Question, e.Extra = e.question[:], e.extra[:0]
	return e
}

func (r *reply) fail(reason Reason) {
	r.Rcode, r.Authoritative = dns.RcodeServerFailure, false
	r.explain(reason)
}

// explain records the first reason given.
func (r *reply) explain(reason Reason) {
	if r.reason != "" {
		return
	}
	r.reason = reason
	opt := reason.option(r.query.Msg)
	if opt != nil {
		r.Extra = append(r.Extra, opt)
	}
}

func (r *reply) fill() {
	qtype := r.question[0].Qtype
	if qtype != dns.TypeANY {
		r.add(qtype)
	} else {
		// RFC 8482 allows a single record set as the answer to ANY.
		for i := 0; i < len(recordTypes) && len(r.Answer) == 0; i++ {
			r.add(recordTypes[i])
		}
	}
	if len(r.Answer) > 0 || r.Truncated {
		return
	}
	if r.name.role == absent {
		r.Rcode = dns.RcodeNameError
	}
	r.answer[0] = r.soa(r.name.Zone, r.name.snapshot.Serial)
	// A resolver accepts a negative reply only with the SOA of a zone that contains the question's name.
	if r.name.IsSearchPathQuery() {
		r.answer[0].Header().Name = r.name.searchZone
	}
	r.Ns = r.answer[:]
	r.explain(r.name.WhyEmpty(qtype))
}

// recordTypes lists every type that a name here can have.
var recordTypes = [...]uint16{dns.TypeA, dns.TypeAAAA, dns.TypeSRV, dns.TypePTR, dns.TypeSOA, dns.TypeNS, dns.TypeTXT}

// add puts the name's records of one type in the answer section.
func (r *reply) add(qtype uint16) {
	role := r.name.role
	switch {
	case role == serviceNode && qtype == dns.TypeA:
		r.choose(cache.Question(model.IPv4))
		r.addAddresses(model.IPv4)
	case role == serviceNode && qtype == dns.TypeAAAA:
		r.choose(cache.Question(model.IPv6))
		r.addAddresses(model.IPv6)
	case role == serviceNode && qtype == dns.TypeSRV:
		r.choose(cache.AskSRV)
		r.addSRVs()
	case role != serviceNode && role != absent:
		r.addZoneRecords(qtype)
	}
}

// choose narrows a weighted service to one cluster's records.
func (r *reply) choose(question cache.Question) {
	if r.name.Service.IsWeighted() {
		r.name.Service, r.name.Node = r.name.Service.Choose(r.name.Node, question)
	}
}

func (r *reply) addZoneRecords(qtype uint16) {
	for _, record := range r.Records(&r.name) {
		header := record.Header()
		if header.Rrtype == qtype {
			header.Name = r.question[0].Name
			r.Answer = append(r.Answer, record)
		}
	}
}
