package allocator

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/marks"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/run"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// freeingTime is how long the API server may take to free the addresses of a Service that it has deleted.
const freeingTime = 2 * time.Second

// publishedAddrs returns those of a Service's addresses that have been stored in its import.
func publishedAddrs(service *corev1.Service) []netip.Addr {
	if service == nil {
		return nil
	}
	return slices.DeleteFunc(model.SplitAddrs(service.Annotations[marks.DerivedAddrs]), func(addr netip.Addr) bool {
		return !slices.Contains(kube.ClusterIPs(service), addr)
	})
}

// own marks an object as made for an import, so that it is found by label and goes when the import does.
func own(meta *metav1.ObjectMeta, imp *model.Import) {
	labels := marks.Labels()
	maps.Copy(labels, meta.Labels)
	labels[marks.Import] = imp.Name
	meta.Labels = labels
	meta.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: imp.APIVersion, Kind: mcs.ServiceImportKindName, Name: imp.Name, UID: types.UID(imp.UID), Controller: new(true),
	}}
}

// shape sets the fields that follow the import, spelling out the API server's defaults so that an unchanged Service compares equal.
func shape(service *corev1.Service, imp *model.Import, routes []route) {
	own(&service.ObjectMeta, imp)
	spec := &service.Spec
	spec.Type, spec.Selector, spec.ExternalName, spec.Ports = corev1.ServiceTypeClusterIP, nil, "", nil
	for _, route := range routes {
		spec.Ports = append(spec.Ports, corev1.ServicePort{
			Name: route.name, Protocol: corev1.Protocol(route.Protocol), AppProtocol: route.appProtocol,
			Port: int32(route.Number), TargetPort: intstr.FromInt32(int32(route.Number)),
		})
	}
	if len(routes) == 0 { // a Service needs a port to get an address; nothing is behind this one
		const discard = 9
		spec.Ports = []corev1.ServicePort{{Name: "none", Protocol: corev1.ProtocolTCP, Port: discard, TargetPort: intstr.FromInt32(discard)}}
	}
	traffic := imp.Traffic
	spec.SessionAffinity, spec.SessionAffinityConfig = corev1.ServiceAffinityNone, nil
	if traffic.AffinitySeconds > 0 {
		spec.SessionAffinity = corev1.ServiceAffinityClientIP
		spec.SessionAffinityConfig = &corev1.SessionAffinityConfig{ClientIP: &corev1.ClientIPConfig{TimeoutSeconds: &traffic.AffinitySeconds}}
	}
	spec.InternalTrafficPolicy, spec.TrafficDistribution = new(corev1.ServiceInternalTrafficPolicyCluster), nil
	if traffic.NodeOnly {
		spec.InternalTrafficPolicy = new(corev1.ServiceInternalTrafficPolicyLocal)
	}
	if traffic.PrefersZone() { // the API server refuses values that it does not know
		spec.TrafficDistribution = &traffic.Distribution
	}
}

// followFamilies adds or drops an existing Service's second family. Its first cannot change without
// losing the address, so an import that no longer wants that one is simply not given it.
func followFamilies(spec *corev1.ServiceSpec, families []model.Family) {
	if len(families) == 0 || len(spec.IPFamilies) == 0 || len(spec.ClusterIPs) == 0 {
		return
	}
	if len(families) == 1 && families[0].String() == string(spec.IPFamilies[0]) {
		spec.IPFamilyPolicy, spec.IPFamilies, spec.ClusterIPs = new(corev1.IPFamilyPolicySingleStack), spec.IPFamilies[:1], spec.ClusterIPs[:1]
	} else {
		spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyPreferDualStack)
	}
}

// ensureService returns the import's Service, or nil if it has none. With an error, that is the Service as it was.
func (m *serviceMode) ensureService(ctx context.Context, t *tenant, existing *corev1.Service, routes []route) (*corev1.Service, error) {
	if existing == nil {
		return m.createService(ctx, t, routes)
	}
	wanted := existing.DeepCopy()
	shape(wanted, t.imp, routes)
	followFamilies(&wanted.Spec, t.families)
	if equality.Semantic.DeepEqual(wanted, existing) {
		return existing, nil
	}
	updated, err := m.updateService(ctx, wanted)
	if err != nil {
		return existing, err
	}
	return updated, nil
}

func (m *serviceMode) updateService(ctx context.Context, service *corev1.Service) (*corev1.Service, error) {
	updated, err := m.cluster.CoreV1().Services(service.Namespace).Update(ctx, service, metav1.UpdateOptions{})
	if err != nil {
		return nil, err
	}
	return updated, m.awaitService(ctx, updated)
}

func (m *serviceMode) awaitService(ctx context.Context, written *corev1.Service) error {
	return m.services.await(ctx, kube.KeyOf(written), func(now *corev1.Service) bool {
		return now != nil && !newer(written.ResourceVersion, now.ResourceVersion)
	})
}

func (m *serviceMode) notePublished(ctx context.Context, service *corev1.Service, addrs []netip.Addr) error {
	if service.Annotations[marks.DerivedAddrs] == model.JoinAddrs(addrs) {
		return nil
	}
	service = service.DeepCopy()
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, marks.DerivedAddrs, model.JoinAddrs(addrs))
	_, err := m.updateService(ctx, service)
	return err
}

// createService asks for as many of the addresses that the import had as are still free.
func (m *serviceMode) createService(ctx context.Context, t *tenant, routes []route) (created *corev1.Service, err error) {
	if err := m.checkNameIsFree(ctx, t.key); err != nil {
		return nil, err
	}
	had := slices.DeleteFunc(slices.Clone(t.imp.Derived.Addrs), func(addr netip.Addr) bool { return !t.accepts(model.FamilyOf(addr)) })
	deadline := time.Now().Add(freeingTime)
	for {
		created, err = m.tryCreate(ctx, t, routes, had, t.families)
		if !invalid(err, "spec.clusterIP") || time.Now().After(deadline) || !run.Sleep(ctx, freeingTime/10) {
			break
		}
	}
	for i := 0; len(had) > 1 && i < len(had) && invalid(err, "spec.clusterIP", "spec.ipFamilies"); i++ {
		created, err = m.tryCreate(ctx, t, routes, had[i:i+1], t.families)
	}
	if len(had) > 0 && invalid(err, "spec.clusterIP", "spec.ipFamilies") {
		created, err = m.tryCreate(ctx, t, routes, nil, t.families)
	}
	if len(t.families) > 1 && invalid(err, "spec.ipFamilies") { // the cluster has one family, and not the import's first
		created, err = m.tryCreate(ctx, t, routes, nil, t.families[1:])
	}
	switch {
	case err == nil:
		return created, m.awaitService(ctx, created)
	case invalid(err, "spec.ipFamilies"):
		return nil, noServiceRange(t.families[0])
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return nil, errOutdated
	case apierrors.IsInternalError(err) && strings.Contains(err.Error(), "range is full"):
		return nil, problemf(reasonPoolFull, "the cluster's Service range is full: add a ServiceCIDR")
	}
	return nil, err
}

func (m *serviceMode) tryCreate(ctx context.Context, t *tenant, routes []route, addrs []netip.Addr, families []model.Family) (*corev1.Service, error) {
	key := marks.DerivedKey(t.key)
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	shape(service, t.imp, routes)
	// Naming only the first family lets a single-stack cluster give what it has.
	if len(families) > 1 || len(addrs) > 1 {
		service.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyPreferDualStack)
	}
	if len(addrs) > 0 {
		service.Spec.ClusterIP, service.Spec.ClusterIPs = addrs[0].String(), model.AddrStrings(addrs)
	} else if len(families) > 0 {
		service.Spec.IPFamilies = []corev1.IPFamily{corev1.IPFamily(families[0].String())}
	}
	return m.cluster.CoreV1().Services(key.Namespace).Create(ctx, service, metav1.CreateOptions{})
}

// noServiceRange lasts until the API server restarts, which starts a repair.
func noServiceRange(family model.Family) error {
	return lastingf(reasonNoFamily, "the import wants an %s address, and the cluster has no such Service range", family)
}

// checkNameIsFree tells another leader's Service, which the watch will bring, from a stranger's.
func (m *serviceMode) checkNameIsFree(ctx context.Context, imp model.Key) error {
	key := marks.DerivedKey(imp)
	existing, err := m.cluster.CoreV1().Services(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	switch {
	case kube.Gone(err):
		return nil
	case err != nil:
		return err
	case existing.Labels[marks.ManagedBy] == marks.Manager && kube.ImportOf(existing) == imp:
		return errOutdated
	}
	return problemf(reasonNameTaken, "the Service %s is not ours, and has the name that this import's needs: rename or delete it", key)
}

// invalid reports whether the API server refused an object for a field with one of the prefixes.
func invalid(err error, prefixes ...string) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || status.Status().Details == nil {
		return false
	}
	return slices.ContainsFunc(status.Status().Details.Causes, func(cause metav1.StatusCause) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(cause.Field, prefix) })
	})
}

// refused reports whether the API server has said no, rather than not answered.
func refused(err error) bool {
	return reasonOf(err) != "" || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}
