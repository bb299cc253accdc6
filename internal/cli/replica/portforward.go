package replica

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/kube"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

// forwardTo opens a local port to a pod's DNS port, until ctx ends.
func forwardTo(ctx context.Context, s install.Target, pod *corev1.Pod) (Server, error) {
	dialer, err := dialerTo(s, pod)
	if err != nil {
		return Server{}, err
	}
	ready, failed := make(chan struct{}), make(chan error, 1)
	forwarder, err := portforward.NewOnAddressesForStreaming(
		dialer,
		[]string{"127.0.0.1"},
		[]string{fmt.Sprint(":", dnsPort(pod))},
		ctx.Done(),
		ready,
		io.Discard,
		io.Discard,
	)
	if err != nil {
		return Server{}, err
	}
	go func() { failed <- forwarder.ForwardPorts() }()
	select {
	case <-ctx.Done():
		return Server{}, ctx.Err()
	case err := <-failed:
		return Server{}, fmt.Errorf("cannot port-forward to pod %s: %w", pod.Name, err)
	case <-ready:
	}
	ports, err := forwarder.GetPorts()
	if err != nil {
		return Server{}, err
	}
	return Server{Address: fmt.Sprint("127.0.0.1:", ports[0].Local), Name: fmt.Sprintf("pod %s, by port-forward", kube.KeyOf(pod))}, nil
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}

// dialerTo tries WebSocket, which passes through more gateways, and then SPDY, which is all that Kubernetes 1.30 has by default.
func dialerTo(s install.Target, pod *corev1.Pod) (httpstream.Dialer, error) {
	url := s.Cluster.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("portforward").URL()
	transport, upgrader, err := spdy.RoundTripperFor(s.Config)
	if err != nil {
		return nil, err
	}
	tunnel, err := portforward.NewSPDYOverWebsocketDialerForStreaming(url, s.Config)
	if err != nil {
		return nil, err
	}
	direct := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, url)
	return portforward.NewFallbackDialerForStreaming(tunnel, direct, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	}), nil
}

func dnsPort(pod *corev1.Pod) int32 {
	for _, container := range pod.Spec.Containers {
		i := slices.IndexFunc(container.Ports, func(port corev1.ContainerPort) bool { return port.Name == "dns-tcp" })
		if i >= 0 {
			return container.Ports[i].ContainerPort
		}
	}
	return 53
}
