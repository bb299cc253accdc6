package derived

import (
	"cmp"
	"context"
	"errors"
	"maps"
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
	"github.com/clusterset/clusterset/internal/traffic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// proxySyncTime is how long DNS waits before it gives a new Service's address, so that kube-proxy knows it.
	proxySyncTime = 3 * time.Second
	// retireTime is how long an address keeps working after DNS has stopped giving it.
	retireTime = time.Hour
)

// weightedServices returns an import's Services for its weighted clusters, by cluster.
func (d *deriver) weightedServices(key model.Key) map[string]*corev1.Service {
	services := map[string]*corev1.Service{}
	for _, service := range d.services.ByIndex(servicesByImport, key.String()) {
		services[marks.WeightedOf(service)] = service
	}
	delete(services, "")
	return services
}

// weightedClusters returns the source clusters that should have a Service of their own.
// A cluster of weight 0 is among them, so that its Service is ready when its weight is raised.
func (d *deriver) weightedClusters(imp *assignee.Assignee) (clusters []string, problem error) {
	switch {
	case len(imp.Import.Weights) == 0 || !traffic.Decide(imp.Service, d.ClusterID).CanWeigh():
		return nil, nil
	case len(imp.Import.Weights) > model.MaxWeighted:
		const format = "its weights have no effect, as it has %d source clusters, past the limit of %d"
		return nil, reconcile.Lastingf(outcome.ReasonNotWeighted, format, len(imp.Import.Weights), model.MaxWeighted)
	}
	weights := imp.Import.Weights
	// The highest weights come first, so that they get whatever room there is.
	return slices.SortedFunc(maps.Keys(weights), func(a, b string) int { return cmp.Or(weights[b]-weights[a], cmp.Compare(a, b)) }), nil
}

// awaitsWeightedAddress reports whether some cluster is about to get an address of its own.
// It turns false after a few seconds, in case a quota keeps that from happening.
func (d *deriver) awaitsWeightedAddress(imp *assignee.Assignee) bool {
	clusters, _ := d.weightedClusters(imp)
	d.addressless.Note(imp.Key, slices.ContainsFunc(clusters, func(cluster string) bool { return len(imp.Import.Weighted[cluster]) == 0 }))
	return d.addressless.StillWaiting(imp.Key)
}

// syncWeighted keeps a Service for each weighted cluster, and notes on the import the addresses that DNS may give.
// own is the import's own Service.
func (d *deriver) syncWeighted(ctx context.Context, imp *assignee.Assignee, own *corev1.Service, ports []port) error {
	clusters, problems := d.weightedClusters(imp)
	existing := d.weightedServices(imp.Key)
	usable := model.WeightedAddrs{}
	for _, cluster := range clusters {
		if d.evictions.mustYield(imp.Key.Namespace, existing[cluster]) {
			const format = "its answers may ignore its weights, as the Service for %s makes way for another import's own address"
			problems = errors.Join(problems, reconcile.Problemf(outcome.ReasonNotWeighted, format, cluster))
			continue
		}
		service, err := d.syncWeightedService(ctx, imp, own, existing[cluster], cluster, ports)
		delete(existing, cluster)
		if service != nil {
			err = errors.Join(err, d.syncCopies(ctx, imp, cluster, ports))
		}
		// An address that DNS already gives stays through a failure, whereas a new one waits for all its copies.
		addrs := answeredAddrs(imp, service)
		if len(addrs) > 0 && (err == nil || slices.Equal(addrs, imp.Import.Weighted[cluster])) {
			usable[cluster] = addrs
		}
		problems = errors.Join(problems, explainWeighted(cluster, err))
	}
	for cluster, service := range existing {
		problems = errors.Join(problems, d.retire(ctx, imp, own, service, cluster, ports))
	}
	return errors.Join(problems, d.removeStrayCopies(ctx, imp.Key), d.publishWeighted(ctx, imp, usable))
}

// syncWeightedService creates or corrects one cluster's Service. It returns the Service as it now is, or nil if there is none.
func (d *deriver) syncWeightedService(
	ctx context.Context,
	imp *assignee.Assignee,
	own, existing *corev1.Service,
	cluster string,
	ports []port,
) (*corev1.Service, error) {
	if existing != nil {
		wanted := shapeWeighted(existing, imp, own, ports)
		delete(wanted.Annotations, marks.Retired)
		return d.correctService(ctx, existing, wanted)
	}
	key := marks.ServiceKey(imp.Key, cluster)
	blank := metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: map[string]string{marks.Weighted: cluster}}
	service := shapeWeighted(&corev1.Service{ObjectMeta: blank}, imp, own, ports)
	service.Spec.IPFamilies = own.Spec.IPFamilies
	service.Spec.IPFamilyPolicy = own.Spec.IPFamilyPolicy
	api := d.cluster.CoreV1().Services(key.Namespace)

	// Clients may still have the addresses of a Service that was deleted, so those are asked for first.
	service.Spec.ClusterIPs = model.AddrStrings(imp.Import.Weighted[cluster])
	if len(service.Spec.ClusterIPs) > 0 {
		service.Spec.ClusterIP = service.Spec.ClusterIPs[0]
	}
	created, err := api.Create(ctx, service, metav1.CreateOptions{})
	if invalid(err, "spec.clusterIP") {
		service.Spec.ClusterIP, service.Spec.ClusterIPs = "", nil
		created, err = api.Create(ctx, service, metav1.CreateOptions{})
	}
	if apierrors.IsAlreadyExists(err) {
		err = mode.NameTaken(ctx, d.cluster.Core("services", marks.Derived+","+marks.MadeFor(service)), "Service", key)
	}
	if err != nil {
		return nil, explainCreate(err)
	}
	// kube-proxy has yet to learn this address, so the wait for it starts again.
	d.unprogrammed.Note(imp.Key, false)
	return created, kube.AwaitWrite(ctx, d.services, created)
}

// shapeWeighted returns a weighted cluster's Service as it should be.
// It is a plain ClusterIP Service even with `route`, since a pool gives an import only one address of each family.
func shapeWeighted(service *corev1.Service, imp *assignee.Assignee, own *corev1.Service, ports []port) *corev1.Service {
	shaped := service.DeepCopy()
	shape(shaped, imp.Import, ports)
	asClusterIP(&shaped.Spec)
	if len(own.Spec.IPFamilies) > len(shaped.Spec.IPFamilies) {
		shaped.Spec.IPFamilyPolicy = own.Spec.IPFamilyPolicy
	}
	return shaped
}

// answeredAddrs returns a Service's addresses in the families that the import has one of. The Service may be nil.
func answeredAddrs(imp *assignee.Assignee, service *corev1.Service) []netip.Addr {
	return slices.DeleteFunc(kube.ClusterIPs(service), func(addr netip.Addr) bool { return !imp.Has(model.FamilyOf(addr)) })
}

// explainWeighted says what a lack of room means for the import.
func explainWeighted(cluster string, err error) error {
	if !kube.Refused(err) && reconcile.ReasonOf(err) != outcome.ReasonPoolFull {
		return err
	}
	const format = "its answers may ignore its weights, as the Service for %s cannot be kept: %v"
	return reconcile.Problemf(outcome.ReasonNotWeighted, format, cluster, err)
}

// retire keeps a Service working for retireTime after DNS has stopped giving its address, and then deletes it.
func (d *deriver) retire(ctx context.Context, imp *assignee.Assignee, own, service *corev1.Service, cluster string, ports []port) error {
	wanted := shapeWeighted(service, imp, own, ports)
	since, err := time.Parse(time.RFC3339, service.Annotations[marks.Retired])
	if err != nil {
		since = time.Now()
		metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, marks.Retired, since.UTC().Format(time.RFC3339))
	}
	left := retireTime - time.Since(since)
	// The address leaves the import in a later write. If that keeps failing, DNS still gives the address, so the Service must stay.
	if left > 0 {
		d.Schedule.AddAfter(imp.Key, left)
	} else if len(imp.Import.Weighted[cluster]) == 0 {
		return d.deleteService(ctx, service)
	}
	_, err = d.correctService(ctx, service, wanted)
	return errors.Join(err, d.syncCopies(ctx, imp, cluster, ports))
}

// removeStrayCopies deletes the copies whose weighted Service is gone.
func (d *deriver) removeStrayCopies(ctx context.Context, key model.Key) error {
	stray := slices.DeleteFunc(d.copiesOf(key), func(c *sliceCopy) bool {
		return c.weighted == "" || d.serviceFor(key, c.weighted) != nil
	})
	return d.writer.Apply(ctx, nil, stray)
}

// publishWeighted takes addresses off the import at once, and puts new ones on it once kube-proxy has had time to learn them.
func (d *deriver) publishWeighted(ctx context.Context, imp *assignee.Assignee, usable model.WeightedAddrs) error {
	given := maps.Clone(usable)
	maps.DeleteFunc(given, func(cluster string, addrs []netip.Addr) bool {
		return !slices.Equal(addrs, imp.Import.Weighted[cluster])
	})
	d.unprogrammed.Note(imp.Key, len(given) < len(usable))
	if !d.unprogrammed.StillWaiting(imp.Key) {
		given = usable
	}
	if given.String() == imp.Import.Weighted.String() {
		return nil
	}
	note := map[string]*string{marks.WeightedAddrs: nil}
	if len(given) > 0 {
		note[marks.WeightedAddrs] = new(given.String())
	}
	return d.Imports.Write(ctx, imp, imp.Addrs, note, false)
}
