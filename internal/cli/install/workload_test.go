package install

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestOnlyImagesThatAreKnownToLackThePluginAreStock(t *testing.T) {
	t.Parallel()
	for image, want := range map[string]bool{
		"registry.k8s.io/coredns/coredns:v1.12.1":       true,
		"registry.k8s.io/dns/k8s-dns-node-cache:1.26.4": true,
		"coredns/coredns@sha256:0123":                   true,
		"rancher/mirrored-coredns-coredns:1.12.3":       true,
		"registry.example/eks/coredns:v1.11.4":          true,
		"registry.example/platform/coredns:1.15.0":      false,
		"localhost/clusterset:0.1.0":                    false,
	} {
		var w Workload
		w.Pod.Spec.Containers = []corev1.Container{{Name: "sidecar", Image: "coredns/coredns:1"}, {Name: "coredns", Image: image}}
		if w.HasStockImage() != want {
			t.Errorf("%s: stock is %t", image, !want)
		}
	}
}
