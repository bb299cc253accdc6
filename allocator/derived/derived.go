package derived

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/allocator/internal/mode"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/traffic"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
)

const (
	// backendPatience is how long an address may lead nowhere before that is reported, since slices may come a moment after their import.
	backendPatience = 3 * time.Second
	// askAgainAfter is how long an API server is taken not to know the newer values of trafficDistribution. It may be upgraded.
	askAgainAfter = 10 * time.Minute
)

var (
	servicesByImport = kube.Index[corev1.Service]{
		Name:   "import",
		Values: func(service *corev1.Service) []string { return []string{marks.ImportOf(service).String()} },
	}
	servicesByIngress = kube.Index[corev1.Service]{
		Name:   "ingress",
		Values: func(service *corev1.Service) []string { return model.AddrStrings(kube.IngressIPs(service)) },
	}
	copiesByImport = kube.Index[sliceCopy]{
		Name:   "import",
		Values: func(c *sliceCopy) []string { return []string{c.imp.String()} },
	}
)

// deriver is the part that `allocate service` and `route` have in common. It keeps the Services, their copies and the routing status.
type deriver struct {
	mode.Env
	cluster   *kube.Client
	services  *kube.Cache[corev1.Service]
	copies    *kube.Cache[sliceCopy]
	writer    copyWriter
	evictions evictions

	// withoutBackend times how long an import's address has led nowhere.
	withoutBackend *reconcile.Grace
	// unprogrammed times how long kube-proxy has had to learn the address of a weighted cluster's new Service.
	unprogrammed *reconcile.Grace
	// addressless times how long some weighted cluster of an import has been without an address.
	addressless *reconcile.Grace
	// statusChanged times how long an import's status has been out of date.
	statusChanged *reconcile.Grace
	// statusWrites slows a fight over the status with another controller or install.
	statusWrites *reconcile.Damper

	// distributionRefused is when the API server last refused one of the newer values of trafficDistribution.
	distributionRefused atomic.Pointer[time.Time]
}

// newDeriver returns a deriver with empty caches. serviceChanged is called after each change to an import's own Service,
// with the Service as it was before, or nil if it is new.
func newDeriver(env mode.Env, cluster *kube.Client, serviceChanged func(imp model.Key, old *corev1.Service)) *deriver {
	d := &deriver{Env: env, cluster: cluster, withoutBackend: reconcile.NewGrace(backendPatience, env.Schedule.AddAfter)}
	d.unprogrammed = reconcile.NewGrace(proxySyncTime, env.Schedule.AddAfter)
	d.addressless = reconcile.NewGrace(2*proxySyncTime, env.Schedule.AddAfter)
	d.statusChanged = reconcile.NewGrace(statusDelay, env.Schedule.AddAfter)
	d.statusWrites = reconcile.NewDamper()
	d.evictions.waiting = map[model.Key]eviction{}
	d.services = kube.NewCache(func(old, next *corev1.Service) {
		for _, service := range kube.Present(old, next) {
			if marks.WeightedOf(service) == "" {
				serviceChanged(marks.ImportOf(service), old)
			} else {
				d.Schedule.Add(marks.ImportOf(service))
			}
		}
	}, servicesByImport, servicesByIngress)
	d.copies = kube.NewCache(func(old, next *sliceCopy) {
		for _, c := range kube.Present(old, next) {
			d.Schedule.Add(c.imp)
		}
	}, copiesByImport)
	d.writer = copyWriter{
		API:   cluster.SliceAPI,
		Cache: d.copies,
		RefOf: func(c *sliceCopy) kube.Ref { return c.Ref },
		Unwatched: func(ctx context.Context, wanted *discoveryv1.EndpointSlice) error {
			return mode.NameTaken(ctx, cluster.Slices(marks.Copied+","+marks.MadeFor(wanted)), "EndpointSlice", kube.KeyOf(wanted))
		},
	}
	return d
}

func (d *deriver) copiesOf(key model.Key) []*sliceCopy {
	return d.copies.ByIndex(copiesByImport, key.String())
}

func (d *deriver) copiesBehind(key model.Key, weighted string) []*sliceCopy {
	return slices.DeleteFunc(d.copiesOf(key), func(c *sliceCopy) bool { return c.weighted != weighted })
}

// hasObjects reports whether any Service or copy is the import's.
func (d *deriver) hasObjects(key model.Key) bool {
	return len(d.services.ByIndex(servicesByImport, key.String()))+len(d.copiesOf(key)) > 0
}

func (d *deriver) serviceOf(key model.Key) *corev1.Service { return d.serviceFor(key, "") }

// serviceFor returns an import's Service for a weighted cluster or, for "", its own. It is nil if there is none.
// If a race has left two, the one with the longer name is the older, and has the published address.
func (d *deriver) serviceFor(key model.Key, weighted string) (found *corev1.Service) {
	for _, service := range d.services.ByIndex(servicesByImport, key.String()) {
		if marks.WeightedOf(service) == weighted && (found == nil || len(service.Name) > len(found.Name)) {
			found = service
		}
	}
	return found
}

// serviceName returns the name of the Service that serviceFor finds, or else the name that it would be created with.
func (d *deriver) serviceName(key model.Key, weighted string) string {
	if service := d.serviceFor(key, weighted); service != nil {
		return service.Name
	}
	return marks.ServiceKey(key, weighted).Name
}

// portsOf returns the ports of an import's Services, with names short enough for marks.MaxPortID in each of those Services.
func (d *deriver) portsOf(imp *model.Import) ([]port, error) {
	longest := len(marks.DerivedKey(imp.Key).Name)
	for _, service := range d.services.ByIndex(servicesByImport, imp.String()) {
		longest = max(longest, len(service.Name))
	}
	ports, problem := servicePorts(imp)
	shortenNames(ports, marks.MaxPortID-len(imp.Namespace+"/:")-longest)
	return ports, problem
}

func (d *deriver) watch(ctx context.Context, reportServices func(error)) {
	run.Together(ctx,
		kube.Inform(d.cluster.Core("services", marks.Derived), readService).Into(d.services, reportServices),
		kube.Inform(d.cluster.Slices(marks.Copied), readCopy).Into(d.copies, d.copies.Report),
	)
}

func (d *deriver) Blocked() error { return cmp.Or(d.services.Err(), d.copies.Err()) }

func (d *deriver) Keys() []model.Key {
	return append(d.services.IndexedKeys(servicesByImport), d.copies.IndexedKeys(copiesByImport)...)
}

// remove deletes an import's copies and its weighted clusters' Services, and then its own Service if that is not nil.
func (d *deriver) remove(ctx context.Context, key model.Key, service *corev1.Service) error {
	if err := d.writer.Apply(ctx, nil, d.copiesOf(key)); err != nil {
		return err
	}
	d.unprogrammed.Note(key, false)
	d.addressless.Note(key, false)
	d.endEviction(key)
	for _, weighted := range d.weightedServices(key) {
		if err := d.deleteService(ctx, weighted); err != nil {
			return err
		}
	}
	if service == nil {
		return nil
	}
	return d.deleteService(ctx, service)
}

// checkBackend returns a problem once some of the addresses have led nowhere for a while.
func (d *deriver) checkBackend(imp *assignee.Assignee, addrs []netip.Addr) error {
	why, _ := traffic.Decide(imp.Service, d.ClusterID).NoBackend(addrs)
	d.withoutBackend.Note(imp.Key, why != "")
	if why == "" || d.withoutBackend.StillWaiting(imp.Key) {
		return nil
	}
	return reconcile.Lastingf(outcome.ReasonNoBackend, "traffic to its address reaches nothing: %s", why)
}

// withAcceptedTraffic calls sync with the import, or with a copy that has the nearest trafficDistribution that the API server accepts.
func (d *deriver) withAcceptedTraffic(imp *assignee.Assignee, sync func(*assignee.Assignee) error) error {
	asked := imp.Import.Traffic
	if !asked.PrefersZone() || asked.Distribution == model.PreferClose {
		return sync(imp)
	}
	if time.Since(ptr.Deref(d.distributionRefused.Load(), time.Time{})) >= askAgainAfter {
		err := sync(imp)
		if !invalid(err, "spec.trafficDistribution") {
			return err
		}
		d.distributionRefused.Store(new(time.Now()))
	}
	nearest := asked
	nearest.Distribution = model.PreferClose
	err := sync(withTraffic(imp, nearest))
	if asked.PrefersNode() {
		return errors.Join(err, reconcile.Lastingf(outcome.ReasonPolicy,
			"this API server refuses PreferSameNode, which needs Kubernetes 1.34, so traffic prefers the client's zone only"))
	}
	return err
}

func withTraffic(imp *assignee.Assignee, policy model.Traffic) *assignee.Assignee {
	changed := *imp
	changed.Service = imp.Service.WithTraffic(policy)
	changed.Import = changed.Service.Import
	return &changed
}
