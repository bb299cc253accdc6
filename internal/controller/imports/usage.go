package imports

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
)

// These are what an export and a slice count as within their member's limit. docs/controller.md has them too.
const (
	exportBaseSize, exportTextFactor = 4 << 10, 8
	sliceBaseSize                    = 1 << 10
	addressOrPortSize                = 400
)

// retryExcessEvery is how often the services that were left out are checked for room.
const retryExcessEvery = time.Second

func exportSize(service *exported.Service) int {
	text := 0
	for _, pairs := range []map[string]string{service.Labels, service.Annotations} {
		for key, value := range pairs {
			text += len(key) + len(value)
		}
	}
	return exportBaseSize + exportTextFactor*text + addressOrPortSize*len(service.Ports)
}

func sliceSize(endpoints []exported.Endpoint, ports []exported.Port) int {
	return sliceBaseSize + addressOrPortSize*(imported.CountAddresses(endpoints)+len(ports))
}

func sizeOf(slice *imported.Slice) int {
	if slice == nil {
		return 0
	}
	return sliceBaseSize + addressOrPortSize*(slice.Addresses+len(slice.Ports))
}

// usage adds up what the cluster has imported from each member.
// It goes by the cluster's own imports and slices, so it is the same after a restart, and has what the hub no longer does.
type usage struct {
	limit int

	mu     sync.Mutex
	totals map[string]int
	parts  map[model.Key]map[string]part      // parts is keyed by service, and then by member.
	excess map[model.Key]map[string]shortfall // excess is keyed in the same way.
}

// part is the size of what one member adds to one service.
type part struct {
	current  int
	reserved int // reserved is what a sync that is under way will make of it.
	peak     int // peak is the most that this process has seen it be.
}

func (p part) size() int { return max(p.current, p.reserved) }

// shortfall is what the latest sync of a service has left out of one member's part.
type shortfall struct {
	objects   int
	need      int // need is the least room with which another sync could take more.
	threshold int // threshold is the total that the member may reach for the sake of this service.
}

func newUsage(limit int) *usage {
	return &usage{
		limit: limit, totals: map[string]int{},
		parts: map[model.Key]map[string]part{}, excess: map[model.Key]map[string]shortfall{},
	}
}

// change needs the mutex.
func (u *usage) change(service model.Key, member string, edit func(*part)) {
	if u.parts[service] == nil {
		u.parts[service] = map[string]part{}
	}
	p := u.parts[service][member]
	u.totals[member] -= p.size()
	edit(&p)
	u.totals[member] += p.size()
	p.peak = max(p.peak, p.current)
	u.parts[service][member] = p
	if p.size() == 0 {
		delete(u.parts[service], member)
	}
	if len(u.parts[service]) == 0 {
		delete(u.parts, service)
	}
	if u.totals[member] == 0 {
		delete(u.totals, member)
	}
}

func (u *usage) sliceChanged(old, next *imported.Slice) {
	u.mu.Lock()
	defer u.mu.Unlock()
	slice, growth := cmp.Or(next, old), sizeOf(next)-sizeOf(old)
	u.change(slice.Service, slice.Member, func(p *part) { p.current += growth })
}

func (u *usage) importChanged(old, next *kube.ServiceImport) {
	if old != nil && next != nil && old.Annotations[marks.Exports] == next.Annotations[marks.Exports] {
		return
	}
	growth := map[string]int{}
	for _, source := range imported.MemoryOf(next).Exports {
		growth[source.Cluster] += exportSize(&source.Service)
	}
	for _, source := range imported.MemoryOf(old).Exports {
		growth[source.Cluster] -= exportSize(&source.Service)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for member, by := range growth {
		u.change(kube.KeyOf(cmp.Or(next, old)), member, func(p *part) { p.current += by })
	}
}

// reserve sets a part's size until the end of the sync, unless it grows and takes the member past the threshold.
func (u *usage) reserve(service model.Key, member string, size, threshold int) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	growth := size - u.parts[service][member].size()
	// Other services may have taken the room that this one left during a rollout. It can have that back, and memory is still bounded.
	if size <= u.parts[service][member].peak {
		threshold = max(threshold, 2*u.limit)
	}
	if growth > 0 && u.totals[member]+growth > threshold {
		return false
	}
	if growth > 0 {
		u.change(service, member, func(p *part) { p.reserved = size })
	}
	return true
}

// endSync ends a service's reservations, whose writes the caches now show.
func (u *usage) endSync(service model.Key) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for member, p := range u.parts[service] {
		if p.reserved > 0 {
			u.change(service, member, func(p *part) { p.reserved = 0 })
		}
	}
}

func (u *usage) noteExcess(service model.Key, excess map[string]shortfall) {
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.excess, service)
	if len(excess) > 0 {
		u.excess[service] = excess
	}
}

// worthRetrying returns services of which something was left out, and which between them may fill the room that there is now.
func (u *usage) worthRetrying() (services []model.Key) {
	u.mu.Lock()
	defer u.mu.Unlock()
	totals := maps.Clone(u.totals)
	for service, excess := range u.excess {
		for member, short := range excess {
			if totals[member]+short.need <= short.threshold {
				totals[member] += short.need
				services = append(services, service)
			}
		}
	}
	return services
}

// Has reports whether the cluster has imported a member's export of a service.
func (i *Importer) Has(member string, service model.Key) bool {
	i.usage.mu.Lock()
	defer i.usage.mu.Unlock()
	return i.usage.parts[service][member].current > 0
}

// Excess counts each member's exports and slices that are left out, wholly or in part, as it is past its limit.
func (i *Importer) Excess() map[string]int {
	counts := i.hubCache.Discarded()
	i.usage.mu.Lock()
	defer i.usage.mu.Unlock()
	for _, excess := range i.usage.excess {
		for member, short := range excess {
			counts[member] += short.objects
		}
	}
	return counts
}

// followExcess logs which members are past their limit, and has what was left out synced again once it may fit, until ctx ends.
func (i *Importer) followExcess(ctx context.Context) {
	var reported map[string]int
	for run.Sleep(ctx, retryExcessEvery) {
		for _, service := range i.usage.worthRetrying() {
			i.wake(service, 0)
		}
		excess := i.Excess()
		for member, count := range excess {
			if reported[member] == 0 {
				i.log.Warningf("Leaving out %d of the exports and slices of %s, which is past the limit of %d MiB for one member: "+
					"have it export less, or raise --member-limit", count, member, i.usage.limit>>20)
			}
		}
		for member := range reported {
			if excess[member] == 0 {
				i.log.Infof("The member %s is within its limit again", member)
			}
		}
		reported = excess
	}
}
