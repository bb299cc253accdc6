package answer

import (
	"net/netip"
	"strings"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/miekg/dns"
)

// SpecVersion is the version of the multicluster DNS specification that the zone follows.
const SpecVersion = "1.0.0"

func (r *Responder) header(owner string, rrtype uint16) dns.RR_Header {
	return dns.RR_Header{Name: owner, Rrtype: rrtype, Class: dns.ClassINET, Ttl: r.TTL}
}

func (r *Responder) soa(zone *Zone, serial uint32) *dns.SOA {
	return &dns.SOA{
		Hdr: r.header(zone.Name, dns.TypeSOA), Ns: zone.nameServer, Mbox: zone.mailbox,
		Serial: serial, Refresh: 7200, Retry: 1800, Expire: 86400, Minttl: r.TTL,
	}
}

func (r *Responder) srv(owner string, port uint16, target string) dns.SRV {
	return dns.SRV{Hdr: r.header(owner, dns.TypeSRV), Weight: 100, Port: port, Target: target}
}

func (r *Responder) ptr(owner string, zone *Zone, service model.Key, host *cache.Node) *dns.PTR {
	return &dns.PTR{Hdr: r.header(owner, dns.TypePTR), Ptr: fullName(host, domainOf(service, zone.home))}
}

func (r *Responder) address(owner string, addr netip.Addr) dns.RR {
	records := newAddressRecords(model.FamilyOf(addr), 1)
	return records.next(owner, r.TTL, addr)
}

// zoneRecords returns the records of one of the names that every zone has.
func (r *Responder) zoneRecords(zone *Zone, serial uint32, role role) []dns.RR {
	if role == apex {
		return []dns.RR{r.soa(zone, serial), &dns.NS{Hdr: r.header(zone.Name, dns.TypeNS), Ns: zone.nameServer}}
	}
	if role == version {
		return []dns.RR{&dns.TXT{Hdr: r.header(versionLabel+"."+zone.Name, dns.TypeTXT), Txt: []string{SpecVersion}}}
	}
	records := make([]dns.RR, len(r.NameServers))
	for i, addr := range r.NameServers {
		records[i] = r.address(zone.nameServer, addr)
	}
	return records
}

func domainOf(service model.Key, zone string) string {
	return service.Name + "." + service.Namespace + ".svc." + zone
}

func fullName(node *cache.Node, domain string) string {
	return appendName(&strings.Builder{}, node, domain)
}

// appendName writes the node's full name to names and returns it.
func appendName(names *strings.Builder, node *cache.Node, domain string) string {
	start := names.Len()
	if node.Name != "" {
		names.WriteString(node.Name)
		names.WriteByte('.')
	}
	names.WriteString(domain)
	return names.String()[start:]
}

// ipv4Record and ipv6Record keep the bytes of an address beside the record that points at them, which saves an allocation.
type (
	ipv4Record struct {
		record dns.A
		bytes  [4]byte
	}
	ipv6Record struct {
		record dns.AAAA
		bytes  [16]byte
	}
)

func (r *ipv4Record) set(owner string, ttl uint32, addr netip.Addr) dns.RR {
	r.bytes = addr.As4()
	r.record = dns.A{Hdr: dns.RR_Header{Name: owner, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: ttl}, A: r.bytes[:]}
	return &r.record
}

func (r *ipv6Record) set(owner string, ttl uint32, addr netip.Addr) dns.RR {
	r.bytes = addr.As16()
	r.record = dns.AAAA{Hdr: dns.RR_Header{Name: owner, Rrtype: dns.TypeAAAA, Class: dns.ClassINET, Ttl: ttl}, AAAA: r.bytes[:]}
	return &r.record
}

// addressRecords hands out a known number of records of one family from one allocation.
type addressRecords struct {
	ipv4 []ipv4Record
	ipv6 []ipv6Record
	used int
}

func newAddressRecords(family model.Family, count int) addressRecords {
	if family == model.IPv4 {
		return addressRecords{ipv4: make([]ipv4Record, count)}
	}
	return addressRecords{ipv6: make([]ipv6Record, count)}
}

func (a *addressRecords) next(owner string, ttl uint32, addr netip.Addr) dns.RR {
	a.used++
	if addr.Is4() {
		return a.ipv4[a.used-1].set(owner, ttl, addr)
	}
	return a.ipv6[a.used-1].set(owner, ttl, addr)
}
