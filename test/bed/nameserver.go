package bed

import (
	"net"
	"net/netip"
	"sync"

	"github.com/miekg/dns"
)

// NameServer answers for the names that it is given, and forwards nothing.
type NameServer struct {
	Addr string

	mu      sync.Mutex
	addrs   map[string]netip.Addr
	failing bool
}

// StartNameServer serves UDP at an address until the test ends.
func StartNameServer(t T, addr string) *NameServer {
	t.Helper()
	conn, err := net.ListenPacket("udp", addr)
	Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	s := &NameServer{Addr: conn.LocalAddr().String(), addrs: map[string]netip.Addr{}}
	go func() { _ = dns.ActivateAndServe(nil, conn, dns.HandlerFunc(s.answer)) }()
	return s
}

// Set gives a name one IPv4 address.
func (s *NameServer) Set(name, addr string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.addrs[dns.Fqdn(name)] = netip.MustParseAddr(addr)
}

// Fail has every query get SERVFAIL, or no longer.
func (s *NameServer) Fail(failing bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failing = failing
}

func (s *NameServer) answer(w dns.ResponseWriter, query *dns.Msg) {
	s.mu.Lock()
	defer s.mu.Unlock()
	question := query.Question[0]
	reply := new(dns.Msg).SetReply(query)
	reply.Authoritative = true
	addr, known := s.addrs[question.Name]
	switch {
	case s.failing:
		reply.Rcode = dns.RcodeServerFailure
	case !known:
		reply.Rcode = dns.RcodeNameError
	case question.Qtype == dns.TypeA:
		header := dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: 1}
		reply.Answer = []dns.RR{&dns.A{Hdr: header, A: addr.AsSlice()}}
	}
	_ = w.WriteMsg(reply)
}
