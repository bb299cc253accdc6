package install

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// HubSecret is the Secret that a member's pods mount for its hub. For a federated member it stands for the ConfigMap that they mount
// instead.
type HubSecret struct {
	// Credential is the one in use, which may come from Own. Its Kind is always that of the mounted kubeconfig.
	credential.Credential

	Key model.Key
	// Object is nil if the Secret is missing, and for a federated member.
	Object *corev1.Secret
	// Own is the member's own Secret, or nil.
	Own *corev1.Secret
	// Err says why the credential cannot be read.
	Err       error
	MountedBy []Workload
}

// IsUntraded reports whether the credential in use is still the invitation.
func (h *HubSecret) IsUntraded() bool { return h.Kind == credential.Invitation && h.From == "" }

// IsOwnAlone reports whether only the member's own Secret was found, as after Git has removed the invitation. No pod may mount that one.
func (h *HubSecret) IsOwnAlone() bool { return h.Key.Name == marks.OwnCredential }

// OwnKey names the Secret in which the member keeps the token that it has traded its invitation for.
func (h *HubSecret) OwnKey() model.Key {
	return model.Key{Namespace: h.Key.Namespace, Name: marks.OwnCredential}
}

// JoinedID returns the ID that the cluster has joined its hub with, or "".
func (s Target) JoinedID() string {
	if s.HubSecret == nil {
		return ""
	}
	return s.HubSecret.ClusterID
}

// FindHubSecret returns the Secret that the chart's pods mount, or else one that `join` or `invite` has made. It returns nil if there is
// neither.
func (s Target) FindHubSecret(ctx context.Context) (*HubSecret, error) {
	location, err := s.Locate(ctx)
	if err != nil {
		return nil, err
	}
	workloads, err := s.workloadsAt(ctx, location, eitherProgram)
	if err != nil {
		return nil, err
	}
	workloads = slices.DeleteFunc(workloads, func(w Workload) bool { return hubVolumeOf(w).name == "" })
	if len(workloads) == 0 {
		return s.findUnmounted(ctx, location)
	}
	volume := hubVolumeOf(workloads[0])
	found := &HubSecret{Key: model.Key{Namespace: workloads[0].Namespace, Name: volume.name}, MountedBy: workloads}
	if volume.audience != "" {
		err = s.readFederated(ctx, found, volume.audience)
	} else {
		err = s.readMounted(ctx, found)
	}
	if kube.Gone(err) || kube.Denied(err) {
		found.Err = err
	} else if err != nil {
		return nil, err
	}
	return found, s.ReadOwn(ctx, found)
}

func (s Target) findUnmounted(ctx context.Context, location Location) (*HubSecret, error) {
	secrets, err := kube.ListIfAllowed[*corev1.Secret](ctx, s.Cluster.Core("secrets", marks.Ours+","+marks.Joined))
	secrets = keepInstalled(s, location, "Secret", secrets)
	if len(secrets) == 0 {
		return nil, err
	}
	// The member's own Secret is taken only if there is no other.
	secret := secrets[max(0, slices.IndexFunc(secrets, func(secret *corev1.Secret) bool { return secret.Name != marks.OwnCredential }))]
	found := &HubSecret{Key: kube.KeyOf(secret), Object: secret}
	found.Credential, found.Err = credential.FromSecret(secret, "")
	return found, s.ReadOwn(ctx, found)
}

// ReadOwn reads the member's own Secret into found, and puts the token or the CA that it holds in place of the mounted one.
func (s Target) ReadOwn(ctx context.Context, found *HubSecret) error {
	secret, err := s.Cluster.CoreV1().Secrets(found.Key.Namespace).Get(ctx, marks.OwnCredential, metav1.GetOptions{})
	if kube.Denied(err) && found.Kind == credential.Invitation {
		found.Err = err
		found.Token = ""
	}
	if kube.Gone(err) || kube.Denied(err) {
		return nil
	}
	if err != nil {
		return err
	}
	found.Own = secret
	// An own Secret that cannot be parsed counts as empty, since the member will replace it.
	own, _ := credential.FromSecret(secret, "")
	kind := found.Kind
	found.Credential = found.With(own)
	found.Kind = kind
	return nil
}

func (s Target) readMounted(ctx context.Context, found *HubSecret) error {
	secret, err := s.Cluster.CoreV1().Secrets(found.Key.Namespace).Get(ctx, found.Key.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	// The command reads the Corefiles again later, and would otherwise warn twice.
	s.Warn = func(string, ...any) {}
	installs, err := s.FindInstalls(ctx)
	if err != nil {
		return err
	}
	context := installs.Settings().Hub.Context
	for _, w := range found.MountedBy {
		context = cmp.Or(context, w.Flag("--hub-context"))
	}
	found.Object = secret
	found.Credential, found.Err = credential.FromSecret(secret, context)
	return nil
}

// readFederated reads a federated member's ConfigMap. It also has the cluster issue a token like the pods', if the user may ask for one.
func (s Target) readFederated(ctx context.Context, found *HubSecret, audience string) error {
	found.Kind = credential.Federated
	configMap, err := s.Cluster.CoreV1().ConfigMaps(found.Key.Namespace).Get(ctx, found.Key.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	found.Credential, found.Err = credential.Read([]byte(configMap.Data[credential.SecretKey]), "", "the ConfigMap "+found.Key.String())
	if found.Err == nil {
		found.Token, found.Err = s.issueToken(ctx, found.MountedBy[0].Account(), audience)
	}
	return nil
}

func (s Target) issueToken(ctx context.Context, account model.Key, audience string) (string, error) {
	const shortestSeconds = 600
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{Audiences: []string{audience}, ExpirationSeconds: new(int64(shortestSeconds))},
	}
	request, err := s.Cluster.CoreV1().ServiceAccounts(account.Namespace).CreateToken(ctx, account.Name, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return request.Status.Token, nil
}

// hubVolume is what the pods mount for the hub. It names a Secret or, if it has the audience of a projected token, a ConfigMap.
type hubVolume struct{ name, audience string }

func hubVolumeOf(w Workload) (found hubVolume) {
	for _, volume := range w.Pod.Spec.Volumes {
		if volume.Name != "hub" {
			continue
		}
		if volume.Secret != nil {
			return hubVolume{name: volume.Secret.SecretName}
		}
		for _, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
			found.name = cmp.Or(found.name, ptr.Deref(source.ConfigMap, corev1.ConfigMapProjection{}).Name)
			found.audience = cmp.Or(found.audience, ptr.Deref(source.ServiceAccountToken, corev1.ServiceAccountTokenProjection{}).Audience)
		}
	}
	return found
}

// OptionalTimeout bounds a read of a cluster that a command can do without, and that may be dead.
const OptionalTimeout = 10 * time.Second
