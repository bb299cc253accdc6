//go:build linux

package netns

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/test/bed"
	"github.com/clusterset/clusterset/test/node"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// runPods does a kubelet's job for pods that run to their end, with BusyBox as each one's image.
func runPods(t *testing.T, cluster *bed.Cluster, host *node.Host) {
	t.Helper()
	var log atomic.Pointer[string]
	cluster.CreateNode("node", "a")
	cluster.ServeKubelet("node", bed.Kubelet{Log: func() string { return *log.Load() }})
	busybox, programs := bed.Tool(t, "busybox"), t.TempDir()
	bed.Run(t, host.Command(busybox, "--install", "-s", programs))
	pods := cluster.CoreV1().Pods("default")
	runPod := func(pod corev1.Pod) {
		binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: "node"}}
		_ = pods.Bind(t.Context(), binding, metav1.CreateOptions{})
		output, err := host.Command(append([]string{"env", "PATH=" + programs}, pod.Spec.Containers[0].Command...)...).CombinedOutput()
		log.Store(new(string(output)))
		pod.ResourceVersion = ""
		pod.Status.Phase = map[bool]corev1.PodPhase{true: corev1.PodSucceeded, false: corev1.PodFailed}[err == nil]
		// If this update is lost, the command says that the pod is pending, and the test fails.
		_, _ = pods.UpdateStatus(t.Context(), &pod, metav1.UpdateOptions{})
	}
	go func() {
		for run.Sleep(t.Context(), 100*time.Millisecond) {
			pending, _ := pods.List(t.Context(), metav1.ListOptions{FieldSelector: "status.phase=Pending"})
			for _, pod := range pending.Items {
				runPod(pod)
			}
		}
	}()
}

func TestVerifyFromAPodTestsTheForwardingRule(t *testing.T) {
	t.Parallel()
	const clusterDNS, plugin = "192.168.0.50", "192.168.0.51"
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	cluster.Kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
	bed.StartCoreDNS(t, node.Corefile(plugin, cluster, bed.Plugin("kubeconfig "+cluster.Kubeconfig)))
	front := bed.StartCoreDNS(t, node.Corefile(clusterDNS, cluster, ""))
	pod := node.MustHost(t, nil, "10.50.0.1")
	pod.UseDNS(clusterDNS, "default")
	runPods(t, cluster, pod)

	cluster.ExpectCLI(0, "verify --server "+plugin, "Not checked: that pods reach the plugin")
	cluster.ExpectCLI(1, "verify --from-pod --timeout 20s --server "+plugin, "FAIL +a pod resolves it: it does not.*nslookup says")
	front.Stop()
	bed.StartCoreDNS(t, node.Corefile(clusterDNS, cluster, "forward clusterset.local "+plugin))
	cluster.ExpectCLI(0, "verify --from-pod --server "+plugin, "ok +a pod resolves it: on the node node")
	bed.Must(t, bed.Equal("pods left", strings.TrimSpace(cluster.Kubectl("get", "pods", "-o", "name")), ""))
}
