package credential

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// ownSecret is the last known content of the member's own Secret. The keeper writes it, and the hub's client reads it.
type ownSecret struct {
	mu     sync.Mutex
	looked bool
	// stored is zero if there has never been such a Secret. It is kept when the Secret is deleted, so that the Secret can be made again.
	stored Credential
}

func (o *ownSecret) get() (stored Credential, looked bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.stored, o.looked
}

func (o *ownSecret) set(stored Credential) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stored = stored
	o.looked = true
}

// With returns the credential to use, given the mounted one and the content of the member's own Secret, which may be zero. A traded
// token holds until another invitation has been traded, so an old invitation that Git puts back changes nothing.
func (c Credential) With(own Credential) Credential {
	switch {
	case c.Kind == Invitation && own.Token != "":
		own.Context = c.Context
		return own
	case c.Kind == Federated && own.From == c.Digest():
		c.CA = own.CA
	}
	return c
}

// IsRenewedInPlace reports whether a mounted Secret holds the token itself, as one from the `join` of 0.2.0 does.
func (c Credential) IsRenewedInPlace() bool { return c.Kind == Renewable && c.Secret.Name != "" }

// AsOwn returns a copy of a mounted credential for the member's own Secret. The copy records which credential it came from.
func (c Credential) AsOwn(key model.Key) Credential {
	c.From = c.Digest()
	c.Secret = key
	return c
}

// amend implements kube.Amendment. It puts the token or the CA from the member's own Secret into the mounted kubeconfig.
func (k *keeper) amend(file *clientcmdapi.Config) (*clientcmdapi.Config, error) {
	mounted := fromFile(file, k.target.Context)
	own, looked := k.own.get()
	switch {
	case mounted.Kind != Invitation && mounted.Kind != Federated:
		return file, nil
	case !looked:
		return nil, kube.ErrNotSynced
	}
	amended := mounted.With(own).file()
	// A federated member's token is in a file, which only the mounted kubeconfig names.
	if mounted.Kind == Federated {
		amended.AuthInfos[contextName] = file.AuthInfos[file.Contexts[mounted.Context].AuthInfo]
	}
	return amended, nil
}

// ownKey names the member's own Secret. In a pod that is in the pod's namespace, whichever namespace the invitation was printed for. A
// process that has a kubeconfig for its cluster goes by the invitation.
func (k *keeper) ownKey(mounted Credential) model.Key {
	namespace := k.Cluster.Namespace
	if k.Cluster.Target() != (kube.Target{}) {
		namespace = cmp.Or(mounted.Secret.Namespace, namespace)
	}
	return model.Key{Namespace: namespace, Name: marks.OwnCredential}
}

// readOwn reads the member's own Secret into k.own, and returns it. It returns nil if there is no such Secret.
func (k *keeper) readOwn(ctx context.Context, mounted Credential) (*corev1.Secret, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	key := k.ownKey(mounted)
	known, _ := k.own.get()
	secret, err := k.Cluster.CoreV1().Secrets(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if kube.Gone(err) || apierrors.IsForbidden(err) {
		k.own.set(known)
	}
	if err != nil {
		return nil, kube.IgnoreGone(err)
	}
	stored, err := FromSecret(secret, "")
	// A Secret that cannot be read is replaced by the next write.
	if err == nil {
		known = stored
		known.Secret = key
	}
	k.own.set(known)
	return secret, nil
}

// isPending reports whether an invitation has yet to be traded or spent.
func (k *keeper) isPending(mounted Credential) bool {
	return mounted.Kind == Invitation && mounted.Digest() != k.settled
}

func (k *keeper) checkInvited(ctx context.Context, invitation Credential) error {
	before, _ := k.own.get()
	secret, err := k.readOwn(ctx, invitation)
	if err != nil {
		return err
	}
	own, _ := k.own.get()
	var invitationErr error
	switch digest := invitation.Digest(); {
	case !k.isPending(invitation):
	case own.From != digest:
		invitationErr = k.trade(ctx, invitation, secret)
		if invitationErr == nil {
			return nil
		}
	case before.From == digest:
		// The trade was made before this check, so the other replicas have had time to read the new token.
		invitationErr = k.spend(ctx, own, invitation)
	}
	if own.Token == "" {
		return invitationErr
	}
	if errors.Is(invitationErr, ErrInvitationUseless) {
		k.Log.Infof("Keeping the token in the Secret %s, as the invitation that is mounted is of no use", own.Secret)
		invitationErr = nil
	}
	own, err = k.refresh(ctx, own, secret)
	k.own.set(own)
	return cmp.Or(invitationErr, err)
}

func (k *keeper) trade(ctx context.Context, invitation Credential, secret *corev1.Secret) error {
	if invitation.ClusterID != k.ID {
		return fmt.Errorf("the invitation is for %s, and this cluster is %s", model.Quote(invitation.ClusterID), k.ID)
	}
	var traded Credential
	err := invitation.Use(func(hub *kube.Client) (err error) {
		traded, err = invitation.Trade(ctx, hub, k.ownKey(invitation))
		return err
	})
	if errors.Is(err, ErrInvitationUseless) {
		k.settled = invitation.Digest()
	}
	if err == nil {
		err = traded.Store(ctx, k.Cluster, secret)
	}
	if err != nil {
		return err
	}
	k.own.set(traded)
	k.Log.Infof("Traded the invitation for a token, which is in the Secret %s", traded.Secret)
	k.logChange(invitation, traded)
	return nil
}

func (k *keeper) spend(ctx context.Context, own, invitation Credential) (err error) {
	if !ClaimsOf(invitation.Token).Expired() {
		err = own.Use(func(hub *kube.Client) error { return invitation.Spend(ctx, hub) })
	}
	if err == nil {
		k.settled = invitation.Digest()
	}
	return err
}

// checkFederated follows the hub's CA. The kubelet renews a federated member's token.
func (k *keeper) checkFederated(ctx context.Context, mounted Credential) error {
	secret, err := k.readOwn(ctx, mounted)
	if err != nil {
		return err
	}
	hub, err := kube.Connect(k.target)
	if err != nil {
		return err
	}
	own, _ := k.own.get()
	inUse := mounted.With(own)
	inUse.Token = hub.Token()
	next := Credential{Way: inUse.Way, Origin: Origin{Secret: k.ownKey(mounted), ClusterID: k.ID, From: mounted.Digest()}}
	next.CA = inUse.followCA(ctx)
	if bytes.Equal(next.CA, inUse.CA) {
		return nil
	}
	if err := next.Store(ctx, k.Cluster, secret); err != nil {
		return err
	}
	k.own.set(next)
	k.logChange(inUse, next)
	return nil
}
