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

// HubSecret is the Secret with a member's credential for its hub, or the ConfigMap of one that has a federated identity.
type HubSecret struct {
	credential.Credential // the one in use, with the Kind of the one that is mounted

	Key       model.Key
	Object    *corev1.Secret // nil if it is missing, or a ConfigMap
	Own       *corev1.Secret // the one that the member keeps beside it, or nil
	Err       error          // why the credential cannot be read
	MountedBy []Workload
}

// IsUntraded reports whether the credential in use is still the invitation.
func (h *HubSecret) IsUntraded() bool { return h.Kind == credential.Invitation && h.From == "" }

// IsOwnAlone reports whether the member's own Secret is all that was found. No pod can mount that.
func (h *HubSecret) IsOwnAlone() bool { return h.Key.Name == marks.OwnCredential }

// OwnKey returns that of the Secret that the member keeps for itself.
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

// FindHubSecret returns the Secret that the chart's pods mount, or else the one from `join` or `invite`, or nil.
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
	var found *HubSecret
	switch {
	case len(workloads) == 0:
		found, err = s.findUnmounted(ctx, location)
	case hubVolumeOf(workloads[0]).audience != "":
		found, err = s.readFederated(ctx, workloads)
	default:
		found, err = s.readMounted(ctx, workloads)
	}
	if found == nil || err != nil {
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
	// The member's own is all that is left once Git has removed the other.
	secret := secrets[max(0, slices.IndexFunc(secrets, func(secret *corev1.Secret) bool { return secret.Name != marks.OwnCredential }))]
	found := &HubSecret{Key: kube.KeyOf(secret), Object: secret}
	found.Credential, found.Err = credential.FromSecret(secret, "")
	return found, nil
}

// ReadOwn adds the Secret that the member keeps for itself.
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
	own, _ := credential.FromSecret(secret, "") // the member replaces one that cannot be read
	kind := found.Kind
	found.Credential = found.With(own)
	found.Kind = kind
	return nil
}

func (s Target) readMounted(ctx context.Context, workloads []Workload) (*HubSecret, error) {
	found := &HubSecret{Key: model.Key{Namespace: workloads[0].Namespace, Name: hubVolumeOf(workloads[0]).name}, MountedBy: workloads}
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
		context = cmp.Or(context, w.Flag("--hub-context"))
	}
	found.Object = secret
	found.Credential, found.Err = credential.FromSecret(secret, context)
	return found, nil
}

// readFederated has the cluster issue a token like the pods', if the user may ask for one.
func (s Target) readFederated(ctx context.Context, workloads []Workload) (*HubSecret, error) {
	volume := hubVolumeOf(workloads[0])
	found := &HubSecret{Key: model.Key{Namespace: workloads[0].Namespace, Name: volume.name}, MountedBy: workloads}
	found.Kind = credential.Federated
	configMap, err := s.Cluster.CoreV1().ConfigMaps(found.Key.Namespace).Get(ctx, found.Key.Name, metav1.GetOptions{})
	if kube.Gone(err) || kube.Denied(err) {
		found.Err = err
		return found, nil
	}
	if err != nil {
		return nil, err
	}
	found.Credential, found.Err = credential.Read([]byte(configMap.Data[credential.SecretKey]), "", "the ConfigMap "+found.Key.String())
	if found.Err == nil {
		found.Token, found.Err = s.issueToken(ctx, workloads[0].Account(), volume.audience)
	}
	return found, nil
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

// hubVolume is a Secret or, with the audience of a projected token, a ConfigMap.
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
