package install

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// HubSecret is the Secret with a member's credential for its hub.
type HubSecret struct {
	credential.Credential

	Key       model.Key
	Object    *corev1.Secret // nil if it is missing
	Err       error          // why the credential cannot be read
	MountedBy []Workload
}

// JoinedID returns the ID that the cluster has joined its hub with, or "".
func (s Target) JoinedID() string {
	if s.HubSecret == nil {
		return ""
	}
	return s.HubSecret.ClusterID
}

// FindHubSecret returns the Secret that the chart's pods mount, or else the one from `join`, or nil.
func (s Target) FindHubSecret(ctx context.Context) (*HubSecret, error) {
	workloads, err := s.Workloads(ctx, "", "app.kubernetes.io/name in (clusterset, clusterset-controller)")
	if err != nil {
		return nil, err
	}
	workloads = slices.DeleteFunc(workloads, func(w Workload) bool { return hubSecretOf(w) == "" })
	if len(workloads) > 0 {
		return s.readMounted(ctx, workloads)
	}
	secrets, err := kube.ListIfAllowed[*corev1.Secret](ctx, s.Cluster.Core("secrets", marks.Ours+","+marks.Joined))
	if len(secrets) == 0 {
		return nil, err
	}
	found := &HubSecret{Key: kube.KeyOf(secrets[0]), Object: secrets[0]}
	found.Credential, found.Err = credential.FromSecret(found.Object, "")
	return found, nil
}

func (s Target) readMounted(ctx context.Context, workloads []Workload) (*HubSecret, error) {
	found := &HubSecret{Key: model.Key{Namespace: workloads[0].Namespace, Name: hubSecretOf(workloads[0])}, MountedBy: workloads}
	secret, err := s.Cluster.CoreV1().Secrets(found.Key.Namespace).Get(ctx, found.Key.Name, metav1.GetOptions{})
	if kube.Gone(err) || kube.Denied(err) {
		found.Err = err
		return found, nil
	}
	if err != nil {
		return nil, err
	}
	s.Warn = func(string, ...any) {} // the command reads the Corefiles again, and warns then
	installs, err := s.FindInstalls(ctx)
	if err != nil {
		return nil, err
	}
	context := installs.Settings().Hub.Context
	for _, w := range workloads {
		context = cmp.Or(context, flagOf(w, "--hub-context"))
	}
	found.Object = secret
	found.Credential, found.Err = credential.FromSecret(secret, context)
	return found, nil
}

func hubSecretOf(w Workload) string {
	for _, volume := range w.Pod.Spec.Volumes {
		if volume.Name == "hub" && volume.Secret != nil {
			return volume.Secret.SecretName
		}
	}
	return ""
}

func flagOf(w Workload, flag string) string {
	for _, arg := range w.Pod.Spec.Containers[0].Args {
		value, found := strings.CutPrefix(arg, flag+"=")
		if found {
			return value
		}
	}
	return ""
}

// OptionalTimeout bounds a read of a cluster that a command can do without, and that may be dead.
const OptionalTimeout = 10 * time.Second
