// Package credential is a member's way into the hub: a short-lived token in a Secret, its renewal, and why it may fail.
package credential

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Claims is what a ServiceAccount's token says of itself. Nothing here checks that; the hub does.
type Claims struct {
	Account      model.Key
	AccountUID   string
	Issued, Ends time.Time
}

// ClaimsOf returns zero Claims for any other credential, and for a token that never ends.
func ClaimsOf(token string) Claims {
	_, rest, _ := strings.Cut(token, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, _ := base64.RawURLEncoding.DecodeString(encoded) // what it cannot decode is no JSON either
	var read struct {
		Issued     int64 `json:"iat"`
		Ends       int64 `json:"exp"`
		Kubernetes struct {
			Namespace      string
			ServiceAccount struct{ Name, UID string }
		} `json:"kubernetes.io"`
	}
	if json.Unmarshal(payload, &read) != nil || read.Ends == 0 {
		return Claims{}
	}
	return Claims{
		Account:    model.Key{Namespace: read.Kubernetes.Namespace, Name: read.Kubernetes.ServiceAccount.Name},
		AccountUID: read.Kubernetes.ServiceAccount.UID,
		Issued:     time.Unix(read.Issued, 0),
		Ends:       time.Unix(read.Ends, 0),
	}
}

// Life returns how long the token was good for when it was new.
func (c Claims) Life() time.Duration { return c.Ends.Sub(c.Issued) }

// Remaining returns the part of that which is left, by this machine's clock. Of a credential that does not end, all is left.
func (c Claims) Remaining() float64 {
	if c.Life() <= 0 {
		return 1
	}
	return min(1, max(0, time.Until(c.Ends).Seconds()/c.Life().Seconds()))
}

// Expired goes by this machine's clock.
func (c Claims) Expired() bool { return !c.Ends.IsZero() && time.Now().After(c.Ends) }

// Mint asks the hub for an account's token. The hub may give it a shorter life.
func Mint(ctx context.Context, hub *kube.Client, account model.Key, life time.Duration) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(life.Seconds()))}}
	request, err := hub.CoreV1().ServiceAccounts(account.Namespace).CreateToken(ctx, account.Name, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return request.Status.Token, nil
}
