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

// InvitationLife is how long an invitation can be traded for.
const InvitationLife = time.Hour

// ErrInvitationUseless says that only a new invitation helps.
var ErrInvitationUseless = errors.New("ask the hub's administrator for a new one, from `kubectl clusterset invite`")

// Trade returns the credential that an invitation gives, for the Secret own.
func (c Credential) Trade(ctx context.Context, own model.Key) (Credential, error) {
	traded := c
	traded.Kind = Renewable
	traded.Secret = own
	traded.From = c.Digest()
	err := traded.renew(ctx)
	return traded, c.Explain(err)
}

// Explain says what an error, which may be nil, means for a request that was made with an invitation.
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
func (c *Credential) renew(ctx context.Context) error {
	hub, err := c.Dial()
	if err != nil {
		return err
	}
	defer hub.Close()
	claims := ClaimsOf(c.Token)
	token, err := Mint(ctx, hub, claims.Account, cmp.Or(c.Life.Duration, claims.Life()))
	if err == nil {
		c.Token = token
	}
	return err
}

// Spend has the hub refuse an invitation from now on, by deleting the Secret that its token is bound to. It spares a later invitation's.
func (c Credential) Spend(ctx context.Context, invitation Credential) error {
	hub, err := c.Dial()
	if err != nil {
		return err
	}
	defer hub.Close()
	bound := ClaimsOf(invitation.Token).BoundTo
	err = hub.CoreV1().Secrets(bound.Namespace).Delete(ctx, bound.Name, *metav1.NewPreconditionDeleteOptions(bound.UID))
	if kube.LostRace(err) {
		return nil
	}
	return err
}
