package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/account"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/mcs-api/config/crd"
	"sigs.k8s.io/yaml"
)

// maxInvitationBytes is the most that a Secret can hold.
const maxInvitationBytes = 1 << 20

// ReadInvitation reads the Secret that `invite` has printed. Its errors never quote the text, which holds a token.
func ReadInvitation(from io.Reader) (credential.Credential, error) {
	const fix = "give the Secret that `kubectl clusterset invite` has printed"
	text, err := io.ReadAll(io.LimitReader(from, maxInvitationBytes+1))
	if err != nil {
		return credential.Credential{}, err
	}
	if len(text) > maxInvitationBytes {
		return credential.Credential{}, fmt.Errorf("it is past the limit of %d bytes: "+fix, maxInvitationBytes)
	}
	var secret corev1.Secret
	if yaml.Unmarshal(text, &secret) != nil || secret.Kind != "Secret" {
		return credential.Credential{}, errors.New("it is not a whole Secret: " + fix)
	}
	if plain, isPlain := secret.StringData[credential.SecretKey]; isPlain {
		secret.Data = map[string][]byte{credential.SecretKey: []byte(plain)}
	}
	invitation, err := credential.FromSecret(&secret, "")
	if err == nil && (invitation.Kind != credential.Invitation || credential.ClaimsOf(invitation.Token).BoundTo.Name == "") {
		err = errors.New("it is no invitation: " + fix)
	}
	invitation.Secret = kube.KeyOf(&secret)
	return invitation, err
}

// DefaultSecret is the name of the invitation's Secret, unless the operator or the install has chosen another.
const DefaultSecret = "hub"

// Accept is the member's side of joining. It leaves the member as the controller would, had the invitation been applied.
//
// Its Hub is the client through which the invitation is traded and then spent. While that is nil, the invitation is only stored.
type Accept struct {
	install.Target
	// Invitation is read again when the changes are made, since Join's has no token until then.
	Invitation *credential.Credential
	// SecretKey is where the operator wants the invitation. Either part may be empty.
	SecretKey model.Key

	// Secret is set by Plan to the Secret that the member's pods mount, or will mount.
	Secret *install.HubSecret
	// Untraded is set by Plan if the hub cannot be reached from here, so that the pods must trade the invitation.
	Untraded bool
}

// Plan returns the changes in the member.
func (a *Accept) Plan(ctx context.Context) ([]plan.Change, error) {
	if err := a.read(ctx); err != nil {
		return nil, err
	}
	if err := a.dialHub(ctx); err != nil {
		return nil, err
	}
	planned := a.planCRDs(ctx)
	planned.Create(ctx, plan.Namespace(a.Secret.Key.Namespace))
	return append(planned.Changes, a.planSecrets()...), planned.Err
}

// read checks the invitation's ID against the cluster's, fills it in if it is empty, and finds the Secret.
func (a *Accept) read(ctx context.Context) error {
	known, err := ownID(ctx, a.Target)
	if err != nil {
		return err
	}
	id := strings.ToLower(cmp.Or(a.Invitation.ClusterID, known))
	if known != "" && id != known {
		return fmt.Errorf("this cluster is %s already: to change its ID, uninstall the chart and run `kubectl clusterset leave` first", known)
	}
	a.Invitation.ClusterID, err = hub.ClusterID(ctx, a.Cluster, id, logs.Logger{})
	if err != nil {
		return err
	}
	return a.findSecret(ctx)
}

// findSecret sets Secret, whose Object is nil if it does not exist yet.
func (a *Accept) findSecret(ctx context.Context) error {
	location, err := a.Locate(ctx)
	if err != nil {
		return err
	}
	installed := cmp.Or(a.HubSecret, &install.HubSecret{})
	key, err := chooseSecret(a.SecretKey, installed, a.Invitation.Secret, location.Namespaces[0])
	if err != nil || key == installed.Key {
		a.Secret = installed
		return err
	}
	a.Secret = &install.HubSecret{Key: key}
	object, err := a.Cluster.CoreV1().Secrets(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if kube.Gone(err) {
		return a.ReadOwn(ctx, a.Secret)
	}
	if err != nil {
		return err
	}
	a.Secret.Object = object
	a.Secret.Credential, err = credential.FromSecret(object, "")
	if err != nil {
		return fmt.Errorf("%w, so it may be someone else's: name another with --secret", err)
	}
	return a.ReadOwn(ctx, a.Secret)
}

// chooseSecret goes by the operator's flags, then by the install, and then by the invitation.
// It refuses to store the invitation where an install's pods would not see it.
func chooseSecret(named model.Key, installed *install.HubSecret, invited model.Key, installNamespace string) (model.Key, error) {
	inUse := installed.Key
	if installed.IsOwnAlone() {
		inUse.Name = ""
	}
	key := model.Key{
		Namespace: cmp.Or(named.Namespace, inUse.Namespace, invited.Namespace, installNamespace),
		Name:      cmp.Or(named.Name, inUse.Name, invited.Name, DefaultSecret),
	}
	switch {
	case installed.Kind == credential.Federated:
		const fix = "first upgrade the chart with hub.secretName in place of hub.server"
		return key, errors.New("this cluster reaches its hub with a federated identity: " + fix)
	case key.Name == marks.OwnCredential:
		return key, fmt.Errorf("the member keeps its token in the Secret %s: name another with --secret", key)
	case inUse.Name != "" && key != inUse:
		return key, fmt.Errorf("this cluster keeps its credential in the Secret %s, not %s: leave out -n and --secret", inUse, key)
	}
	return key, nil
}

// dialHub sets Hub if the hub takes the invitation from this machine. It refuses an invitation that can be of no use to this cluster.
func (a *Accept) dialHub(ctx context.Context) error {
	client, err := a.Invitation.Dial()
	if err != nil {
		return err
	}
	err = credential.Probe(ctx, client)
	fault := credential.FaultOf(err, a.Invitation.Token)
	switch {
	case fault != "" && a.isTraded():
		return nil
	case fault == credential.Unreachable && !credential.ClaimsOf(a.Invitation.Token).Expired():
		a.Untraded = true
		a.Warn("this command cannot reach the hub at %s: %v", a.Invitation.Server, err)
		return nil
	case fault == credential.Certificate:
		return fmt.Errorf("the invitation does not fit the certificate of %s, so `invite` must be given %s: %w",
			a.Invitation.Server, flagForCertificate(err), err)
	case fault != "":
		return a.Invitation.Explain(err)
	}
	a.Hub = client
	state, err := hub.ReadMembers(ctx, client)
	if err != nil {
		return err
	}
	return (&member{id: a.Invitation.ClusterID, state: state}).checkFree(ctx, a.Target)
}

// isTraded reports whether the member's own token came from this invitation.
func (a *Accept) isTraded() bool { return credentialIn(a.Secret.Own).From == a.Invitation.Digest() }

func (a *Accept) planCRDs(ctx context.Context) *plan.Objects {
	planned := &plan.Objects{Client: a.Cluster}
	for _, text := range [][]byte{crd.ServiceExportCRD, crd.ServiceImportCRD} {
		object := &unstructured.Unstructured{}
		planned.Err = cmp.Or(planned.Err, yaml.Unmarshal(text, object))
		planned.Create(ctx, object)
	}
	return planned
}

// planSecrets trades the invitation, stores it and spends it. Spending comes last, so that a run that is cut short can be repeated.
func (a *Accept) planSecrets() (changes []plan.Change) {
	secret := a.Secret
	a.Invitation.Secret = secret.Key
	a.Invitation.Context = secret.Context
	mounted := credentialIn(secret.Object)
	switch {
	case a.Hub != nil && !a.isTraded():
		content := fmt.Sprintf("a token for %s that the invitation is traded for", a.Invitation.Server)
		changes = append(changes, writeSecret(secret.OwnKey(), secret.Own, content, a.trade))
	case a.Hub == nil && credentialIn(secret.Own).Token == "" && mounted.IsRenewedInPlace():
		keep := func(ctx context.Context) error {
			return mounted.AsOwn(secret.OwnKey()).Store(ctx, a.Cluster, secret.Own)
		}
		changes = append(changes, writeSecret(secret.OwnKey(), secret.Own, "the present token, which holds until the invitation is traded", keep))
	}
	if mounted.Digest() != a.Invitation.Digest() {
		store := func(ctx context.Context) error { return a.Invitation.Store(ctx, a.Cluster, secret.Object) }
		changes = append(changes, writeSecret(secret.Key, secret.Object, "the invitation", store))
	}
	if a.Hub != nil {
		anchor := model.Key{Namespace: a.Invitation.Namespace, Name: account.Account{ID: a.Invitation.ClusterID}.InvitationName()}
		changes = append(changes, plan.Change{
			Action: "delete",
			Object: fmt.Sprintf("the hub's Secret %s, which ends the invitation", anchor),
			Apply:  func(ctx context.Context) error { return a.Invitation.Spend(ctx, a.Hub) },
		})
	}
	return changes
}

func (a *Accept) trade(ctx context.Context) error {
	own, err := a.Invitation.Trade(ctx, a.Hub, a.Secret.OwnKey())
	if err != nil {
		return err
	}
	warnIfShortened(a.Target, own.Token, own.Life.Duration)
	return own.Store(ctx, a.Cluster, a.Secret.Own)
}

func writeSecret(key model.Key, existing *corev1.Secret, content string, apply func(context.Context) error) plan.Change {
	change := plan.Change{Action: "update", Object: fmt.Sprintf("Secret %s, with %s", key, content), Apply: apply}
	if existing == nil {
		change.Action = "create"
	}
	return change
}

// credentialIn returns a zero Credential for a Secret that is nil or cannot be read.
func credentialIn(secret *corev1.Secret) credential.Credential {
	stored, _ := credential.FromSecret(cmp.Or(secret, &corev1.Secret{}), "")
	return stored
}
