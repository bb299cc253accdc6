package credential

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
)

// Claims is what a ServiceAccount's token says of itself. Nothing here verifies the token's signature; only the hub does.
type Claims struct {
	Account      model.Key
	AccountUID   string
	Issued, Ends time.Time
	// BoundTo is set for an invitation. The hub refuses the token once this Secret is gone.
	BoundTo kube.Ref
	// Projected is true for a pod's own token. The kubelet renews that, so no other field is set.
	Projected bool
}

// ClaimsOf reads a ServiceAccount's token. It returns zero Claims for any other kind of token, and for one that never expires.
func ClaimsOf(token string) Claims {
	_, rest, _ := strings.Cut(token, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	// A payload that cannot be decoded is not JSON either, so the check below covers this error.
	payload, _ := base64.RawURLEncoding.DecodeString(encoded)
	var read struct {
		Issued     int64 `json:"iat"`
		Ends       int64 `json:"exp"`
		Kubernetes struct {
			Namespace                   string
			ServiceAccount, Secret, Pod struct{ Name, UID string }
		} `json:"kubernetes.io"`
	}
	if json.Unmarshal(payload, &read) != nil || read.Ends == 0 {
		return Claims{}
	}
	said := read.Kubernetes
	if said.Pod.Name != "" {
		return Claims{Projected: true}
	}
	return Claims{
		BoundTo:    kube.Ref{Key: model.Key{Namespace: said.Namespace, Name: said.Secret.Name}, UID: said.Secret.UID},
		Account:    model.Key{Namespace: said.Namespace, Name: said.ServiceAccount.Name},
		AccountUID: said.ServiceAccount.UID,
		Issued:     time.Unix(read.Issued, 0),
		Ends:       time.Unix(read.Ends, 0),
	}
}

// Life returns how long the token was good for when it was new.
func (c Claims) Life() time.Duration { return c.Ends.Sub(c.Issued) }

// Remaining returns the fraction of the token's life that is left, by this machine's clock. It is 1 for a token that never expires.
func (c Claims) Remaining() float64 {
	if c.Life() <= 0 {
		return 1
	}
	return min(1, max(0, time.Until(c.Ends).Seconds()/c.Life().Seconds()))
}

// Expired reports whether the token has ended, by this machine's clock.
func (c Claims) Expired() bool { return !c.Ends.IsZero() && time.Now().After(c.Ends) }

// Shortfall returns a sentence that says how far the hub has cut the life that was asked for, or "" if it has not.
func (c Claims) Shortfall(asked time.Duration) string {
	const rounding = time.Minute
	if c.Ends.IsZero() || c.Life() > asked-rounding {
		return ""
	}
	away := c.Life() - c.Life()/renewalsPerLife
	return fmt.Sprintf("the hub gives tokens of %s, not %s, so a member that is away for over %s may need a new credential",
		duration.HumanDuration(c.Life()), duration.HumanDuration(asked), duration.HumanDuration(away))
}

// Mint asks the hub for an account's token, to which the hub may give a shorter life.
// Given a Secret in the account's namespace, the token also ends when that Secret is deleted.
func Mint(ctx context.Context, hub *kube.Client, account model.Key, life time.Duration, to *corev1.Secret) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(life.Seconds()))}}
	if to != nil {
		request.Spec.BoundObjectRef = &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Secret", Name: to.Name, UID: to.UID}
	}
	request, err := hub.CoreV1().ServiceAccounts(account.Namespace).CreateToken(ctx, account.Name, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return request.Status.Token, nil
}
