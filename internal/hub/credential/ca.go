package credential

import (
	"bytes"
	"context"
	"crypto/x509"
	"slices"

	"github.com/clusterset/clusterset/internal/model/marks"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
)

// Kubernetes publishes its CA in every namespace. During a rotation that has the old certificate and the new one.
const (
	rootCAName = "kube-root-ca.crt"
	rootCAKey  = "ca.crt"
)

// followCA returns the CA that the credential should have from now on. That is its own if the hub does not say, or cannot be asked.
func (c Credential) followCA(ctx context.Context) []byte {
	if c.Insecure || len(c.CA) == 0 {
		return c.CA
	}
	published := c.publishedCA(ctx)
	if len(published) == 0 || bytes.Equal(published, c.CA) {
		return c.CA
	}
	alone := c
	alone.CA = published
	if len(alone.publishedCA(ctx)) > 0 {
		return published
	}
	return JoinCAs(c.CA, published) // the server has yet to change its certificate, or is behind a front that has its own
}

// publishedCA returns nil if there is none to be had.
func (c Credential) publishedCA(ctx context.Context) []byte {
	hub, err := c.Dial()
	if err != nil {
		return nil
	}
	defer hub.Close()
	published, err := hub.CoreV1().ConfigMaps(c.Namespace).Get(ctx, rootCAName, metav1.GetOptions{})
	if err != nil || published.Labels[marks.ManagedBy] == marks.Manager { // all that a member can write has that label
		return nil
	}
	text := []byte(published.Data[rootCAKey])
	if _, err := cert.ParseCertsPEM(text); err != nil {
		return nil
	}
	return text
}

// JoinCAs returns a bundle with the certificates of both. It is the first as it stands if the second adds none.
func JoinCAs(first, second []byte) []byte {
	have, _ := cert.ParseCertsPEM(first) // what cannot be read adds none
	more, _ := cert.ParseCertsPEM(second)
	more = slices.DeleteFunc(more, func(one *x509.Certificate) bool { return slices.ContainsFunc(have, one.Equal) })
	if len(more) == 0 {
		return first
	}
	joined, _ := cert.EncodeCertificates(slices.Concat(have, more)...) // it writes to memory
	return joined
}
