package answer

import (
	"cmp"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/miekg/dns"
)

// glue is the state that addTargets passes to addGlue.
type glue struct {
	answers []dns.SRV
	// targets has an entry for each of the answers.
	targets   []cache.SRV
	used, end int
	// capped is true if the answers have reached max_answers.
	capped bool
}

func (r *reply) addSRVs() {
	if !r.addPrebuiltSRVs() {
		r.addGlue(r.addTargets())
	}
}

// addTargets adds as many SRV records as fit. It does not call addGlue itself, since the two frames together would grow the query's stack.
func (r *reply) addTargets() glue {
	service, domain := r.name.Service, r.name.domain
	used, end := r.space()
	limit := cmp.Or(r.MaxAnswers, math.MaxInt)
	targets := make([]cache.SRV, 0, min(limit, service.Hosts(), end/srvBytes))
	nameBytes, whole := 0, true
	//nolint:gosec // The random start only spreads load, so it need not be secret.
	for target := range service.SRVs(r.name.Node, rand.IntN(math.MaxInt32), r.nearestHosts()) {
		if len(targets) == limit {
			break
		}
		length := len(domain)
		if target.Host.Name != "" {
			length += len(target.Host.Name) + 1
		}
		if used+srvBytes+length > end {
			whole = false
			break
		}
		used += srvBytes + length
		nameBytes += length
		targets = append(targets, target)
	}
	r.Truncated = r.query.UDP && !whole

	// All the targets' names are cut from one allocation.
	var names strings.Builder
	names.Grow(nameBytes)
	records := make([]dns.SRV, len(targets))
	r.Answer = make([]dns.RR, len(targets))
	for i, target := range targets {
		records[i] = r.srv(r.question[0].Name, target.Port, appendName(&names, target.Host, domain))
		r.Answer[i] = &records[i]
	}
	if !whole {
		return glue{}
	}
	return glue{records, targets, used, end, len(targets) == limit}
}

// addGlue adds the addresses of as many targets as fit. A target gets all of its addresses or none.
func (r *reply) addGlue(g glue) {
	answers, targets, used, end := g.answers, g.targets, g.used, g.end
	if len(answers) == 0 {
		return
	}
	var counts [len(model.Families)]int
	compressed := used < maxPointer
	// A host's records are adjacent, so comparing with the previous host finds every repeat.
	var previous *cache.Node
	for i := range targets {
		host := targets[i].Host
		repeated := host == previous
		previous = host
		if used >= end || repeated {
			targets[i].Host = nil
			continue
		}
		for _, family := range model.Families {
			size := addressBytes[family]
			if !compressed {
				size += len(answers[i].Target)
			}
			used += size * r.name.Service.AddressCount(host, family)
		}
		if used > end {
			targets[i].Host = nil
			continue
		}
		for _, family := range model.Families {
			counts[family] += r.name.Service.AddressCount(host, family)
		}
	}
	extra := make([]dns.RR, 0, counts[model.IPv4]+counts[model.IPv6]+1)
	for _, family := range model.Families {
		records := newAddressRecords(family, counts[family])
		for i, target := range targets {
			if target.Host == nil {
				continue
			}
			for _, address := range r.name.Service.Addresses(target.Host, family) {
				extra = append(extra, records.next(answers[i].Target, r.TTL, address.Addr))
			}
		}
	}
	if used < end && !g.capped {
		start, _ := r.space()
		r.keepSRVs(extra, used-start)
	}
	r.setGlue(extra)
}

// setGlue puts the records in the additional section, before any OPT record.
func (r *reply) setGlue(records []dns.RR) { r.Extra = append(records, r.Extra...) }
