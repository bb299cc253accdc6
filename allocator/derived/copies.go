package derived

import (
	"context"
	"slices"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/traffic"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// copySet is the copies behind one of an import's Services.
type copySet struct {
	service model.Service
	// name is the derived Service's name.
	name string
	// weighted is the cluster that the Service is for, or "" for the import's own.
	weighted  string
	clusterID string
	ports     portIndex
	existing  []*sliceCopy
	// awaitsWeightedAddr is true for the import's main Service in the seconds before DNS can give a weighted cluster's new address.
	awaitsWeightedAddr bool
}

func (d *deriver) copySetFor(imp *assignee.Assignee, weighted string, ports []port) copySet {
	return copySet{
		service: imp.Service, name: d.serviceName(imp.Key, weighted), weighted: weighted, clusterID: d.ClusterID,
		ports: indexPorts(ports), existing: d.copiesBehind(imp.Key, weighted),
	}
}

// syncCopies makes the copies behind one of an import's Services show which slices get its traffic.
func (d *deriver) syncCopies(ctx context.Context, imp *assignee.Assignee, weighted string, ports []port) error {
	set := d.copySetFor(imp, weighted, ports)
	set.awaitsWeightedAddr = weighted == "" && d.awaitsWeightedAddress(imp)
	wanted, wait := set.plan(time.Now())
	err := d.writer.Apply(ctx, wanted, set.existing)
	if kube.NeedsWake(wait, err) {
		d.Schedule.AddAfter(imp.Key, wait)
	}
	return err
}

// decide returns the traffic decision behind this Service, and the one behind the import's own.
func (s copySet) decide() (decision, whole traffic.Decision) {
	whole = traffic.Decide(s.service, s.clusterID)
	if s.weighted == "" {
		return whole, whole
	}
	return whole.For(s.weighted), whole
}

// laggingMembers returns the members to which kube-proxy would send traffic that the decision denies them,
// and those whose slices should get traffic at the import's own address and do not.
func (s copySet) laggingMembers() sets.Set[string] {
	decision, _ := s.decide()
	find := s.finder()
	anyReady := slices.ContainsFunc(s.existing, (*sliceCopy).isReady)
	// kube-proxy falls back to terminating endpoints while it has no ready one.
	isUsed := func(c *sliceCopy) bool {
		return c != nil && (c.shown.Stage == kube.Routed || (c.shown.Stage == kube.Terminating && !anyReady))
	}
	lagging, orphans := sets.New[string](), sets.New(s.existing...)
	for _, slice := range s.service.Slices {
		c, ports := find(slice), decision.Ports(slice)
		orphans.Delete(c)
		var lags bool
		switch {
		case !s.ports.hasAny(ports):
			lags = isUsed(c)
		case c == nil || c.shown.Stage != kube.Routed:
			lags = s.weighted == ""
		default:
			known := c.madeFrom.Load()
			lags = known == nil || !slices.Equal(known.ports, ports)
		}
		if lags {
			lagging.Insert(slice.Cluster)
		}
	}
	// A copy does not name its cluster, so one that has outlived its slice may be any drained member's.
	if slices.ContainsFunc(orphans.UnsortedList(), isUsed) {
		lagging = lagging.Union(sets.KeySet(s.service.Import.Members))
	}
	return lagging
}

// plan returns the copies that there should be now, and the time after which that will change by itself, or 0.
func (s copySet) plan(now time.Time) (wanted []wantedCopy, wait time.Duration) {
	decision, whole := s.decide()
	find := s.finder()
	var copied []*model.Slice
	var existing []*sliceCopy
	var transitions []kube.Transition
	for _, slice := range s.service.Slices {
		c := find(slice)
		// The import's own address spreads traffic by the number of pods, so it would give too much to a new cluster with a small weight.
		if c == nil && s.awaitsWeightedAddr && len(s.service.Import.Weighted[slice.Cluster]) == 0 && whole.IsOutweighed(slice) {
			continue
		}
		transition := kube.Transition{Family: slice.Family, Ready: slices.ContainsFunc(slice.Endpoints, isReady), Exists: c != nil}
		if c != nil {
			transition.Shown, transition.ShownReady = c.shown, c.ready
		}
		ports := decision.Ports(slice)
		// A slice that is left out keeps a copy, so that its return needs no room in a quota.
		if decision.LeftOut(slice) {
			transition.Goal, ports = s.firstStageOut(slice, whole), slice.Ports
		}
		if s.ports.hasAny(ports) {
			transition.Ports = ports
			copied, existing, transitions = append(copied, slice), append(existing, c), append(transitions, transition)
		}
	}
	shown, wait := kube.Advance(transitions, now)
	for i, slice := range copied {
		wanted = append(wanted, s.want(s.recipeFor(slice, decision.Ports(slice), shown[i]), existing[i]))
	}
	return wanted, wait
}

func isReady(endpoint model.Endpoint) bool { return endpoint.Ready && !endpoint.Secondary }

// finder returns a function that finds a slice's copy, or nil.
// A copy's name takes a hash to work out, so the function first looks for a copy that remembers the slice that it was made from.
func (s copySet) finder() func(*model.Slice) *sliceCopy {
	bySource := make(map[*model.Slice]*sliceCopy, len(s.existing))
	byKey := make(map[model.Key]*sliceCopy, len(s.existing))
	for _, c := range s.existing {
		byKey[c.Key] = c
		if known := c.madeFrom.Load(); known != nil {
			bySource[known.slice] = c
		}
	}
	return func(slice *model.Slice) *sliceCopy {
		if c := bySource[slice]; c != nil {
			return c
		}
		return byKey[marks.CopyKey(slice, s.weighted)]
	}
}

// firstStageOut returns the first stage of a slice that loses its traffic. The stage is Terminating only if the slice's cluster answers,
// no Service of the import sends it new connections, and it is known to be another cluster. Any other slice goes straight to NotServing.
// Cilium keeps one state for an address across Services, so a terminating copy of a local pod would also affect that pod's own Service.
func (s copySet) firstStageOut(slice *model.Slice, whole traffic.Decision) kube.Stage {
	mayBeOwn := s.clusterID == "" || slice.In(s.clusterID)
	if whole.MayLinger(slice) && whole.LeftOut(slice) && !mayBeOwn {
		return kube.Terminating
	}
	return kube.NotServing
}

// want tells the slice writer how to build a recipe's copy, or to leave the existing copy, which may be nil, as it is.
func (s copySet) want(from *recipe, existing *sliceCopy) wantedCopy {
	if existing != nil {
		if known := existing.madeFrom.Load(); known != nil && known.equal(from) {
			return wantedCopy{Key: existing.Key}
		}
	}
	remember := func(c *sliceCopy) { c.madeFrom.Store(from) }
	build := func(existing *sliceCopy) (*discoveryv1.EndpointSlice, error) {
		object := copyOf(from, s.service.Import, s.ports.targets(from.ports), s.clusterID)
		if existing != nil && existing.digest == readCopy(object).digest {
			remember(existing)
			return nil, reconcile.ErrUpToDate
		}
		return object, nil
	}
	urgent := func(existing *sliceCopy) bool {
		return existing.shown.Stage != from.shown.Stage || existing.endpoints > len(from.slice.Endpoints)
	}
	return wantedCopy{Key: marks.CopyKey(from.slice, from.weighted), Build: build, Urgent: urgent, Written: remember}
}
