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
	kubeDNSName        = "kube-dns"
	openShiftNamespace = "openshift-dns"
)

// usualCorefiles name the ConfigMaps in kube-system to try if no readable DNS Service selects a workload.
var usualCorefiles = []string{"coredns", "rke2-coredns-rke2-coredns"}

// ErrUnreadable says that the user may not read a Corefile on the path from a pod to the plugin.
var ErrUnreadable = errors.New("you may not read it")

// finder holds the state of one FindInstalls. After its first error it reads no more ConfigMaps or workloads.
type finder struct {
	Target
	// workloads caches the workloads of each namespace that has been listed.
	workloads map[string][]Workload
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
	named := f.addNamed(ctx, s.Corefile)
	if named != nil && named.Loaded != nil && !named.Loaded.Has("kubernetes") && named.ConfigMap.Labels[nameLabel] != "clusterset" {
		named.Role = NodeCache
	}
	f.findCharts(ctx, location)
	services := f.systemServices(ctx)
	if s.Corefile == (model.Key{}) || (named != nil && named.Role == NodeCache) {
		f.findClusterDNS(ctx, services)
	}
	for _, in := range f.found.Of(ClusterDNS) {
		in.OnKubeadm = f.configMap(ctx, kubeadmConfig) != nil
		for _, service := range services {
			if isDNSService(service) || slices.ContainsFunc(in.Workloads, func(w Workload) bool { return w.IsBehind(service) }) {
				in.Addrs = append(in.Addrs, service.Spec.ClusterIPs...)
			}
		}
	}
	f.findNodeCaches(ctx, location)
	f.findLighthouse(ctx)
	f.fillInClusterID(ctx)
	slices.SortStableFunc(f.found, func(a, b *Install) int { return cmp.Compare(a.Role, b.Role) })
	return f.found, f.err
}

func (f *finder) findCharts(ctx context.Context, location Location) {
	configMaps, err := kube.ListIfAllowed[*corev1.ConfigMap](ctx, f.Cluster.Core("configmaps", ChartLabel))
	f.err = cmp.Or(f.err, err)
	for _, configMap := range keepInstalled(f.Target, location, "ConfigMap", configMaps) {
		// A hub may share the namespace, and its members write ConfigMaps whose names have a dot, which the chart's never do.
		if !strings.Contains(configMap.Name, ".") {
			f.add(ctx, Chart, configMap)
		}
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
			// A user who may not read the ClusterProperty goes by the Corefile alone.
			id, _ := readID()
			if model.IsClusterID(id) {
				settings.ClusterID = id
				settings.IDIsFromProperty = true
			}
		}
	}
}

// NoClusterDNS returns the error, with its fix, for a cluster whose own DNS was not found.
func (s Target) NoClusterDNS() error {
	if s.Corefile != (model.Key{}) {
		return fmt.Errorf("cannot read ConfigMap %s: name the one with the cluster's Corefile with --corefile", s.Corefile)
	}
	return errors.New("found no Corefile behind the cluster's DNS Service: name its ConfigMap with --corefile. " +
		"If the platform runs DNS itself and has no Corefile, as EKS Auto Mode does, either have the resolver behind that DNS " +
		"forward the zone to the chart's Service, made an internal load balancer, or run a CoreDNS of your own for pods to name in dnsConfig")
}

// systemServices lists the Services of the namespaces that can hold the cluster's DNS. No tenant can make a Service in those.
func (f *finder) systemServices(ctx context.Context) (services []*corev1.Service) {
	for _, namespace := range []string{metav1.NamespaceSystem, openShiftNamespace} {
		all, err := kube.ListIfAllowed[*corev1.Service](ctx, f.Cluster.Core("services", "").In(namespace))
		f.err = cmp.Or(f.err, err)
		services = append(services, all...)
	}
	return services
}

func isDNSService(service *corev1.Service) bool {
	return service.Labels[dnsLabel] == kubeDNSName || service.Name == kubeDNSName || service.Name == "dns-default"
}

func (f *finder) findClusterDNS(ctx context.Context, services []*corev1.Service) {
	selected := false
	for _, service := range services {
		for _, w := range f.workloadsIn(ctx, service.Namespace) {
			if isDNSService(service) && w.IsBehind(service) {
				selected = true
				f.addClusterDNS(ctx, w)
			}
		}
	}
	for _, name := range usualCorefiles {
		if !selected && len(f.found.Of(ClusterDNS)) == 0 {
			f.add(ctx, ClusterDNS, f.configMap(ctx, model.Key{Namespace: metav1.NamespaceSystem, Name: name}))
		}
	}
}

// addClusterDNS adds the Corefile that a workload loads. For kube-dns, which has none, it adds the ConfigMap with the stub domains.
func (f *finder) addClusterDNS(ctx context.Context, w Workload) {
	configMap, key, hidden := f.corefileOf(ctx, w)
	stubs := model.Key{Namespace: w.Namespace, Name: kubeDNSName}
	switch {
	case configMap != nil:
		f.keep(f.load(ctx, ClusterDNS, configMap, key))
	case len(hidden) > 0:
		f.keep(unreadable(ClusterDNS, w, hidden[0]))
	case slices.Contains(w.configMaps(), stubs):
		f.keep(f.load(ctx, ClusterDNS, cmp.Or(f.configMap(ctx, stubs), missingConfigMap(stubs)), ""))
	}
}

// corefileOf returns the ConfigMap with a workload's Corefile and its key there, or else the ConfigMaps that the user may not read.
func (f *finder) corefileOf(ctx context.Context, w Workload) (_ *corev1.ConfigMap, key string, hidden []model.Key) {
	for _, candidate := range w.corefileCandidates() {
		configMap, known := f.readConfigMap(ctx, candidate.configMap)
		if configMap != nil && configMap.Data[candidate.key] != "" {
			return configMap, candidate.key, nil
		}
		if !known {
			hidden = append(hidden, candidate.configMap)
		}
	}
	return nil, "", hidden
}

func unreadable(role Role, w Workload, configMap model.Key) *Install {
	return &Install{Role: role, ConfigMap: missingConfigMap(configMap), Err: fmt.Errorf("ConfigMap %s of %s: %w", configMap, w, ErrUnreadable)}
}

// addNamed adds the ConfigMap that the operator has named, if there is one, with the key that its pods load.
func (f *finder) addNamed(ctx context.Context, name model.Key) *Install {
	configMap := f.configMap(ctx, name)
	if configMap == nil {
		return nil
	}
	for _, w := range f.workloadsIn(ctx, name.Namespace) {
		for _, candidate := range w.corefileCandidates() {
			if candidate.configMap == name && configMap.Data[candidate.key] != "" {
				return f.keep(f.load(ctx, ClusterDNS, configMap, candidate.key))
			}
		}
	}
	return f.add(ctx, ClusterDNS, configMap)
}

// add loads and keeps a ConfigMap's Corefile. It returns nil if the ConfigMap is nil, or has nothing under the usual key.
func (f *finder) add(ctx context.Context, role Role, configMap *corev1.ConfigMap) *Install {
	if configMap == nil || configMap.Data[CorefileKey] == "" {
		return nil
	}
	return f.keep(f.load(ctx, role, configMap, CorefileKey))
}

func (f *finder) load(ctx context.Context, role Role, configMap *corev1.ConfigMap, key string) *Install {
	in := &Install{Role: role, ConfigMap: configMap, Key: key}
	for _, w := range f.workloadsIn(ctx, configMap.Namespace) {
		if slices.Contains(w.configMaps(), kube.KeyOf(configMap)) {
			in.Workloads = append(in.Workloads, w)
		}
	}
	in.Err = f.parse(ctx, in)
	return in
}

// keep adds an install to those that were found. It returns nil if that ConfigMap is among them already.
func (f *finder) keep(in *Install) *Install {
	if slices.ContainsFunc(f.found, func(other *Install) bool { return kube.KeyOf(other.ConfigMap) == kube.KeyOf(in.ConfigMap) }) {
		return nil
	}
	if in.Err != nil && !errors.Is(in.Err, ErrUnreadable) {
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

// configMap returns nil for a ConfigMap that is missing, or that the user may not read.
func (f *finder) configMap(ctx context.Context, key model.Key) *corev1.ConfigMap {
	configMap, _ := f.readConfigMap(ctx, key)
	return configMap
}

// readConfigMap is configMap that also tells those two cases apart: known is false if the ConfigMap could not be read.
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

// missingConfigMap stands for a ConfigMap that a pod would mount if it existed. It has no UID, by which an edit knows to create it.
func missingConfigMap(key model.Key) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
}
