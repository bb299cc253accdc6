package credential

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// InvitationLife is how long after its issue an invitation can be traded.
const InvitationLife = time.Hour

// ErrInvitationUseless is wrapped by the errors for an invitation that the hub will never accept again.
var ErrInvitationUseless = errors.New("ask the hub's administrator for a new one, from `kubectl clusterset invite`")

// Trade asks the hub for a lasting token of the invitation's account, and returns it as a credential for the Secret own.
// The client can be the invitation's or an administrator's.
func (c Credential) Trade(ctx context.Context, hub *kube.Client, own model.Key) (Credential, error) {
	traded := c.AsOwn(own)
	traded.Kind = Renewable
	err := traded.renew(ctx, hub)
	return traded, c.Explain(err)
}

// Explain rewords the error of a request that was made with an invitation, if the invitation is the cause. It returns nil for nil.
func (c Credential) Explain(err error) error {
	claims := ClaimsOf(c.Token)
	switch {
	case err != nil && claims.Expired():
		return fmt.Errorf("the invitation ended at %s: %w", claims.Ends.UTC().Format(time.RFC3339), ErrInvitationUseless)
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the hub refuses the invitation, which has been traded, replaced or revoked: %w", ErrInvitationUseless)
	}
	return err
}

// renew replaces the token with a new one of the same account.
func (c *Credential) renew(ctx context.Context, hub *kube.Client) (err error) {
	claims := ClaimsOf(c.Token)
	c.Token, err = Mint(ctx, hub, claims.Account, cmp.Or(c.Life.Duration, claims.Life()), nil)
	return err
}

// Spend makes the hub refuse the invitation from now on, by deleting the Secret to which its token is bound.
// A UID precondition spares the Secret of a later invitation, which has the same name.
func (c Credential) Spend(ctx context.Context, hub *kube.Client) error {
	bound := ClaimsOf(c.Token).BoundTo
	err := hub.CoreV1().Secrets(bound.Namespace).Delete(ctx, bound.Name, *metav1.NewPreconditionDeleteOptions(bound.UID))
	if kube.LostRace(err) {
		return nil
	}
	return err
}
