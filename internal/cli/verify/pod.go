package verify

import (
	"context"
	"fmt"
	"strings"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// podScript waits for the name to give the address, since a cache on the way may have asked for it a moment too early.
const podScript = `for try in $(seq "$2"); do
  nslookup -type=a "$0" 2>&1 | grep -E "$1" && exit 0
  sleep 1
done
nslookup -type=a "$0"
exit 1`

// askFromPod checks a headless name from a pod that uses the cluster's DNS as any other does.
func (v *Verifier) askFromPod(ctx context.Context, name string) error {
	if !v.FromPod {
		v.Say("Not checked: that pods reach the plugin. --from-pod does that.")
		return nil
	}
	// The pod gives up well before the timeout, so that its log can say why it failed.
	tries := fmt.Sprint(max(1, int(v.Timeout.Seconds())/3))
	if err := v.createPod(ctx, nil, podScript, name, strings.Join(podAddrs, "|"), tries); err != nil {
		return err
	}
	_, err := v.await(ctx, "a pod resolves it", func(ctx context.Context) (string, error) {
		pod, err := v.endedPod(ctx)
		if err != nil {
			return "", err
		}
		if pod.Status.Phase == corev1.PodSucceeded {
			return "on the node " + pod.Spec.NodeName, nil
		}
		// The check has failed whether or not the log can be read.
		log, _ := v.podLog(ctx)
		return "", finalError{fmt.Errorf("it does not, and `kubectl clusterset diagnose` may tell why; nslookup says: %.300s",
			strings.Join(strings.Fields(log), " "))}
	})
	return err
}

// endedPod returns the throwaway pod, or an error if it has not ended yet.
func (v *Verifier) endedPod(ctx context.Context) (*corev1.Pod, error) {
	pod, err := v.Cluster.CoreV1().Pods(v.Cluster.Namespace).Get(ctx, v.name, metav1.GetOptions{})
	if err != nil {
		return nil, kube.Cause(err)
	}
	if phase := pod.Status.Phase; phase != corev1.PodSucceeded && phase != corev1.PodFailed {
		return nil, fmt.Errorf("the pod is still %s: raise --timeout, or name an image that its node can pull with --image", phase)
	}
	return pod, nil
}

func (v *Verifier) podLog(ctx context.Context) (string, error) {
	log, err := v.Cluster.CoreV1().Pods(v.Cluster.Namespace).GetLogs(v.name, &corev1.PodLogOptions{}).DoRaw(ctx)
	return string(log), err
}

// createPod starts a pod that runs a shell script with some arguments. It meets the restricted Pod Security Standard.
func (v *Verifier) createPod(ctx context.Context, further labels.Set, script string, args ...string) error {
	const nobody = 65534
	pod := &corev1.Pod{
		// A mesh's sidecar would accept every connection itself, and would keep the pod from ending.
		ObjectMeta: metav1.ObjectMeta{
			Name:        v.name,
			Labels:      labels.Merge(labels.Merge(marks.Labels(), labels.Set{"sidecar.istio.io/inject": "false"}), further),
			Annotations: map[string]string{"linkerd.io/inject": "disabled"},
		},
		Spec: corev1.PodSpec{
			RestartPolicy:                corev1.RestartPolicyNever,
			AutomountServiceAccountToken: new(false),
			NodeSelector:                 map[string]string{corev1.LabelOSStable: "linux"},
			// Nothing opens this gate, so a Service that selects the pod's labels sends it no traffic.
			ReadinessGates: []corev1.PodReadinessGate{{ConditionType: marks.Manager + "/never"}},
			Containers: []corev1.Container{{
				Name:    "ask",
				Image:   v.Image,
				Command: append([]string{"sh", "-c", script}, args...),
				SecurityContext: &corev1.SecurityContext{
					RunAsUser:                new(int64(nobody)),
					RunAsNonRoot:             new(true),
					AllowPrivilegeEscalation: new(false),
					Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
					SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
				},
			}},
		},
	}
	return createBuiltIn(ctx, &v.made, "Pod", v.Cluster.CoreV1().Pods(v.Cluster.Namespace), pod)
}
