package imports

import (
	"context"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/controller/hubcache"
	"github.com/clusterset/clusterset/internal/controller/importcache"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
)

// retryExcessEvery is how often the services that were left out are checked for room.
const retryExcessEvery = time.Second

// Limits holds each member to --member-limit. It leaves out only what is new: a service that is not imported yet, or further endpoints.
type Limits struct {
	hub   *hubcache.Cache
	usage *importcache.Usage

	mu sync.Mutex
	// excess has what the latest sync of each service has left out, by member.
	excess map[model.Key]map[string]shortfall
}

// shortfall is what a sync has left out of one member's part in a service.
type shortfall struct {
	objects int
	// need is the least room with which another sync could take more.
	need int
	// threshold is the total size that the member may reach for the sake of this service.
	threshold int
}

// Excess counts the exports and slices of each member that are left out, wholly or in part.
func (l *Limits) Excess() map[string]int {
	counts := l.hub.Discarded()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, excess := range l.excess {
		for member, short := range excess {
			counts[member] += short.objects
		}
	}
	return counts
}

// run logs which members are past their limit, and queues what was left out once it may fit, until ctx ends.
func (l *Limits) run(ctx context.Context, queue *reconcile.Queue, log logs.Logger) {
	var reported map[string]int
	for run.Sleep(ctx, retryExcessEvery) {
		queue.Add(l.worthRetrying()...)
		excess := l.Excess()
		for member, count := range excess {
			if reported[member] == 0 {
				log.Warningf("Leaving out %d of the exports and slices of %s, which is past the limit of %d MiB for one member: "+
					"have it export less, or raise --member-limit", count, member, l.usage.Limit>>20)
			}
		}
		for member := range reported {
			if excess[member] == 0 {
				log.Infof("The member %s is within its limit again", member)
			}
		}
		reported = excess
	}
}

// worthRetrying returns as many of the services that were left out as could together fill the room that there is now.
func (l *Limits) worthRetrying() (services []model.Key) {
	totals := l.usage.Totals()
	l.mu.Lock()
	defer l.mu.Unlock()
	for service, excess := range l.excess {
		for member, short := range excess {
			if totals[member]+short.need <= short.threshold {
				totals[member] += short.need
				services = append(services, service)
			}
		}
	}
	return services
}

// admit decodes the other members' offered slices and makes them fresh, as far as each member's limit allows.
// The room that they need stays reserved until Usage.EndSync.
func (l *Limits) admit(found *gathered) {
	current := map[string][]*imported.Slice{}
	for _, slice := range found.current {
		current[slice.Member] = append(current[slice.Member], slice)
	}
	excess := map[string]shortfall{}
	for member := range found.sources {
		if member == l.hub.ClusterID {
			continue
		}
		a := admission{Limits: l, found: found, member: member}
		if remembered := found.memory.ExportFrom(member); remembered == nil && len(current[member]) == 0 {
			a.admitNew()
		} else {
			a.admitChanges(remembered, current[member])
		}
		if a.objects > 0 {
			excess[member] = a.shortfall
		}
	}
	l.mu.Lock()
	delete(l.excess, found.key)
	if len(excess) > 0 {
		l.excess[found.key] = excess
	}
	l.mu.Unlock()
	l.hub.Release(found.key, func(record *hubcache.Record) bool {
		_, isSource := found.sources[record.Member()]
		return isSource && excess[record.Member()].objects == 0
	})
}
