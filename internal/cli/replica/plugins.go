package replica

import (
	"context"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/dns/config"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
)

// AskForPlugin runs `coredns -plugins` in one pod of each image that a workload runs, and notes the results in w.Asked. An image whose
// pod cannot be asked is left out.
func AskForPlugin(ctx context.Context, s install.Target, w *install.Workload) {
	pods, _ := runningPods(ctx, s, &install.Install{Workloads: []install.Workload{*w}})
	w.Asked = map[string]bool{}
	tried := map[string]bool{}
	for _, pod := range pods {
		container := install.DNSContainer(pod.Spec)
		if tried[container.Image] {
			continue
		}
		tried[container.Image] = true
		listing, err := listPlugins(ctx, s, pod, container)
		// Older releases of CoreDNS put "dns." before each name.
		plugins := strings.Fields(strings.ReplaceAll(listing, "dns.", ""))
		if err == nil && slices.Contains(plugins, "kubernetes") {
			w.Asked[container.Image] = slices.Contains(plugins, config.Directive)
		}
	}
}

func listPlugins(ctx context.Context, s install.Target, pod *corev1.Pod, container corev1.Container) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, podTimeout)
	defer cancel()
	program := "/coredns"
	if len(container.Command) > 0 && path.Base(container.Command[0]) == "coredns" {
		program = container.Command[0]
	}
	options := &corev1.PodExecOptions{Container: container.Name, Command: []string{program, "-plugins"}, Stdout: true}
	url := s.Cluster.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("exec").VersionedParams(options, scheme.ParameterCodec).URL()
	executor, err := remotecommand.NewWebSocketExecutor(s.Config, http.MethodGet, url.String())
	if err != nil {
		return "", err
	}
	var listing strings.Builder
	if err := executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: &listing}); err != nil {
		return "", err
	}
	return listing.String(), nil
}
