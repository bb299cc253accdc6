package install

import (
	"context"

	"github.com/clusterset/clusterset/internal/kube"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The Deployments that Submariner makes.
const (
	LighthouseAgent    = "submariner-lighthouse-agent"
	LighthouseDNS      = "submariner-lighthouse-coredns"
	SubmarinerOperator = "submariner-operator"
)

// Deployments returns those of one name, in any namespace.
func (s Target) Deployments(ctx context.Context, name string) ([]*appsv1.Deployment, error) {
	return kube.List[*appsv1.Deployment](ctx, s.Cluster.Collect(s.Cluster.AppsV1().RESTClient(), "deployments", "").Named(name))
}

// PodsOf returns a Deployment's pods that have not ended.
func (s Target) PodsOf(ctx context.Context, deployment *appsv1.Deployment) ([]*corev1.Pod, error) {
	pods := s.Cluster.Core("pods", metav1.FormatLabelSelector(deployment.Spec.Selector)).In(deployment.Namespace)
	pods.Fields = "status.phase!=Succeeded,status.phase!=Failed"
	return kube.List[*corev1.Pod](ctx, pods)
}
