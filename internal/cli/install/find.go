package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	dnsLabel           = "k8s-app"
	nodeCacheName      = "node-local-dns"
	kubeDNSName        = "kube-dns"
	openShiftNamespace = "openshift-dns"
)

// usualCorefiles are tried where the cluster has no DNS Service that can be read.
var usualCorefiles = []string{"coredns", "rke2-coredns-rke2-coredns"}

var nodeCacheLabels = []string{nodeCacheName, "nodelocaldns"}

// ErrUnreadable says that a Corefile on a pod's way is hidden from the user.
var ErrUnreadable = errors.New("you may not read it")

// finder keeps its first error, and then finds nothing more.
type finder struct {
	Target
	workloads map[string][]Workload // by namespace
	found     All
	err       error
}

// FindInstalls returns the chart's Corefiles, the cluster's own DNS and any cache on the nodes. What the user may not list is left out.
func (s Target) FindInstalls(ctx context.Context) (All, error) {
	location, err := s.Locate(ctx)
	if err != nil {
		return nil, err
	}
	f := &finder{Target: s, workloads: map[string][]Workload{}}
	named := f.add(ctx, ClusterDNS, f.configMap(ctx, s.Corefile))
	if named != nil && named.Loaded != nil && !named.Loaded.Has("kubernetes") && named.ConfigMap.Labels[nameLabel] != "clusterset" {
		named.Role = NodeCache
	}
	f.findCharts(ctx, location)
	services := f.dnsServices(ctx)
	if s.Corefile == (model.Key{}) || (named != nil && named.Role == NodeCache) {
		f.findClusterDNS(ctx, services)
	}
	f.findNodeCache(ctx)
	for _, in := range f.found.Of(ClusterDNS) {
		for _, service := range services {
			in.Addrs = append(in.Addrs, service.Spec.ClusterIPs...)
		}
	}
	f.fillInClusterID(ctx)
	slices.SortStableFunc(f.found, func(a, b *Install) int { return cmp.Compare(a.Role, b.Role) })
	return f.found, f.err
}

func (f *finder) findCharts(ctx context.Context, location Location) {
	configMaps, err := kube.ListIfAllowed[*corev1.ConfigMap](ctx, f.Cluster.Core("configmaps", ChartLabel))
	f.err = cmp.Or(f.err, err)
	for _, configMap := range keepInstalled(f.Target, location, "ConfigMap", configMaps) {
		f.add(ctx, Chart, configMap)
	}
}

// fillInClusterID gives the ClusterProperty's ID to the blocks that would read it.
func (f *finder) fillInClusterID(ctx context.Context) {
	readID := sync.OnceValues(func() (string, error) { return f.Cluster.ReadID(ctx) })
	for _, in := range f.found {
		for _, settings := range in.Settings {
			if !settings.ReadsID() {
				continue
			}
			id, _ := readID() // a user who may not read it goes by the Corefile alone
			if model.IsClusterID(id) {
				settings.ClusterID = id
				settings.IDIsFromProperty = true
			}
		}
	}
}

// NoClusterDNS says what to do when the cluster's own DNS was not found.
func (s Target) NoClusterDNS() error {
	if s.Corefile != (model.Key{}) {
		return fmt.Errorf("cannot read ConfigMap %s: name the one with the cluster's Corefile with --corefile", s.Corefile)
	}
	return errors.New("found no Corefile behind the cluster's DNS Service: name its ConfigMap with --corefile")
}

// dnsServices looks only where no tenant can make one.
func (f *finder) dnsServices(ctx context.Context) (services []*corev1.Service) {
	for _, namespace := range []string{metav1.NamespaceSystem, openShiftNamespace} {
		all, err := kube.ListIfAllowed[*corev1.Service](ctx, f.Cluster.Core("services", "").In(namespace))
		f.err = cmp.Or(f.err, err)
		services = append(services, slices.DeleteFunc(all, func(service *corev1.Service) bool {
			return service.Labels[dnsLabel] != kubeDNSName && service.Name != kubeDNSName && service.Name != "dns-default"
		})...)
	}
	return services
}

func (f *finder) findClusterDNS(ctx context.Context, services []*corev1.Service) {
	selected := false
	for _, service := range services {
		for _, w := range f.workloadsIn(ctx, service.Namespace) {
			if w.IsBehind(service) {
				selected = true
				f.addMounted(ctx, ClusterDNS, w)
			}
		}
	}
	for _, name := range usualCorefiles {
		if !selected && len(f.found.Of(ClusterDNS)) == 0 {
			f.add(ctx, ClusterDNS, f.configMap(ctx, model.Key{Namespace: metav1.NamespaceSystem, Name: name}))
		}
	}
}

// findNodeCache takes one outside kube-system only on the node's own network, where a tenant cannot put it.
func (f *finder) findNodeCache(ctx context.Context) {
	inSystem := f.workloadsIn(ctx, metav1.NamespaceSystem)
	for _, w := range inSystem {
		if w.Name == nodeCacheName || slices.Contains(nodeCacheLabels, w.Pod.Labels[dnsLabel]) {
			f.addMounted(ctx, NodeCache, w)
		}
	}
	if len(inSystem) == 0 { // the user may not list them
		f.add(ctx, NodeCache, f.configMap(ctx, model.Key{Namespace: metav1.NamespaceSystem, Name: nodeCacheName}))
	}
	labelled, err := f.Workloads(ctx, "", dnsLabel+" in ("+strings.Join(nodeCacheLabels, ",")+")")
	f.err = cmp.Or(f.err, err)
	for _, w := range labelled {
		if w.Namespace != metav1.NamespaceSystem && w.Pod.Spec.HostNetwork {
			f.addMounted(ctx, NodeCache, w)
		}
	}
}

// addMounted adds a workload's Corefile. kube-dns has none, and only its stub domains count.
func (f *finder) addMounted(ctx context.Context, role Role, w Workload) {
	var denied []model.Key
	for _, key := range w.configMaps() {
		configMap, known := f.readConfigMap(ctx, key)
		if configMap != nil && configMap.Data[CorefileKey] != "" {
			f.add(ctx, role, configMap)
			return
		}
		if !known {
			denied = append(denied, key)
		}
	}
	stubs := model.Key{Namespace: w.Namespace, Name: kubeDNSName}
	switch {
	case len(denied) > 0:
		err := fmt.Errorf("ConfigMap %s of %s: %w", denied[0], w, ErrUnreadable)
		f.found = append(f.found, &Install{Role: role, ConfigMap: missingConfigMap(denied[0]), Err: err})
	case role == ClusterDNS && slices.Contains(w.configMaps(), stubs):
		f.load(ctx, role, cmp.Or(f.configMap(ctx, stubs), missingConfigMap(stubs)))
	}
}

// add passes over a ConfigMap that is nil or has no Corefile.
func (f *finder) add(ctx context.Context, role Role, configMap *corev1.ConfigMap) *Install {
	if configMap == nil || configMap.Data[CorefileKey] == "" {
		return nil
	}
	return f.load(ctx, role, configMap)
}

func (f *finder) load(ctx context.Context, role Role, configMap *corev1.ConfigMap) *Install {
	key := kube.KeyOf(configMap)
	if slices.ContainsFunc(f.found, func(in *Install) bool { return kube.KeyOf(in.ConfigMap) == key }) {
		return nil
	}
	in := &Install{Role: role, ConfigMap: configMap}
	for _, w := range f.workloadsIn(ctx, key.Namespace) {
		if slices.Contains(w.configMaps(), key) {
			in.Workloads = append(in.Workloads, w)
		}
	}
	in.Err = f.parse(ctx, in)
	if in.Err != nil {
		f.Warn("going by the plugin's defaults, not by %v", in.Err)
	}
	f.found = append(f.found, in)
	return in
}

func (f *finder) workloadsIn(ctx context.Context, namespace string) []Workload {
	workloads, known := f.workloads[namespace]
	if !known && f.err == nil {
		workloads, f.err = f.Workloads(ctx, namespace, "")
		f.workloads[namespace] = workloads
	}
	return workloads
}

// configMap returns nil for one that is missing or may not be read.
func (f *finder) configMap(ctx context.Context, key model.Key) *corev1.ConfigMap {
	configMap, _ := f.readConfigMap(ctx, key)
	return configMap
}

// readConfigMap also reports whether a nil result is known to mean that there is none.
func (f *finder) readConfigMap(ctx context.Context, key model.Key) (configMap *corev1.ConfigMap, known bool) {
	if key.Name == "" || f.err != nil {
		return nil, false
	}
	configMap, err := f.Cluster.CoreV1().ConfigMaps(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err == nil {
		return configMap, true
	}
	if !kube.Gone(err) && !kube.Denied(err) {
		f.err = err
	}
	return nil, kube.Gone(err)
}

// missingConfigMap stands for one that a pod would mount if it existed. It has no UID.
func missingConfigMap(key model.Key) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
}
