package members

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
)

const (
	fetchers     = 8
	fetchTimeout = 10 * time.Second
	retryFetch   = time.Second
	// A review begins no further service of a member's after fetchBatch objects, and stops at mostFetches. So none holds the others up.
	fetchBatch  = 500
	mostFetches = 5000
	// restPerReview keeps a member that changes all the time, and is past its limit, from keeping a core busy with reviews.
	restPerReview = 9
)

// Review is called when the cluster may have a use for other objects than before.
func (c *HubCache) Review() {
	c.intake.mu.Lock()
	defer c.intake.mu.Unlock()
	c.intake.current.reviewAll()
}

// Excess counts each member's objects that are left out, as it is past the limit.
func (c *HubCache) Excess() map[string]int {
	c.intake.mu.Lock()
	defer c.intake.mu.Unlock()
	excess := map[string]int{}
	for member, share := range c.intake.current.shares {
		if share.excess > 0 {
			excess[member] = share.excess
		}
	}
	return excess
}

// IsExcess reports whether the hub has an object, of which only the name matters, that is left out for its member's limit.
func (c *HubCache) IsExcess(object *hub.Object) bool {
	c.intake.mu.Lock()
	defer c.intake.mu.Unlock()
	return cmp.Or(c.intake.current.shares[object.Member], &share{}).stubs[stubIDOf(object)].isExcess
}

func (h holdings) reviewAll() {
	for _, share := range h.shares {
		h.review(share)
	}
}

func (in *intake) review(share *share) {
	share.unreviewed = true
	in.reviewDue.Raise()
}

// runReviews drops the objects that the cluster has no more use for, and fetches those that it lacks, until ctx ends.
func (in *intake) runReviews(ctx context.Context) {
	var reported map[string]int
	for in.reviewDue.Await(ctx) {
		began := time.Now()
		missing := in.reviewShares()
		rest := restPerReview * time.Since(began)
		reported = in.reportExcess(reported)
		if len(missing) > 0 && in.fetchAll(ctx, missing) != nil { // the watch says what is wrong with the hub
			in.cache.Review()
			rest += retryFetch
		}
		run.Sleep(ctx, rest)
	}
}

func (in *intake) reportExcess(reported map[string]int) map[string]int {
	excess := in.cache.Excess()
	for member, count := range excess {
		if reported[member] == 0 {
			in.cache.log.Warningf("Leaving out %d of the exports and slices of %s, which is past the limit of %d MiB for one member: "+
				"have it export less, or raise --member-limit", count, member, in.limit>>20)
		}
	}
	for member := range reported {
		if excess[member] == 0 {
			in.cache.log.Infof("The member %s is within its limit again", member)
		}
	}
	return excess
}

// reviewShares returns the objects to fetch, by service.
func (in *intake) reviewShares() map[digest][]hub.Object {
	in.mu.Lock()
	defer in.mu.Unlock()
	selected := map[digest]string{}
	for _, namespace := range in.namespaces.Selected() {
		selected[digestOf(namespace)] = namespace
	}
	missing := map[digest][]hub.Object{}
	for member, share := range in.current.shares {
		if !share.unreviewed || member == in.cache.self {
			continue
		}
		audiences := in.dropUnwanted(member)
		share.unreviewed = false
		in.findMissing(member, selected, audiences, missing)
		if share.lost > 0 && len(share.stubs) < mostStubs/2 && !share.relisting {
			share.relisting = true
			in.cache.Client.Relist()
		}
	}
	return missing
}

// dropUnwanted returns the audiences of the member's exports that have one, by service.
func (in *intake) dropUnwanted(member string) map[digest]model.Audience {
	audiences := map[digest]model.Audience{}
	for _, object := range in.cache.OfMember(member) {
		if !in.current.wants(object) {
			in.current.release(object).addStub(object, false)
			in.cache.Objects.Put(in.cache.Key(object.Name()), nil)
		} else if len(audienceOf(object)) > 0 {
			audiences[digestOf(object.Service)] = audienceOf(object)
		}
	}
	return audiences
}

func (in *intake) findMissing(
	member string,
	selected map[digest]string,
	audiences map[digest]model.Audience,
	missing map[digest][]hub.Object,
) {
	share := in.current.shares[member]
	share.excess = share.lost
	room, fetches := in.limit-share.size, 0
	for id, stub := range share.stubs {
		namespace, isSelected := selected[stub.namespace]
		var to model.Audience
		if id.restricted {
			to = audiences[stub.service]
		}
		switch {
		case !isSelected || !in.hasUseFor(id.kind(), member, namespace, to):
		case int(stub.size) > room:
			share.excess++
		case fetches >= mostFetches || (fetches >= fetchBatch && missing[stub.service] == nil):
			room -= int(stub.size)
			in.review(share)
		default:
			room -= int(stub.size)
			fetches++
			missing[stub.service] = append(missing[stub.service], id.object(member, stub))
		}
	}
}

// fetchAll fetches a service's slices before its exports, so that a new import has its endpoints from the start.
func (in *intake) fetchAll(ctx context.Context, missing map[digest][]hub.Object) error {
	if err := in.cache.Objects.Err(); err != nil {
		return err
	}
	services := slices.Collect(maps.Values(missing))
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	workqueue.ParallelizeUntil(ctx, fetchers, len(services), func(i int) {
		for _, kind := range []hub.Kind{hub.KindSlice, hub.KindExport} {
			for _, object := range services[i] {
				if object.Kind != kind {
					continue
				}
				if err := in.fetch(ctx, &object); err != nil {
					fail(err)
					return
				}
			}
		}
	})
	return context.Cause(ctx)
}

// fetch takes only the version that the watch has come to. The watch will bring any later one itself.
func (in *intake) fetch(ctx context.Context, object *hub.Object) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	found, err := kube.List[*corev1.ConfigMap](ctx, hub.Exports(in.cache.Client).Named(object.Name()))
	if len(found) == 0 {
		return err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	stub, isMissing := cmp.Or(in.current.shares[object.Member], &share{}).stubs[stubIDOf(object)]
	if isMissing && strconv.FormatUint(stub.version, 10) == found[0].ResourceVersion {
		in.current.Update(found[0])
	}
	return nil
}
