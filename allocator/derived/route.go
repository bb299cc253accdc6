package derived

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/allocator/internal/mode"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// router is the mode `route`. It never changes an import's addresses, so turning it on or off moves no address.
type router struct{ *deriver }

// NewRouter returns a mode that routes the addresses which a pool has given.
func NewRouter(env mode.Env, cluster *kube.Client) mode.Mode {
	return router{newDeriver(env, cluster, func(key model.Key, _ *corev1.Service) { env.Schedule.Add(key) })}
}

func (r router) Run(ctx context.Context) { r.watch(ctx, r.services.Report) }

func (r router) Sync(ctx context.Context, key model.Key) error {
	imp := r.Imports.Cached(key)
	service := r.serviceOf(key)
	// An import that this install's filters exclude may have its Service from another install's `allocate service`.
	if imp != nil && imp.Import.Derived.Service != "" && imp.Policy != assignee.Assign {
		return nil
	}
	addrs, unroutable := r.routable(imp, service)
	if !wantsRoute(imp, service, addrs) {
		if err := r.dismantle(ctx, imp.OrGone(key), service); err != nil {
			return errors.Join(unroutable, err)
		}
		return errors.Join(unroutable, r.publishUnrouted(ctx, key, unroutable))
	}
	var problems error
	traffic := imp.Import.Traffic
	if traffic.NodeOnly {
		traffic.NodeOnly = false
		problems = reconcile.Lastingf(outcome.ReasonPolicy,
			"kube-proxy ignores internalTrafficPolicy Local for a pool's address, so traffic goes to every node: use `allocate service`")
	}
	route := func(imp *assignee.Assignee) error { return r.route(ctx, imp, service, addrs, unroutable) }
	return errors.Join(problems, r.withAcceptedTraffic(withTraffic(imp, traffic), route))
}

// routable returns those of an import's addresses that its Service should have, and why another of the pool's is not among them.
func (r router) routable(imp *assignee.Assignee, service *corev1.Service) (addrs []netip.Addr, problem error) {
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

// comesFirst reports whether an import may have an address routed, so that no import takes another's traffic. An address that is already
// routed stays where it is. Otherwise the import with the highest ownershipScore gets it, and a tie leaves it unrouted.
func (r router) comesFirst(imp *assignee.Assignee, addr netip.Addr) bool {
	if len(r.services.ByIndex(servicesByIngress, addr.String())) > 0 {
		return false
	}
	return !slices.ContainsFunc(r.Imports.UsersOf(addr), func(user model.Key) bool {
		other := r.Imports.Cached(user)
		return user != imp.Key && other != nil && ownershipScore(other, addr) >= ownershipScore(imp, addr)
	})
}

// ownershipScore says how sure it is that an address is the import's. A claim in the ledger scores 2, and our annotation on the import
// scores 1. With a ledger on a hub, every import that has the address also has a claim, so the annotation breaks the tie.
func ownershipScore(imp *assignee.Assignee, addr netip.Addr) (weight int) {
	if slices.Contains(imp.Service.Claims, addr) {
		weight += 2
	}
	if imp.Noted(addr) {
		weight++
	}
	return weight
}

// wantsRoute reports whether an import should have a Service. After a switch from `allocate service` to `route`, the old Service keeps
// working until the import has an address from the pool.
func wantsRoute(imp *assignee.Assignee, service *corev1.Service, addrs []netip.Addr) bool {
	if len(addrs) > 0 {
		return true
	}
	return service != nil && imp != nil && imp.Policy == assignee.Assign && (imp.Waiting() || imp.Import.Derived.Service != "")
}

func (r router) dismantle(ctx context.Context, imp *assignee.Assignee, service *corev1.Service) error {
	r.withoutBackend.Note(imp.Key, false)
	// An import may still name a Service that someone has deleted. If this install's filters exclude the import, the Service may be another
	// install's.
	namesService := imp.Import != nil && imp.Policy != assignee.RestoreOnly && len(assignee.Hiding(imp.Import)) > 0
	if !r.hasObjects(imp.Key) && !namesService {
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

// route keeps a Service and its copies for some of an import's addresses. unroutable says why any others are left out.
func (r router) route(
	ctx context.Context,
	imp *assignee.Assignee,
	service *corev1.Service,
	addrs []netip.Addr,
	unroutable error,
) (err error) {
	ports, problems := r.portsOf(imp.Import)
	if err := r.announceUndrain(ctx, imp, ports); err != nil {
		return err
	}
	if service == nil {
		service, err = r.create(ctx, imp, ports)
		err = r.makeRoom(ctx, imp, err)
	} else {
		r.endEviction(imp.Key)
		wanted := service.DeepCopy()
		shapeForRoute(wanted, imp.Import, ports)
		service, err = r.correctService(ctx, service, wanted)
	}
	if invalid(err, "spec.trafficDistribution") {
		return err
	}
	if service == nil {
		return errors.Join(unroutable, err, r.publishUnrouted(ctx, imp.Key, err))
	}
	result := syncResult{ports: ports, unrouted: unroutable, outOfDate: errors.Join(err, r.syncCopies(ctx, imp, "", ports))}
	result.unweighted = r.syncWeighted(ctx, imp, service, ports)
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
		service, err = r.setIngress(ctx, service, addrs)
		result.unrouted = errors.Join(unroutable, checkFamilies(service, addrs), err)
	}
	result.addrs = slices.DeleteFunc(kube.IngressIPs(service), func(addr netip.Addr) bool { return !hasFamilyOf(service, addr) })
	var notes map[string]*string
	if len(kube.IngressIPs(service)) > 0 {
		notes = gatewayNote(imp.Import, service.Name)
	}
	return errors.Join(problems, result.err(), r.checkBackend(imp, addrs), r.publishRouted(ctx, imp, result, notes))
}

func (r router) create(ctx context.Context, imp *assignee.Assignee, ports []port) (*corev1.Service, error) {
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

// shapeForRoute makes a Service a load balancer of our class. Its externalTrafficPolicy is Cluster, although kube-proxy then hides
// the client's address. Local would take a node port for each import,
// and drop a pod's traffic to other nodes wherever kube-proxy has not been told how to know local pods.
func shapeForRoute(service *corev1.Service, imp *model.Import, ports []port) {
	shape(service, imp, ports)
	delete(service.Annotations, marks.DerivedAddrs)
	spec := &service.Spec
	spec.Type = corev1.ServiceTypeLoadBalancer
	spec.LoadBalancerClass = new(marks.RouteClass)
	spec.AllocateLoadBalancerNodePorts = new(false)
	spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyCluster
	// kube-proxy routes only the families that the Service has.
	spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyPreferDualStack)
}

// hasFamilyOf reports whether a Service has a ClusterIP of an address's family, without which kube-proxy does not route the address.
func hasFamilyOf(service *corev1.Service, addr netip.Addr) bool {
	return len(model.FamilyOf(addr).Among(kube.ClusterIPs(service))) > 0
}

func checkFamilies(service *corev1.Service, addrs []netip.Addr) error {
	for _, addr := range addrs {
		if !hasFamilyOf(service, addr) {
			const format = "%s is not routed, as the cluster has no %s Service range"
			return reconcile.Lastingf(outcome.ReasonNotRouted, format, addr, model.FamilyOf(addr))
		}
	}
	return nil
}

// setIngress puts addresses in a Service's load-balancer status. It returns the Service as it now is, even with an error.
func (r router) setIngress(ctx context.Context, service *corev1.Service, addrs []netip.Addr) (*corev1.Service, error) {
	var ingress []corev1.LoadBalancerIngress
	for _, addr := range addrs {
		ingress = append(ingress, corev1.LoadBalancerIngress{IP: addr.String(), IPMode: new(corev1.LoadBalancerIPModeVIP)})
	}
	if equality.Semantic.DeepEqual(ingress, service.Status.LoadBalancer.Ingress) {
		return service, nil
	}
	wanted := service.DeepCopy()
	wanted.Status.LoadBalancer.Ingress = ingress
	updated, err := r.cluster.CoreV1().Services(service.Namespace).UpdateStatus(ctx, wanted, metav1.UpdateOptions{})
	if err != nil {
		return service, err
	}
	return updated, kube.AwaitWrite(ctx, r.services, updated)
}
