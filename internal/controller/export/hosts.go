package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
)

const (
	resolveEvery   = 30 * time.Second
	resolveTimeout = 5 * time.Second
	// retryEvery is for a name that has never been resolved. A new load balancer's name may take minutes to appear.
	retryEvery = 5 * time.Second
	// unusedFor is how long a name is resolved after anyone last asked for it. The leader asks at each renewal of its Lease.
	unusedFor = 2 * time.Minute
	// mostLookups is how many names are resolved at the same time.
	mostLookups = 8
)

// Lookup is net.Resolver's LookupNetIP.
type Lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)

// hosts resolves the names of load balancers that have no address of their own. It keeps the last good result through a failure.
type hosts struct {
	lookup  Lookup
	changed func(service model.Key)
	log     logs.Logger
	added   run.Signal

	mu     sync.Mutex
	byName map[string]*host
}

type host struct {
	services sets.Set[model.Key]
	asked    time.Time
	tried    time.Time
	known    [len(model.Families)]bool
	addrs    [len(model.Families)][]netip.Addr
	// failure says why the latest lookup failed, or is "".
	failure   string
	complaint func(error)
}

// resolution is what is known of a name.
type resolution struct {
	addrs []netip.Addr
	// failure says why there are no addresses. It is "" until the name has been looked up.
	failure string
}

func newHosts(lookup Lookup, changed func(model.Key), log logs.Logger) *hosts {
	return &hosts{lookup: lookup, changed: changed, log: log, added: run.NewSignal(), byName: map[string]*host{}}
}

// get returns what is known of a name without waiting, and has it resolved from now on. earlier has the addresses that were published
// before this process knew any.
func (h *hosts) get(name string, service model.Key, earlier []netip.Addr) (found resolution) {
	h.mu.Lock()
	defer h.mu.Unlock()
	entry := h.byName[name]
	if entry == nil {
		entry = &host{services: sets.New[model.Key](), complaint: h.log.Trouble("Cannot resolve the load balancer " + model.Quote(name))}
		h.byName[name] = entry
		h.added.Raise()
	}
	entry.services.Insert(service)
	entry.asked = time.Now()
	for _, family := range model.Families {
		if entry.known[family] {
			found.addrs = append(found.addrs, entry.addrs[family]...)
		} else {
			found.addrs = append(found.addrs, family.Among(earlier)...)
		}
	}
	found.failure = entry.failure
	return found
}

func (h *hosts) run(ctx context.Context) {
	for ctx.Err() == nil {
		due := h.due()
		workqueue.ParallelizeUntil(ctx, mostLookups, len(due), func(i int) { h.resolve(ctx, due[i]) })
		select {
		case <-ctx.Done():
		case <-h.added:
		case <-time.After(retryEvery):
		}
	}
}

func (h *hosts) due() (names []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.byName, func(_ string, entry *host) bool { return time.Since(entry.asked) > unusedFor })
	for name, entry := range h.byName {
		interval := resolveEvery
		if entry.known == [len(model.Families)]bool{} {
			interval = retryEvery
		}
		if time.Since(entry.tried) >= interval {
			names = append(names, name)
		}
	}
	return names
}

// answer is the result of a lookup in one family.
type answer struct {
	// addrs has the usable addresses, in order.
	addrs []netip.Addr
	// sure is true if the DNS server has answered, if only to say that there are no addresses.
	sure bool
	err  error
}

func (h *hosts) ask(ctx context.Context, name string, family model.Family) (a answer) {
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	network := [...]string{model.IPv4: "ip4", model.IPv6: "ip6"}[family]
	// The final dot keeps the resolver from trying its search domains.
	found, err := h.lookup(ctx, network, strings.TrimSuffix(name, ".")+".")
	dnsErr, _ := errors.AsType[*net.DNSError](err)
	a = answer{sure: err == nil || (dnsErr != nil && dnsErr.IsNotFound), err: err}
	for _, addr := range found {
		addr = addr.Unmap()
		if bad := model.CheckAddr(addr); bad != nil {
			a.err = fmt.Errorf("it has %s, which is %w", addr, bad)
		} else if model.FamilyOf(addr) == family {
			a.addrs = append(a.addrs, addr)
		}
	}
	slices.SortFunc(a.addrs, netip.Addr.Compare)
	a.addrs = slices.Compact(a.addrs)
	a.addrs = a.addrs[:min(len(a.addrs), model.MaxFrontendAddrs/len(model.Families))]
	return a
}

// resolve looks a name up in both families. If neither has an address, the name counts as failing and keeps its last addresses.
func (h *hosts) resolve(ctx context.Context, name string) {
	began := time.Now()
	answers := [...]answer{model.IPv4: h.ask(ctx, name, model.IPv4), model.IPv6: h.ask(ctx, name, model.IPv6)}
	if ctx.Err() != nil {
		return
	}
	var failure error
	if len(answers[model.IPv4].addrs)+len(answers[model.IPv6].addrs) == 0 {
		failure = cmp.Or(answers[model.IPv4].err, answers[model.IPv6].err, errors.New("it has no address"))
	}
	h.mu.Lock()
	entry := h.byName[name]
	before := *entry
	entry.tried = began
	entry.failure = describe(failure)
	for family, a := range answers {
		if failure == nil && a.sure {
			entry.known[family] = true
			entry.addrs[family] = a.addrs
		}
	}
	same := before.failure == entry.failure && before.known == entry.known && slices.EqualFunc(before.addrs[:], entry.addrs[:], slices.Equal)
	services := entry.services.UnsortedList()
	h.mu.Unlock()
	before.complaint(failure)
	for _, service := range services {
		if !same {
			h.changed(service)
		}
	}
}

// describe words an error without the parts that differ from one try to the next, since each new text costs a write.
func describe(err error) string {
	dnsErr, fromDNS := errors.AsType[*net.DNSError](err)
	switch {
	case err == nil:
		return ""
	case !fromDNS:
		return err.Error()
	case dnsErr.IsNotFound:
		return "there is no such name"
	}
	return "the DNS server fails"
}
