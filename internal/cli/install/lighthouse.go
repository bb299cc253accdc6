package install

import (
	"context"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/kube"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These are the names of the Deployments that Submariner makes.
const (
	LighthouseAgent    = "submariner-lighthouse-agent"
	LighthouseDNS      = "submariner-lighthouse-coredns"
	SubmarinerOperator = "submariner-operator"
)

// Deployments returns the Deployments of one name, in every namespace.
func (s Target) Deployments(ctx context.Context, name string) ([]*appsv1.Deployment, error) {
	return kube.List[*appsv1.Deployment](ctx, s.Cluster.Collect(s.Cluster.AppsV1().RESTClient(), "deployments", "").Named(name))
}

// PodsOf returns a Deployment's pods that have not ended.
func (s Target) PodsOf(ctx context.Context, deployment *appsv1.Deployment) ([]*corev1.Pod, error) {
	pods := s.Cluster.Core("pods", metav1.FormatLabelSelector(deployment.Spec.Selector)).In(deployment.Namespace)
	pods.Fields = "status.phase!=Succeeded,status.phase!=Failed"
	return kube.List[*corev1.Pod](ctx, pods)
}

// lighthouseKey is where Submariner's operator writes its blocks in a ConfigMap for custom ones.
const lighthouseKey = "lighthouse.server"

// findLighthouse sets LighthouseAddrs on each server between a pod and the plugin, by which their blocks for Lighthouse are recognised.
func (f *finder) findLighthouse(ctx context.Context) {
	hops := slices.DeleteFunc(f.found.OnTheWay(), func(in *Install) bool { return in.Loaded == nil })
	if len(hops) == 0 || f.err != nil {
		return
	}
	var services []*corev1.Service
	services, f.err = kube.ListIfAllowed[*corev1.Service](ctx, f.Cluster.Core("services", "").Named(LighthouseDNS))
	var addrs []string
	for _, service := range services {
		addrs = append(addrs, service.Spec.ClusterIPs...)
	}
	for _, in := range hops {
		if !in.Untrusted {
			addrs = append(addrs, in.operatorsTargets()...)
		}
	}
	for _, in := range hops {
		in.LighthouseAddrs = addrs
	}
}

// operatorsTargets returns the addresses to which the blocks in Submariner's own key forward. Those are Lighthouse's even if its Service
// is gone.
func (in *Install) operatorsTargets() (targets []string) {
	for _, source := range in.Sources() {
		if source.Key != lighthouseKey {
			continue
		}
		file, err := corefile.Parse(source.Key, source.Text)
		if err != nil {
			continue
		}
		for _, block := range file.Blocks {
			targets = append(targets, block.ForwardTargets()...)
		}
	}
	return targets
}

// LighthouseZones returns the zones that the Corefile, with its imports, forwards to Lighthouse's DNS.
func (in *Install) LighthouseZones() []string {
	if in.Loaded == nil {
		return nil
	}
	return in.Loaded.LighthouseZones(in.LighthouseAddrs)
}

// AsksLighthouse reports whether the Corefile sends any query to Lighthouse's DNS, by Lighthouse's blocks or by the user's own.
func (in *Install) AsksLighthouse() bool {
	return len(in.LighthouseZones()) > 0 || (in.Loaded != nil && in.Loaded.ForwardsTo(in.LighthouseAddrs))
}
