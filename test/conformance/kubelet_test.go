//go:build linux

package conformance

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/test/bed"
	"github.com/clusterset/clusterset/test/node"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const nodeName = "node"

// kubelet stands in for the scheduler and the kubelet.
// A pod is a network namespace, and its containers' commands run there with this machine's programs.
type kubelet struct {
	*member
	t       *testing.T
	mu      sync.Mutex
	pods    map[model.Key]*sandbox
	started int
}

type sandbox struct {
	*node.Host
	containers []*exec.Cmd
}

func startKubelet(t *testing.T, m *member) {
	t.Helper()
	k := &kubelet{member: m, t: t, pods: map[model.Key]*sandbox{}}
	m.ServeKubelet(nodeName, bed.Kubelet{Command: func(pod model.Key, args []string) (*exec.Cmd, error) {
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.pods[pod] == nil {
			return nil, fmt.Errorf("%s is not running", pod)
		}
		return k.pods[pod].Command(args...), nil
	}})
	keepRunning(t, k.sync)
}

func (k *kubelet) sync(ctx context.Context) error {
	pods, err := kube.List[*corev1.Pod](ctx, k.Core("pods", ""))
	for _, pod := range pods {
		api := k.CoreV1().Pods(pod.Namespace)
		switch {
		case pod.DeletionTimestamp != nil:
			k.stop(kube.KeyOf(pod))
			err = errors.Join(err, api.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0)))
		case pod.Spec.NodeName == "":
			binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: nodeName}}
			err = errors.Join(err, api.Bind(ctx, binding, metav1.CreateOptions{}))
		case pod.Status.Phase != corev1.PodRunning:
			err = errors.Join(err, k.start(ctx, pod))
		}
	}
	return err
}

func (k *kubelet) start(ctx context.Context, pod *corev1.Pod) error {
	// An earlier try may have started the pod and then lost its status update.
	k.stop(kube.KeyOf(pod))
	k.started++
	addrs := k.addrs(
		fmt.Sprintf("10.%d.%d.%d", k.number, k.started/100, 100+k.started%100),
		fmt.Sprintf("fd00:10:%d::%x", k.number, 0x1000+k.started),
	)
	host, err := node.NewHost(k.t, k.host, addrs...)
	if err != nil {
		return err
	}
	host.UseDNS(k.dnsAddr, pod.Namespace)
	box := &sandbox{Host: host}
	for _, container := range pod.Spec.Containers {
		command := host.Command(slices.Concat(container.Command, container.Args)...)
		command.Env = os.Environ()
		for _, variable := range container.Env {
			from := variable.ValueFrom
			if from != nil && from.FieldRef != nil && from.FieldRef.FieldPath == "status.podIPs" {
				variable.Value = strings.Join(addrs, ",")
			}
			command.Env = append(command.Env, variable.Name+"="+variable.Value)
		}
		if err := command.Start(); err != nil {
			return err
		}
		box.containers = append(box.containers, command)
	}
	k.mu.Lock()
	k.pods[kube.KeyOf(pod)] = box
	k.mu.Unlock()

	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, PodIP: addrs[0], Conditions: []corev1.PodCondition{
		{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()},
	}}
	for _, addr := range addrs {
		pod.Status.PodIPs = append(pod.Status.PodIPs, corev1.PodIP{IP: addr})
	}
	_, err = k.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

func (k *kubelet) stop(pod model.Key) {
	k.mu.Lock()
	defer k.mu.Unlock()
	box := k.pods[pod]
	if box != nil {
		for _, container := range box.containers {
			_ = container.Process.Kill()
			_ = container.Wait()
		}
	}
	delete(k.pods, pod)
}
