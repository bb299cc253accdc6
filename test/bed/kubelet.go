package bed

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"time"

	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cri-streaming/pkg/streaming/portforward"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
	utilexec "k8s.io/utils/exec"
)

// Kubelet is the part of a kubelet that the API server calls. A test sets the functions that it needs.
type Kubelet struct {
	// Command serves pods/exec, Dial serves pods/portforward, and Log serves pods/log.
	Command func(pod model.Key, args []string) (*exec.Cmd, error)
	Dial    func(port int32) (net.Conn, error)
	Log     func() string
}

// ServeKubelet makes k the kubelet of a node that exists.
func (c *Cluster) ServeKubelet(name string, k Kubelet) {
	c.t.Helper()
	routes := http.NewServeMux()
	routes.HandleFunc("/containerLogs/", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, k.Log()) })
	routes.HandleFunc("/portForward/", func(w http.ResponseWriter, r *http.Request) {
		portforward.ServePortForward(w, r, k, "", "", &portforward.V4Options{}, time.Minute, time.Minute, portforward.SupportedProtocols)
	})
	routes.HandleFunc("/exec/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		options, err := remotecommand.NewOptions(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		remotecommand.ServeExec(w, r, k, r.PathValue("namespace")+"/"+r.PathValue("pod"), "", "", r.URL.Query()["command"],
			options, time.Minute, time.Minute, remotecommand.SupportedStreamingProtocols)
	})
	server := httptest.NewTLSServer(routes)
	c.t.Cleanup(server.Close)

	node, err := c.CoreV1().Nodes().Get(c.t.Context(), name, metav1.GetOptions{})
	Must(c.t, err)
	node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeHostName, Address: "127.0.0.1"})
	node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(server.Listener.Addr().(*net.TCPAddr).Port)
	_, err = c.CoreV1().Nodes().UpdateStatus(c.t.Context(), node, metav1.UpdateOptions{})
	Must(c.t, err)
}

// ExecInContainer implements remotecommand.Executor. As on a terminal, both of the command's outputs go to one stream.
func (k Kubelet) ExecInContainer(
	_ context.Context,
	pod, _, _ string,
	args []string,
	_ io.Reader,
	out, _ io.WriteCloser,
	_ bool,
	_ <-chan remotecommand.TerminalSize,
	_ time.Duration,
) error {
	command, err := k.Command(Key(pod), args)
	if err != nil {
		return err
	}
	command.Stdout, command.Stderr = out, out
	err = command.Run()
	if command.ProcessState != nil && err != nil {
		return utilexec.CodeExitError{Err: err, Code: command.ProcessState.ExitCode()}
	}
	return err
}

// PortForward implements portforward.PortForwarder.
func (k Kubelet) PortForward(_ context.Context, _, _ string, port int32, stream io.ReadWriteCloser) error {
	conn, err := k.Dial(port)
	if err != nil {
		return fmt.Errorf("port %d: %w", port, err)
	}
	go func() {
		_, _ = io.Copy(conn, stream)
		_ = conn.Close()
	}()
	_, _ = io.Copy(stream, conn)
	return nil
}
