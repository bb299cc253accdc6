package derived

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
)

// An import's own address comes before any weighted cluster's. When a quota or the Service range has no room for an import's Service,
// a weighted Service makes way: one that DNS no longer gives if there is any, and else one that is first retired for this.

const (
	// evictionNotice is how much longer than the TTL a Service must have been retired, so that no client has its address cached.
	evictionNotice = 5 * time.Second
	// recountTime allows for a quota's usage to follow a deletion, before another Service is chosen.
	recountTime        = 5 * time.Second
	retryEvictionEvery = time.Second
)

// evictions has the imports that wait for room.
type evictions struct {
	mu      sync.Mutex
	waiting map[model.Key]eviction
}

// eviction is the search for room for one import's Service.
type eviction struct {
	// namespace is that of the full quota, or "" if the Service range is full.
	namespace string
	// victim is the weighted Service that is to make way, if one has been chosen.
	victim model.Key
	// deleted is when the last victim was deleted.
	deleted time.Time
}

func (e *evictions) get(imp model.Key) eviction {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.waiting[imp]
}

func (e *evictions) put(imp model.Key, pending eviction) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.waiting[imp] = pending
}

// end forgets an import's eviction. It returns the Service that was to make way, or the zero Key.
func (e *evictions) end(imp model.Key) model.Key {
	e.mu.Lock()
	defer e.mu.Unlock()
	defer delete(e.waiting, imp)
	return e.waiting[imp].victim
}

// mustYield reports whether a weighted Service, which may be nil if it has yet to be made, is in the way of an import's own.
func (e *evictions) mustYield(namespace string, service *corev1.Service) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, pending := range e.waiting {
		if service == nil && cmp.Or(pending.namespace, namespace) == namespace {
			return true
		}
		if service != nil && pending.victim == kube.KeyOf(service) {
			return true
		}
	}
	return false
}

// makeRoom takes the result of an attempt to create an import's own Service. If there was no room, it retires a weighted Service,
// and deletes that in a later call. It returns the refusal, unless that deletion fails.
func (d *deriver) makeRoom(ctx context.Context, wanting *assignee.Assignee, refusal error) error {
	imp := wanting.Key
	// A victim must have addresses of all these families, since the API server does not say which range is full.
	var families []model.Family
	pending := d.evictions.get(imp)
	switch {
	case kube.OverQuota(refusal) && strings.Contains(refusal.Error(), "services=1"):
		pending.namespace = imp.Namespace
	case reconcile.ReasonOf(refusal) == outcome.ReasonPoolFull:
		pending.namespace, families = "", wanting.Families
	default:
		d.endEviction(imp)
		return refusal
	}
	victim := d.services.Get(pending.victim)
	if victim == nil && time.Since(pending.deleted) >= recountTime {
		if victim = d.chooseVictim(pending.namespace, families); victim == nil {
			d.endEviction(imp)
			return refusal
		}
		pending.victim = kube.KeyOf(victim)
	}
	var err error
	if victim != nil && time.Since(retiredAt(victim, time.Now())) >= d.TTL+evictionNotice {
		err, pending.deleted = d.deleteService(ctx, victim), time.Now()
	}
	d.evictions.put(imp, pending)
	if victim != nil {
		d.Schedule.Add(marks.ImportOf(victim))
	}
	d.Schedule.AddAfter(imp, retryEvictionEvery)
	return cmp.Or(err, refusal)
}

// endEviction gives a Service back to its cluster if it did not have to go after all.
func (d *deriver) endEviction(imp model.Key) {
	if victim := d.services.Get(d.evictions.end(imp)); victim != nil {
		d.Schedule.Add(marks.ImportOf(victim))
	}
}

// chooseVictim returns the weighted Service that has been retired for longest, or else the one with the lowest weight, or nil.
// That cluster's traffic then follows the number of pods, so the lowest does the least harm. The namespace "" stands for all.
func (d *deriver) chooseVictim(namespace string, families []model.Family) *corev1.Service {
	candidates := slices.DeleteFunc(d.services.List(), func(service *corev1.Service) bool {
		lacks := func(family model.Family) bool { return len(family.Among(kube.ClusterIPs(service))) == 0 }
		return marks.WeightedOf(service) == "" || service.DeletionTimestamp != nil ||
			cmp.Or(namespace, service.Namespace) != service.Namespace || slices.ContainsFunc(families, lacks)
	})
	if len(candidates) == 0 {
		return nil
	}
	now := time.Now()
	weightOf := func(service *corev1.Service) int {
		if imp := d.Imports.Cached(marks.ImportOf(service)); imp != nil {
			return imp.Import.Weights.Of(marks.WeightedOf(service))
		}
		return 0
	}
	return slices.MinFunc(candidates, func(a, b *corev1.Service) int {
		return cmp.Or(retiredAt(a, now).Compare(retiredAt(b, now)), cmp.Compare(weightOf(a), weightOf(b)))
	})
}

// retiredAt returns when a weighted Service was marked as retired, or the present if it has not been. Its address leaves the import just
// after that.
func retiredAt(service *corev1.Service, now time.Time) time.Time {
	since, err := time.Parse(time.RFC3339, service.Annotations[marks.Retired])
	if err != nil {
		return now
	}
	return since
}
