package answer

import (
	"math/rand/v2"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/miekg/dns"
)

// These are sizes on the wire. With them a reply builds only the records that it can send.
// CoreDNS's own truncation, which would set TC for dropped glue, then has nothing to do.
const (
	headerBytes = 12
	// questionBytes is what a question adds to the text of its name: the root label, the type and the class.
	questionBytes = 1 + 4
	// recordBytes counts a compressed owner name, and the type, class, TTL and data length.
	recordBytes = 2 + 10
	srvBytes    = recordBytes + 6 + 1
	maxDatagram = 65507
	// maxPointer is the offset from which a compression pointer cannot refer to a name.
	maxPointer = 1 << 14
)

var addressBytes = [...]int{model.IPv4: recordBytes + 4, model.IPv6: recordBytes + 16}

// space returns where the first record starts, and where the last must end.
func (r *reply) space() (start, end int) {
	end = r.query.Size
	if r.query.UDP {
		end = min(end, maxDatagram)
	}
	// The reply will end with an echo of the request's OPT and a signature like the request's, if it has them.
	for _, record := range r.query.Msg.Extra {
		end -= dns.Len(record)
	}
	for _, record := range r.Extra {
		end -= dns.Len(record)
	}
	return headerBytes + len(r.question[0].Name) + questionBytes, end
}

// window returns how many of total records max_answers allows, and a random index to start at.
func (r *reply) window(total int) (count, first int) {
	count = total
	if r.MaxAnswers > 0 {
		count = min(total, r.MaxAnswers)
	}
	return count, rand.IntN(total) //nolint:gosec // This only spreads load, so it need not be secret.
}

func (r *reply) addAddresses(family model.Family) {
	addrs := r.name.Service.Addresses(r.name.Node, family)
	if r.name.below == "" && r.mayNarrow() {
		addrs = r.nearest(addrs)
	}
	owner := r.question[0].Name
	switch {
	case len(addrs) > 1:
		r.addSeveralAddresses(family, addrs)
	case len(addrs) == 1 && family == model.IPv4:
		r.Answer = append(r.answer[:0], r.a.set(owner, r.TTL, addrs[0].Addr))
	case len(addrs) == 1:
		r.Answer = append(r.answer[:0], r.aaaa.set(owner, r.TTL, addrs[0].Addr))
	}
}

func (r *reply) addSeveralAddresses(family model.Family, addrs []cache.Address) {
	wanted, first := r.window(len(addrs))
	start, end := r.space()
	count := max(0, min(wanted, (end-start)/addressBytes[family]))
	r.Truncated = r.query.UDP && count < wanted

	all := r.prebuiltAddresses(family, addrs)
	if all == nil {
		r.Answer = r.addressRecords(family, addrs, first, count)
	} else {
		r.Answer = rotated(all, first, count)
	}
}

// addressRecords makes the records for a run of the addresses, which may wrap around.
func (r *reply) addressRecords(family model.Family, addrs []cache.Address, first, count int) []dns.RR {
	made := make([]dns.RR, count)
	records := newAddressRecords(family, count)
	for i := range made {
		made[i] = records.next(r.question[0].Name, r.TTL, addrs[(first+i)%len(addrs)].Addr)
	}
	return made
}
