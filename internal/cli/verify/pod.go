package verify

import (
	"context"
	"fmt"
	"strings"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	pods := v.Cluster.CoreV1().Pods(v.Cluster.Namespace)
	if err := createBuiltIn(ctx, &v.made, "Pod", pods, v.pod(name)); err != nil {
		return err
	}
	_, err := v.await(ctx, "a pod resolves it", func(ctx context.Context) (string, error) {
		pod, err := pods.Get(ctx, v.name, metav1.GetOptions{})
		if err != nil {
			return "", kube.Cause(err)
		}
		switch pod.Status.Phase {
		case corev1.PodSucceeded:
			return "on the node " + pod.Spec.NodeName, nil
		case corev1.PodFailed:
			// The check has failed whether or not the log can be read.
			log, _ := pods.GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(ctx)
			return "", finalError{fmt.Errorf("it does not, and `kubectl clusterset diagnose` may tell why; nslookup says: %.300s",
				strings.Join(strings.Fields(string(log)), " "))}
		}
		return "", fmt.Errorf("the pod is still %s: raise --timeout, or name an image that its node can pull with --image", pod.Status.Phase)
	})
	return err
}

// pod returns a pod that looks a name up, and that meets the restricted Pod Security Standard.
// It gives up well before the timeout, so that its log can say why it failed.
func (v *Verifier) pod(dnsName string) *corev1.Pod {
	const nobody = 65534
	tries := fmt.Sprint(max(1, int(v.Timeout.Seconds())/3))
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: v.name, Labels: marks.Labels()},
		Spec: corev1.PodSpec{
			RestartPolicy:                corev1.RestartPolicyNever,
			AutomountServiceAccountToken: new(false),
			NodeSelector:                 map[string]string{corev1.LabelOSStable: "linux"},
			Containers: []corev1.Container{{
				Name:    "ask",
				Image:   v.Image,
				Command: []string{"sh", "-c", podScript, dnsName, strings.Join(podAddrs, "|"), tries},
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
}
