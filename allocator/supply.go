package allocator

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/pool"

	networkingv1 "k8s.io/api/networking/v1"
)

// fullFor is how long a pool that was searched in vain counts as full, so that a crowd of waiting imports does not each search it.
const fullFor = time.Second

// supply finds free addresses in the pool.
type supply struct {
	pool          pool.Pool
	serviceRanges *mirror[[]netip.Prefix, netip.Prefix]

	mu        sync.Mutex
	fullUntil [len(model.Families)]time.Time
}

func newSupply(ranges pool.Pool) *supply {
	return &supply{pool: ranges, serviceRanges: newMirror(func(cidrs *[]netip.Prefix) []netip.Prefix { return *cidrs }, func(_, _ *[]netip.Prefix) {})}
}

// watch follows the cluster's Service ranges. Without access to them, assignment goes on unchecked.
func (s *supply) watch(ctx context.Context, cluster *kube.Client, trouble func(error)) {
	kube.Feed[*networkingv1.ServiceCIDR, []netip.Prefix]{
		Collection: cluster.ServiceCIDRs(), Sink: s.serviceRanges,
		Convert: func(object *networkingv1.ServiceCIDR) *[]netip.Prefix { return new(kube.Ranges(object)) },
		Report: func(err error) {
			if kube.Denied(err) || kube.NotServed(err) {
				trouble(err)
				err = nil
			}
			s.serviceRanges.report(err)
		},
	}.Run(ctx)
}

// find returns the service's first choice among the addresses of a family that are not taken, or the problem that there is none.
func (s *supply) find(service model.Key, family model.Family, taken func(netip.Addr) bool) (netip.Addr, error) {
	ranges := s.pool.Of(family)
	if len(ranges) == 0 {
		return netip.Addr{}, lastingf(reasonNoFamily, "the import wants an %s address, and `allocate %s` has no such range: add one", family, s.pool)
	}
	ranges, overlap := s.outsideServiceRanges(ranges)
	if len(ranges) == 0 {
		return netip.Addr{}, overlap
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !time.Now().Before(s.fullUntil[family]) {
		for addr := range ranges.Candidates(service) {
			if !taken(addr) {
				return addr, nil
			}
		}
		s.fullUntil[family] = time.Now().Add(fullFor)
	}
	return netip.Addr{}, errors.Join(overlap, problemf(reasonPoolFull, "every address of %s is in use or in quarantine: add a range to `allocate`", ranges))
}

// outsideServiceRanges leaves out the ranges in which the API server, too, gives out addresses.
func (s *supply) outsideServiceRanges(ranges pool.Pool) (usable pool.Pool, overlap error) {
	serviceRanges := s.serviceRanges.indexed()
	for _, prefix := range ranges {
		if i := slices.IndexFunc(serviceRanges, prefix.Overlaps); i >= 0 {
			overlap = problemf(reasonOverlap, "the pool's range %s overlaps the cluster's Service range %s: choose another, or use `allocate service`", prefix, serviceRanges[i])
		} else {
			usable = append(usable, prefix)
		}
	}
	return usable, overlap
}
