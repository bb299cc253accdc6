package answer

import (
	"slices"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/miekg/dns"
)

// A service keeps the records of its commonest replies from their first use until it changes. Replies can use the same records safely,
// because other plugins reorder and append to a reply's slices but copy a record before they change it.
const (
	fewestPrebuilt = 8
	// Above this limit, each change to the service would build far more records than one reply has.
	mostPrebuiltAddresses = 1000
	mostPrebuiltSRVs      = 64
)

// rotated copies a run of the records, which may wrap around.
func rotated(all []dns.RR, first, count int) []dns.RR {
	run := make([]dns.RR, count)
	copied := copy(run, all[first:])
	copy(run[copied:], all)
	return run
}

// suits reports whether a record was made for this very question, and not for another spelling, zone or block.
func (r *reply) suits(record dns.RR) bool {
	header := record.Header()
	return header.Name == r.question[0].Name && header.Ttl == r.TTL
}

// prebuiltAddresses returns the records of all of a service's own addresses, or nil if they do not suit this reply.
func (r *reply) prebuiltAddresses(family model.Family, addrs []cache.Address) []dns.RR {
	narrowed := len(addrs) < len(r.name.Node.Addrs[family])
	if len(addrs) < fewestPrebuilt || len(addrs) > mostPrebuiltAddresses || narrowed || r.question[0].Name != r.name.domain {
		return nil
	}
	memo := r.name.Service.Memo(family)
	all, known := memo.Load().([]dns.RR)
	if !known {
		all = r.addressRecords(family, addrs, 0, len(addrs))
		memo.Store(all)
	}
	if !r.suits(all[0]) {
		return nil
	}
	return all
}

// prebuiltSRVs holds all the records of the latest reply that was built for one of a headless service's SRV names.
type prebuiltSRVs struct {
	answers, glue []dns.RR
	bytes         int
}

// addPrebuiltSRVs answers with the service's kept SRV records. It reports false if there are none that suit this reply and fit in it.
func (r *reply) addPrebuiltSRVs() bool {
	kept, known := r.name.Service.SRVMemo().Load().(*prebuiltSRVs)
	if !known || !r.suits(kept.answers[0]) || r.mayNarrow() {
		return false
	}
	start, end := r.space()
	count, first := r.window(len(kept.answers))
	if count < len(kept.answers) || start+kept.bytes > end {
		return false
	}
	r.Answer = rotated(kept.answers, first, count)
	r.setGlue(append(make([]dns.RR, 0, len(kept.glue)+1), kept.glue...))
	return true
}

// keepSRVs keeps a complete SRV reply for later queries, if that is worthwhile. bytes is the size of its answers and glue together.
func (r *reply) keepSRVs(glue []dns.RR, bytes int) {
	worthKeeping := len(r.Answer) >= fewestPrebuilt && len(r.Answer) <= mostPrebuiltSRVs && len(glue) <= 2*mostPrebuiltSRVs
	if worthKeeping && r.name.Service.Headless && !r.mayNarrow() && r.question[0].Name == r.name.qname {
		r.name.Service.SRVMemo().Store(&prebuiltSRVs{slices.Clone(r.Answer), slices.Clone(glue), bytes})
	}
}
