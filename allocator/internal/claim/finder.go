package claim

import (
	"errors"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/pool"
)

// fullFor is how long a range that was searched in vain counts as full, so that a crowd of imports does not each search it.
const fullFor = time.Second

// Finder finds free addresses in a pool.
type Finder struct {
	pool          pool.Pool
	serviceRanges *kube.Cache[[]netip.Prefix]

	mu        sync.Mutex
	fullUntil map[netip.Prefix]time.Time
}

// NewFinder returns a finder that knows of no Service range.
func NewFinder(ranges pool.Pool) *Finder {
	return &Finder{pool: ranges, serviceRanges: kube.NewCache[[]netip.Prefix](nil), fullUntil: map[netip.Prefix]time.Time{}}
}

// Find returns the service's first choice among the addresses of a family that are not taken. If there is none, the error says why.
func (f *Finder) Find(service model.Key, family model.Family, taken func(netip.Addr) bool) (netip.Addr, error) {
	ranges := f.pool.Of(family)
	if len(ranges) == 0 {
		return netip.Addr{}, reconcile.Lastingf(outcome.ReasonNoFamily,
			"the import wants an %s address, and `allocate %s` has no such range: add one", family, f.pool)
	}
	ranges, overlap := f.outsideServiceRanges(ranges)
	if len(ranges) == 0 {
		return netip.Addr{}, overlap
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, prefix := range ranges {
		if time.Now().Before(f.fullUntil[prefix]) {
			continue
		}
		for addr := range pool.Candidates(prefix, service) {
			if !taken(addr) {
				return addr, nil
			}
		}
		f.fullUntil[prefix] = time.Now().Add(fullFor)
	}
	full := reconcile.Problemf(outcome.ReasonPoolFull, "every address of %s is in use or in quarantine: add a range to `allocate`", ranges)
	return netip.Addr{}, errors.Join(overlap, full)
}

// CheckOverlap returns a problem if the pool's range around the address overlaps a Service range.
func (f *Finder) CheckOverlap(addr netip.Addr) error {
	_, overlap := f.outsideServiceRanges(f.pool.Around(addr))
	return overlap
}

// outsideServiceRanges leaves out the ranges in which the API server, too, gives out addresses.
func (f *Finder) outsideServiceRanges(ranges pool.Pool) (usable pool.Pool, overlap error) {
	var serviceRanges []netip.Prefix
	for _, cidrs := range f.serviceRanges.List() {
		serviceRanges = append(serviceRanges, *cidrs...)
	}
	slices.SortFunc(serviceRanges, netip.Prefix.Compare)
	for _, prefix := range ranges {
		i := slices.IndexFunc(serviceRanges, prefix.Overlaps)
		if i < 0 {
			usable = append(usable, prefix)
			continue
		}
		overlap = reconcile.Problemf(outcome.ReasonOverlap,
			"the pool's range %s overlaps the cluster's Service range %s: choose another, or use `allocate service`", prefix, serviceRanges[i])
	}
	return usable, overlap
}
