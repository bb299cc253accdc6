package derived

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/allocator/internal/mode"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/model/routing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"
)

// rememberFor is how long an import that comes back asks for the addresses that it had.
const rememberFor = time.Hour

// reconciler is the mode `allocate service`, in which an import's addresses are its Service's ClusterIPs.
type reconciler struct {
	*deriver
	// freed has the last deletion of each import's Service. The garbage collector deletes a Service with its import,
	// and an import that replaces that one has no note of the addresses to ask for.
	freed *cache.Expiring
	// freeing times how long the API server has refused an import's former address although no Service has it.
	freeing *reconcile.Grace
}

// deletion has the addresses that a deleted Service had published in its import, and when its deletion was seen.
type deletion struct {
	addrs []netip.Addr
	seen  time.Time
}

// New returns the mode `allocate service`.
func New(env mode.Env, cluster *kube.Client) mode.Mode {
	r := &reconciler{freed: cache.NewExpiring(), freeing: reconcile.NewGrace(longestFreeing, env.Schedule.AddAfter)}
	r.deriver = newDeriver(env, cluster, r.serviceChanged)
	return r
}

func (r *reconciler) serviceChanged(key model.Key, old *corev1.Service) {
	now := r.serviceOf(key)
	if now == nil && len(publishedAddrs(old)) > 0 {
		r.freed.Set(key, deletion{publishedAddrs(old), time.Now()}, rememberFor)
	} else if len(publishedAddrs(now)) > 0 {
		r.freed.Delete(key)
	}
	r.Source.Claim(map[model.Key][]netip.Addr{key: publishedAddrs(now)})
	r.Schedule.Add(key)
}

// formerAddrs returns the addresses that an import's Service is known to have had.
func (r *reconciler) formerAddrs(imp *assignee.Assignee) []netip.Addr {
	if len(imp.Import.Derived.Addrs) > 0 {
		return slices.Clone(imp.Import.Derived.Addrs)
	}
	return slices.Clone(r.deletionOf(imp.Key).addrs)
}

// deletionOf returns the last deletion of an import's Service, or the zero value if none is remembered.
func (r *reconciler) deletionOf(key model.Key) deletion {
	stored, _ := r.freed.Get(key)
	last, _ := stored.(deletion)
	return last
}

func (r *reconciler) Run(ctx context.Context) {
	r.watch(ctx, mode.AfterFirstSync(r.services.Report, func() {
		published := map[model.Key][]netip.Addr{}
		for _, service := range r.services.List() {
			if marks.WeightedOf(service) == "" {
				published[marks.ImportOf(service)] = publishedAddrs(service)
			}
		}
		r.Source.ReplaceClaims(published)
	}))
}

func (r *reconciler) Sync(ctx context.Context, key model.Key) error {
	imp := r.Imports.Cached(key)
	service := r.serviceOf(key)
	if imp != nil && imp.Policy == assignee.RestoreOnly && service != nil && service.Spec.LoadBalancerClass != nil {
		// This Service is one of `route`, so another install, with other filters, may be keeping it.
		return nil
	}
	if !wantsService(imp, service) {
		if err := r.dismantle(ctx, key, service); err != nil {
			return err
		}
		return r.publishUnrouted(ctx, key, checkForeignAddrs(imp))
	}
	return r.withAcceptedTraffic(imp, func(imp *assignee.Assignee) error { return r.derive(ctx, imp, service) })
}

func (r *reconciler) derive(ctx context.Context, imp *assignee.Assignee, service *corev1.Service) error {
	ports, problems := r.portsOf(imp.Import)
	if err := r.announceUndrain(ctx, imp, ports); err != nil {
		return err
	}
	if imp.Import.Traffic.NodeOnly && r.ClusterID == "" {
		problems = errors.Join(problems, reconcile.Lastingf(outcome.ReasonLocalWithoutID, "internalTrafficPolicy is Local, but without "+
			"`cluster_id` no endpoint is known to be local, so all traffic is dropped: set it in the Corefile"))
	}
	service, err := r.syncService(ctx, imp, service, ports)
	if invalid(err, "spec.trafficDistribution") {
		return err
	}
	if service == nil {
		return errors.Join(problems, err, r.abandonAddrs(ctx, imp, err))
	}
	// A batch of copies comes first, so that an address routes by the time DNS gives it out. A failed copy does not delay the address.
	result := syncResult{ports: ports, outOfDate: errors.Join(err, r.syncCopies(ctx, imp, "", ports))}
	result.unweighted = r.syncWeighted(ctx, imp, service, ports)
	_, result.addrs, _ = chooseAddrs(imp, service)
	return errors.Join(problems, result.err(), r.publish(ctx, imp, service, result), r.checkBackend(imp, result.addrs))
}

// checkForeignAddrs finds an address that nothing routes. Our controller's imports come without one,
// whereas another controller may route the addresses that it gives. The import may be nil.
func checkForeignAddrs(imp *assignee.Assignee) error {
	if imp == nil || imp.Policy != assignee.Assign || !imp.Import.Ours || len(imp.Addrs) == 0 || imp.Import.Assigned().Mode != "" {
		return nil
	}
	return reconcile.Lastingf(routing.ReasonForeignAddress, "spec.ips was set by someone else")
}

func wantsService(imp *assignee.Assignee, service *corev1.Service) bool {
	if imp == nil || imp.Headless || imp.Import.Unusable {
		return false
	}
	if len(imp.Addrs) > 0 {
		ours, _ := splitAddrs(imp, service)
		return len(ours) > 0
	}
	hadOne := service != nil || imp.Import.Derived.Service != ""
	return imp.Policy == assignee.Assign || (imp.Policy == assignee.RestoreOnly && hadOne)
}

// dismantle removes all that was made for an import. The addresses leave the import before they are freed.
func (r *reconciler) dismantle(ctx context.Context, key model.Key, service *corev1.Service) error {
	r.withoutBackend.Note(key, false)
	r.freeing.Note(key, false)
	if !r.hasObjects(key) && !namesItsService(r.Imports.Cached(key)) {
		return nil
	}
	imp, err := r.Imports.Live(ctx, key)
	if err != nil {
		return err
	}
	if wantsService(imp, service) {
		return kube.ErrOutdated
	}
	if err := r.unpublish(ctx, imp, service); err != nil {
		return err
	}
	err = r.remove(ctx, key, service)
	if service == nil {
		return err
	}
	return outcome.Released.CountUnless(err)
}
