package install

import (
	"cmp"
	"context"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// usualNodeCache is the ConfigMap of NodeLocal DNS, which is tried for a user who may not list DaemonSets.
var usualNodeCache = model.Key{Namespace: metav1.NamespaceSystem, Name: "node-local-dns"}

// findNodeCaches finds the DaemonSets that stand between pods and the cluster's DNS, whatever they are called.
func (f *finder) findNodeCaches(ctx context.Context, location Location) {
	daemonSets, err := f.daemonSets(ctx, "", "")
	f.err = cmp.Or(f.err, err)
	inSystem := f.workloadsIn(ctx, metav1.NamespaceSystem)
	if len(inSystem) == 0 {
		f.add(ctx, NodeCache, f.configMap(ctx, usualNodeCache))
	}
	for _, w := range inSystem {
		if w.Kind == kindDaemonSet {
			f.addIfNodeCache(ctx, w, true)
		}
	}
	for _, w := range daemonSets {
		mayTakeQueries := w.Pod.Spec.HostNetwork || w.Flag("-localip") != ""
		if w.Namespace != metav1.NamespaceSystem && mayTakeQueries {
			f.addIfNodeCache(ctx, w, !location.Guessed && location.Has(w.Namespace))
		}
	}
}

func (f *finder) addIfNodeCache(ctx context.Context, w Workload, trusted bool) {
	var in *Install
	switch configMap, key, hidden := f.corefileOf(ctx, w); {
	case configMap != nil:
		in = f.load(ctx, NodeCache, configMap, key)
	case len(hidden) > 0:
		in = unreadable(NodeCache, w, hidden[0])
	default:
		return
	}
	if !trusted {
		in.Untrusted, in.Settings = true, nil
	}
	if (in.Loaded == nil && w.servesDNS()) || (in.Loaded != nil && f.found.isCachedBy(in)) {
		f.keep(in)
	}
}

// isCachedBy reports whether a Corefile forwards the cluster's own names, which is what makes a DaemonSet a cache on the node.
func (all All) isCachedBy(in *Install) bool {
	if in.Loaded.Has("kubernetes") {
		return false
	}
	for _, block := range in.Loaded.Blocks {
		route := corefile.Route{Targets: block.ForwardTargets()}
		if route.Reaches(all.ClusterDNSAddrs()) || (len(route.Targets) > 0 && slices.ContainsFunc(all.Domains(), block.Serves)) {
			return true
		}
	}
	return false
}

// servesDNS guesses from a workload's ports and flags whether it is a DNS server. It is used only if the Corefile cannot be read.
func (w Workload) servesDNS() bool {
	const dnsPort = 53
	return slices.ContainsFunc(w.container().Ports, func(port corev1.ContainerPort) bool { return port.ContainerPort == dnsPort }) ||
		w.Flag("-localip") != ""
}
