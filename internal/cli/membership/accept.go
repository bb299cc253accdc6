package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// maxInvitationBytes is the most that a Secret can hold.
const maxInvitationBytes = 1 << 20

// ReadInvitation reads what `invite` has printed. No error quotes it, as it has a token.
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

// Accept is one run of `join --invitation`. It leaves the member as the controller would, had the Secret been applied.
type Accept struct {
	install.Target
	Invitation credential.Credential
	SecretKey  model.Key // as far as the operator has named it

	// Untraded is set if the hub cannot be reached from here, so that the trade is left to the pods.
	Untraded bool
}

// Plan returns the changes in the member, and the Secret that its pods mount.
func (a *Accept) Plan(ctx context.Context) ([]plan.Change, *install.HubSecret, error) {
	if _, err := chooseID(ctx, a.Target, a.Invitation.ClusterID); err != nil {
		return nil, nil, err
	}
	if a.HubSecret == nil {
		a.SecretKey.Namespace = cmp.Or(a.SecretKey.Namespace, a.Invitation.Secret.Namespace)
	}
	if a.HubSecret == nil || a.HubSecret.IsOwnAlone() {
		a.SecretKey.Name = cmp.Or(a.SecretKey.Name, a.Invitation.Secret.Name)
	}
	secret, err := findSecret(ctx, a.Target, a.SecretKey)
	if err != nil {
		return nil, nil, err
	}
	if err := checkRenewable(ctx, a.Target, secret, secret.OwnKey()); err != nil {
		return nil, nil, err
	}
	a.Invitation.Secret = secret.Key
	a.Invitation.Context = secret.Context
	planned := plan.Objects{Client: a.Cluster}
	planCRDs(ctx, &planned)
	planned.Create(ctx, plan.Namespace(secret.Key.Namespace))
	changes, err := a.planSecrets(ctx, secret)
	return append(planned.Changes, changes...), secret, cmp.Or(planned.Err, err)
}

// planSecrets spends the invitation last, so that a run that is cut short can be repeated.
func (a *Accept) planSecrets(ctx context.Context, secret *install.HubSecret) (changes []plan.Change, err error) {
	mounted, own := credentialIn(secret.Object), credentialIn(secret.Own)
	isTraded := own.From == a.Invitation.Digest()
	usable, err := a.checkHub(ctx, isTraded)
	if err != nil {
		return nil, err
	}
	if usable && !isTraded {
		object := fmt.Sprintf("Secret %s, with a token for %s that the invitation is traded for", secret.OwnKey(), a.Invitation.Server)
		changes = append(changes, plan.Change{Action: actionOn(secret.Own), Object: object, Apply: func(ctx context.Context) (err error) {
			own, err = a.Invitation.Trade(ctx, secret.OwnKey())
			if err != nil {
				return err
			}
			warnIfShortened(a.Target, own.Token, own.Life.Duration)
			return own.Store(ctx, a.Cluster, secret.Own)
		}})
	}
	if !usable && own.Token == "" && mounted.IsRenewed() {
		changes = append(changes, plan.Change{
			Action: actionOn(secret.Own),
			Object: fmt.Sprintf("Secret %s, with the present token, which holds until the invitation is traded", secret.OwnKey()),
			Apply: func(ctx context.Context) error {
				return mounted.AsOwn(secret.OwnKey()).Store(ctx, a.Cluster, secret.Own)
			},
		})
	}
	if mounted.Digest() != a.Invitation.Digest() {
		changes = append(changes, plan.Change{
			Action: actionOn(secret.Object),
			Object: fmt.Sprintf("Secret %s, with the invitation", secret.Key),
			Apply:  func(ctx context.Context) error { return a.Invitation.Store(ctx, a.Cluster, secret.Object) },
		})
	}
	if usable {
		changes = append(changes, plan.Change{
			Action: "delete",
			Object: "the hub's Secret " + credential.ClaimsOf(a.Invitation.Token).BoundTo.String() + ", which ends the invitation",
			Apply:  func(ctx context.Context) error { return own.Spend(ctx, a.Invitation) },
		})
	}
	return changes, nil
}

// credentialIn is zero for a Secret that is nil or cannot be read.
func credentialIn(secret *corev1.Secret) credential.Credential {
	stored, _ := credential.FromSecret(cmp.Or(secret, &corev1.Secret{}), "")
	return stored
}

// checkHub reports whether the hub takes the invitation from here. It refuses one that can be of no use to this cluster.
func (a *Accept) checkHub(ctx context.Context, isTraded bool) (usable bool, err error) {
	client, err := a.Invitation.Dial()
	if err != nil {
		return false, err
	}
	defer client.Close()
	err = credential.Probe(ctx, client)
	fault := credential.FaultOf(err, a.Invitation.Token)
	switch {
	case fault != "" && isTraded:
		return false, nil
	case fault == credential.Unreachable && !credential.ClaimsOf(a.Invitation.Token).Expired():
		a.Untraded = true
		a.Warn("this command cannot reach the hub at %s: %v", a.Invitation.Server, err)
		return false, nil
	case fault == credential.Certificate:
		return false, fmt.Errorf("the invitation does not fit the certificate of %s, so `invite` must be given %s: %w",
			a.Invitation.Server, flagForCertificate(err), err)
	case fault != "":
		return false, a.Invitation.Explain(err)
	}
	state, err := hub.ReadMembers(ctx, client)
	if err != nil {
		return false, err
	}
	return true, (&member{id: a.Invitation.ClusterID, state: state}).checkFree(ctx, a.Target)
}
