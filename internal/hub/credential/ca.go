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

// Kubernetes publishes its CA in this ConfigMap in every namespace. During a rotation it holds both the old certificate and the new.
const (
	rootCAName = "kube-root-ca.crt"
	rootCAKey  = "ca.crt"
)

// followCA returns the CA that the credential should have from now on. The CA stays if the hub publishes none, or cannot be asked.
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
	// The published CA alone does not verify the server. Either the server has yet to change its certificate, or a proxy in front of it has
	// another CA.
	return JoinCAs(c.CA, published)
}

// publishedCA returns the CA that the hub publishes, or nil if it cannot be read or is not valid.
func (c Credential) publishedCA(ctx context.Context) []byte {
	hub, err := c.Dial()
	if err != nil {
		return nil
	}
	defer hub.Close()
	published, err := hub.CoreV1().ConfigMaps(c.Namespace).Get(ctx, rootCAName, metav1.GetOptions{})
	// Every ConfigMap that a member can write has our label, so one with that label may be forged.
	if err != nil || published.Labels[marks.ManagedBy] == marks.Manager {
		return nil
	}
	text := []byte(published.Data[rootCAKey])
	if _, err := cert.ParseCertsPEM(text); err != nil {
		return nil
	}
	return text
}

// JoinCAs returns a bundle with the certificates of both bundles. It returns the first unchanged if the second adds none.
func JoinCAs(first, second []byte) []byte {
	// A bundle that cannot be parsed adds no certificates.
	have, _ := cert.ParseCertsPEM(first)
	more, _ := cert.ParseCertsPEM(second)
	more = slices.DeleteFunc(more, func(one *x509.Certificate) bool { return slices.ContainsFunc(have, one.Equal) })
	if len(more) == 0 {
		return first
	}
	// Encoding writes to memory, which cannot fail.
	joined, _ := cert.EncodeCertificates(slices.Concat(have, more)...)
	return joined
}
