package derived

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/allocator/internal/mode"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/allocator/internal/owner"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// router is `route`. It never changes an import's addresses, so turning it on or off moves no address.
type router struct{ *deriver }

// NewRouter returns a mode that routes the addresses which another has given.
func NewRouter(env mode.Env, cluster *kube.Client) mode.Mode {
	return router{newDeriver(env, cluster, func(key model.Key, _ *corev1.Service) { env.Schedule.Add(key) })}
}

func (r router) Run(ctx context.Context) { r.watch(ctx, r.services.Report) }

func (r router) Sync(ctx context.Context, key model.Key) error {
	imp := r.Imports.Cached(key)
	service := r.serviceOf(key)
	if imp != nil && imp.Import.Derived.Service != "" && imp.Policy != owner.Assign { // it may be another install's
		return nil
	}
	addrs, problems := r.routable(imp, service)
	if !wantsRoute(imp, service, addrs) {
		return errors.Join(problems, r.dismantle(ctx, imp.OrGone(key), service))
	}
	traffic := imp.Import.Traffic
	if traffic.NodeOnly {
		traffic.NodeOnly = false
		problems = errors.Join(problems, reconcile.Lastingf(outcome.ReasonPolicy,
			"kube-proxy ignores internalTrafficPolicy Local for a pool's address, so traffic goes to every node: use `allocate service`"))
	}
	route := func(imp *owner.Owner) error { return r.route(ctx, imp, service, addrs) }
	return errors.Join(problems, r.withAcceptedTraffic(withTraffic(imp, traffic), route))
}

func (r router) routable(imp *owner.Owner, service *corev1.Service) (addrs []netip.Addr, problem error) {
	if imp == nil || imp.Headless || imp.Import.Unusable || imp.Service.Foreign() {
		return nil, nil
	}
	for _, addr := range imp.Service.Addrs() {
		switch {
		case slices.Contains(kube.IngressIPs(service), addr) || (r.Pool.Contains(addr) && r.comesFirst(imp, addr)):
			addrs = append(addrs, addr)
		case r.Pool.Contains(addr):
			problem = reconcile.Problemf(outcome.ReasonNotRouted, "%s is not routed, as another import has it too", addr)
		case slices.Contains(imp.Service.Claims, addr):
			problem = reconcile.Lastingf(outcome.ReasonNotRouted,
				"%s is not routed, as it is no longer in the pool: put its range back, or recreate the import", addr)
		}
	}
	return addrs, problem
}

// comesFirst keeps one import from taking another's traffic. An address that two have
// stays with the one that is routed already, and else goes to the one that the ledger knows it by.
func (r router) comesFirst(imp *owner.Owner, addr netip.Addr) bool {
	if len(r.services.ByIndex(servicesByIngress, addr.String())) > 0 {
		return false
	}
	return !slices.ContainsFunc(r.Imports.UsersOf(addr), func(user model.Key) bool {
		other := r.Imports.Cached(user)
		return user != imp.Key && other != nil && evidenceFor(other, addr) >= evidenceFor(imp, addr)
	})
}

// evidenceFor weighs how far an address is known to be the import's. The ledger counts for more than our note on the import.
// The note decides on a hub, where the ledger has a hold for every import that has the address.
func evidenceFor(imp *owner.Owner, addr netip.Addr) (weight int) {
	if slices.Contains(imp.Service.Claims, addr) {
		weight += 2
	}
	if imp.Noted(addr) {
		weight++
	}
	return weight
}

// wantsRoute keeps a Service from `allocate service` working until the import has the pool's address in place of its own.
func wantsRoute(imp *owner.Owner, service *corev1.Service, addrs []netip.Addr) bool {
	if len(addrs) > 0 {
		return true
	}
	return service != nil && imp != nil && imp.Policy == owner.Assign && (imp.Waiting() || imp.Import.Derived.Service != "")
}

func (r router) dismantle(ctx context.Context, imp *owner.Owner, service *corev1.Service) error {
	r.withoutBackend.Note(imp.Key, false)
	if !r.hasObjects(imp.Key) {
		return nil
	}
	live, err := r.Imports.Live(ctx, imp.Key)
	if err != nil {
		return err
	}
	if live.OrGone(imp.Key).Version != imp.Version {
		return kube.ErrOutdated
	}
	if err := r.Imports.HideServices(ctx, live); err != nil {
		return err
	}
	return r.remove(ctx, imp.Key, service)
}

func (r router) route(ctx context.Context, imp *owner.Owner, service *corev1.Service, addrs []netip.Addr) (err error) {
	ports, problems := r.portsOf(imp.Import)
	if service == nil {
		service, err = r.create(ctx, imp, ports)
		err = r.makeRoom(ctx, imp, err)
	} else {
		r.endEviction(imp.Key)
		wanted := service.DeepCopy()
		shapeForRoute(wanted, imp.Import, ports)
		service, err = r.correctService(ctx, service, wanted)
	}
	if service == nil || invalid(err, "spec.trafficDistribution") {
		return err
	}
	problems = errors.Join(
		problems,
		err,
		r.syncCopies(ctx, imp, "", ports),
		r.syncWeighted(ctx, imp, service, ports),
		r.checkBackend(imp, addrs),
	)
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return problems
	}
	problems = errors.Join(problems, checkFamilies(service, addrs), r.setIngress(ctx, service, addrs))
	notes := gatewayNote(imp.Import, service.Name)
	if len(addrs) == 0 || len(notes) == 0 {
		return problems
	}
	return errors.Join(problems, r.Imports.Write(ctx, imp, imp.Addrs, notes, false))
}

func (r router) create(ctx context.Context, imp *owner.Owner, ports []port) (*corev1.Service, error) {
	if err := r.checkNameIsFree(ctx, imp.Key); err != nil {
		return nil, err
	}
	key := marks.DerivedKey(imp.Key)
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	shapeForRoute(service, imp.Import, ports)
	created, err := r.cluster.CoreV1().Services(key.Namespace).Create(ctx, service, metav1.CreateOptions{})
	if err != nil {
		return nil, explainCreate(err)
	}
	return created, kube.AwaitWrite(ctx, r.services, created)
}

// shapeForRoute takes the policy Cluster, although kube-proxy then hides the client's address. Local would take a node port
// for each import, and drop a pod's traffic to other nodes wherever kube-proxy has not been told how to know local pods.
func shapeForRoute(service *corev1.Service, imp *model.Import, ports []port) {
	shape(service, imp, ports)
	delete(service.Annotations, marks.DerivedAddrs)
	spec := &service.Spec
	spec.Type = corev1.ServiceTypeLoadBalancer
	spec.LoadBalancerClass = new(marks.RouteClass)
	spec.AllocateLoadBalancerNodePorts = new(false)
	spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyCluster
	spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyPreferDualStack) // kube-proxy routes only the families that the Service has
}

func checkFamilies(service *corev1.Service, addrs []netip.Addr) error {
	for _, addr := range addrs {
		family := model.FamilyOf(addr)
		if len(family.Among(kube.ClusterIPs(service))) == 0 {
			return reconcile.Lastingf(outcome.ReasonNotRouted, "%s is not routed, as the cluster has no %s Service range", addr, family)
		}
	}
	return nil
}

func (r router) setIngress(ctx context.Context, service *corev1.Service, addrs []netip.Addr) error {
	var ingress []corev1.LoadBalancerIngress
	for _, addr := range addrs {
		ingress = append(ingress, corev1.LoadBalancerIngress{IP: addr.String(), IPMode: new(corev1.LoadBalancerIPModeVIP)})
	}
	if equality.Semantic.DeepEqual(ingress, service.Status.LoadBalancer.Ingress) {
		return nil
	}
	service = service.DeepCopy()
	service.Status.LoadBalancer.Ingress = ingress
	updated, err := r.cluster.CoreV1().Services(service.Namespace).UpdateStatus(ctx, service, metav1.UpdateOptions{})
	if err != nil {
		return err
	}
	return kube.AwaitWrite(ctx, r.services, updated)
}
