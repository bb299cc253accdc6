package answer

import (
	"iter"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/miekg/dns"
)

const (
	// batchSize bounds the memory of a transfer, in which one name can have millions of SRV records.
	batchSize = 500
	maxListed = 4 * model.MaxEndpoints
)

// Transfer yields all the records of a zone, in batches, with the SOA first and last.
func (r *Responder) Transfer(snapshot *cache.Snapshot, zone *Zone) iter.Seq[[]dns.RR] {
	return func(yield func([]dns.RR) bool) {
		records := r.zoneRecords(zone, snapshot.Serial, apex)
		content := r.reverseRecords(snapshot, zone)
		if !zone.Reverse {
			records = append(records, r.zoneRecords(zone, snapshot.Serial, version)...)
			records = append(records, r.zoneRecords(zone, snapshot.Serial, nameServer)...)
			content = r.forwardRecords(snapshot, zone)
		}
		if !yield(records) {
			return
		}
		for records := range content {
			if !yield(records) {
				return
			}
		}
		yield([]dns.RR{r.soa(zone, snapshot.Serial)})
	}
}

func (r *Responder) forwardRecords(snapshot *cache.Snapshot, zone *Zone) iter.Seq[[]dns.RR] {
	return func(yield func([]dns.RR) bool) {
		for _, service := range snapshot.Services() {
			for node := range service.Nodes() {
				for records := range r.nodeRecords(zone, service, node) {
					if !yield(records) {
						return
					}
				}
			}
		}
	}
}

func (r *Responder) reverseRecords(snapshot *cache.Snapshot, zone *Zone) iter.Seq[[]dns.RR] {
	return func(yield func([]dns.RR) bool) {
		prefix, ok := reversePrefix(zone.Name)
		if !ok {
			return
		}
		for pointer := range snapshot.Pointers(prefix) {
			owner, err := dns.ReverseAddr(pointer.Addr.String())
			if err == nil && !yield([]dns.RR{r.ptr(owner, zone, pointer.Service, pointer.Host)}) {
				return
			}
		}
	}
}

// Records returns the records that a name can answer with, whoever asks. It stops at about maxListed.
func (r *Responder) Records(name *Name) []dns.RR {
	switch name.role {
	case serviceNode:
		var all []dns.RR
		for records := range r.nodeRecords(name.Zone, name.Service, name.Node) {
			all = append(all, records...)
			if len(all) >= maxListed {
				break
			}
		}
		return all
	case pointer:
		return []dns.RR{r.ptr(name.qname, name.Zone, name.Key, name.Node)}
	case apex, version, nameServer:
		return r.zoneRecords(name.Zone, name.snapshot.Serial, name.role)
	default:
		return nil
	}
}

// nodeRecords yields a name's records in batches, none of which is empty.
func (r *Responder) nodeRecords(zone *Zone, service *cache.Service, node *cache.Node) iter.Seq[[]dns.RR] {
	return func(yield func([]dns.RR) bool) {
		domain := domainOf(service.Key, zone.Name)
		owner := fullName(node, domain)
		var records []dns.RR
		for _, family := range model.Families {
			for _, address := range service.AllAddresses(node, family) {
				records = append(records, r.address(owner, address.Addr))
			}
		}
		for target := range service.SRVs(node, 0, nil) {
			if len(records) >= batchSize {
				if !yield(records) {
					return
				}
				records = nil
			}
			records = append(records, new(r.srv(owner, target.Port, fullName(target.Host, domain))))
		}
		if len(records) > 0 {
			yield(records)
		}
	}
}
