package importcache

import (
	"cmp"
	"maps"
	"sync"

	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
)

// These give the size that an export or a slice counts as within its member's limit. docs/controller.md states them too.
const (
	exportBaseSize, exportTextFactor = 4 << 10, 8
	sliceBaseSize                    = 1 << 10
	addressOrPortSize                = 400
)

// ExportSize returns the size that an export counts as.
func ExportSize(service *exported.Service) int {
	text := 0
	for _, pairs := range []map[string]string{service.Labels, service.Annotations} {
		for key, value := range pairs {
			text += len(key) + len(value)
		}
	}
	return exportBaseSize + exportTextFactor*text + addressOrPortSize*len(service.Ports)
}

// HubSliceSize returns the size that a slice on the hub will count as once it is imported.
func HubSliceSize(slice *exported.Slice) int {
	return sliceBaseSize + addressOrPortSize*(imported.CountAddresses(slice.Endpoints)+len(slice.Ports))
}

// SliceSize returns the size that an imported slice counts as, or 0 for nil.
func SliceSize(slice *imported.Slice) int {
	if slice == nil {
		return 0
	}
	return sliceBaseSize + addressOrPortSize*(slice.Addresses+len(slice.Ports))
}

// Usage adds up what the cluster has imported from each member.
// It counts the cluster's own imports and slices, so it includes what a member has deleted from the hub without confirming that.
type Usage struct {
	Limit int

	mu     sync.Mutex
	totals map[string]int
	// parts is keyed by service, and then by member.
	parts map[model.Key]map[string]part
}

// part is the size of what one member adds to one service.
type part struct {
	imported int
	// reserved is the size that the part will have when the sync that is under way has written it.
	reserved int
	// peak is the largest size that this process has seen the part have.
	peak int
}

func (p part) size() int { return max(p.imported, p.reserved) }

func newUsage(limit int) *Usage {
	return &Usage{Limit: limit, totals: map[string]int{}, parts: map[model.Key]map[string]part{}}
}

// change edits a part and corrects its member's total. The caller holds the mutex.
func (u *Usage) change(service model.Key, member string, edit func(*part)) {
	if u.parts[service] == nil {
		u.parts[service] = map[string]part{}
	}
	p := u.parts[service][member]
	u.totals[member] -= p.size()
	edit(&p)
	u.totals[member] += p.size()
	p.peak = max(p.peak, p.imported)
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

func (u *Usage) sliceChanged(old, next *imported.Slice) {
	u.mu.Lock()
	defer u.mu.Unlock()
	slice, growth := cmp.Or(next, old), SliceSize(next)-SliceSize(old)
	u.change(slice.Service, slice.Member, func(p *part) { p.imported += growth })
}

func (u *Usage) importChanged(old, next *kube.ServiceImport) {
	if old != nil && next != nil && old.Annotations[marks.Exports] == next.Annotations[marks.Exports] {
		return
	}
	growth := map[string]int{}
	for _, source := range imported.MemoryOf(next).Exports {
		growth[source.Cluster] += ExportSize(&source.Service)
	}
	for _, source := range imported.MemoryOf(old).Exports {
		growth[source.Cluster] -= ExportSize(&source.Service)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for member, by := range growth {
		u.change(kube.KeyOf(cmp.Or(next, old)), member, func(p *part) { p.imported += by })
	}
}

// Reserve sets the size of a member's part in a service until EndSync. It refuses growth that would take the member past the threshold.
func (u *Usage) Reserve(service model.Key, member string, size, threshold int) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	growth := size - u.parts[service][member].size()
	// Other services may have taken the room that this one left during a rollout. It can have that back, and memory is still bounded.
	if size <= u.parts[service][member].peak {
		threshold = max(threshold, 2*u.Limit)
	}
	if growth > 0 && u.totals[member]+growth > threshold {
		return false
	}
	if growth > 0 {
		u.change(service, member, func(p *part) { p.reserved = size })
	}
	return true
}

// EndSync drops a service's reservations. By then the caches show what the sync has written.
func (u *Usage) EndSync(service model.Key) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for member, p := range u.parts[service] {
		if p.reserved > 0 {
			u.change(service, member, func(p *part) { p.reserved = 0 })
		}
	}
}

// Totals returns the size that each member uses.
func (u *Usage) Totals() map[string]int {
	u.mu.Lock()
	defer u.mu.Unlock()
	return maps.Clone(u.totals)
}

// Has reports whether the cluster has imported a member's export of a service.
func (u *Usage) Has(member string, service model.Key) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.parts[service][member].imported > 0
}
