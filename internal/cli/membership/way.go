package membership

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

// WayFlags is what the operator has said about how the member's pods connect to the hub. A field is zero if its flag was not given.
type WayFlags struct {
	Server string
	// An empty ServerName stands for the server's host, and an empty CA for the system's roots.
	ServerName *string
	CA         *[]byte
	ProxyURL   *string
}

func (f WayFlags) over(way credential.Way) credential.Way {
	if f.CA != nil {
		way.CA = *f.CA
		way.Insecure = false
	}
	// Another server with another CA has another certificate, so the old name no longer applies.
	if f.CA != nil && f.Server != "" && f.Server != way.Server {
		way.ServerName = ""
	}
	way.Server = cmp.Or(f.Server, way.Server)
	way.ServerName = ptr.Deref(f.ServerName, way.ServerName)
	way.ProxyURL = ptr.Deref(f.ProxyURL, way.ProxyURL)
	return way
}

func wayOf(config *rest.Config) (credential.Way, error) {
	config = rest.CopyConfig(config)
	err := rest.LoadTLSFiles(config)
	way := credential.Way{Server: config.Host, ServerName: config.ServerName, CA: config.CAData, Insecure: config.Insecure}
	way.ProxyURL = kube.ProxyURL(config)
	return way, err
}

// podsWay returns how the member's pods should connect to the hub. It starts from the operator's own kubeconfig. If the stored
// credential is for the same hub, it keeps that one's settings, which may differ from the operator's. Flags override both.
func (i *Invite) podsWay(stored credential.Credential) (credential.Way, error) {
	way, err := wayOf(i.HubConfig)
	sameAccount := i.account.UID != "" && credential.ClaimsOf(stored.Token).AccountUID == i.account.UID
	sameServer := i.Way.Server == "" || i.Way.Server == stored.Server
	switch {
	case stored.Server == "" || !sameServer:
	case stored.Server == way.Server:
		way.ProxyURL = stored.ProxyURL
		// The member may have followed a rotation of the CA, or missed one, so it keeps both.
		if sameAccount && len(stored.CA) > 0 && !way.Insecure {
			way.CA = credential.JoinCAs(stored.CA, way.CA)
		}
	case sameAccount || stored.OperatorServer == way.Server:
		way = stored.Way
	case stored.OperatorServer == "" && i.Way.Server == "":
		return way, fmt.Errorf("the pods now reach a hub at %s, and this command at %s: pass --hub-server with the address for the pods",
			stored.Server, way.Server)
	}
	return i.Way.over(way), err
}

// tryCredential fails if the hub turns a new credential down. If this machine cannot connect it only warns, since the pods may be able
// to.
func tryCredential(ctx context.Context, t install.Target, wanted credential.Credential) error {
	client, err := wanted.Dial()
	if err != nil {
		return err
	}
	defer client.Close()
	switch err := credential.Probe(ctx, client); {
	case kube.BadCertificate(err):
		return fmt.Errorf(
			"the new credential does not work at %s, so check --hub-server, and pass %s: %w",
			wanted.Server,
			flagForCertificate(err),
			err,
		)
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the new credential does not work at %s, so check --hub-server: %w", wanted.Server, err)
	case err != nil && !apierrors.IsForbidden(err):
		// Forbidden is no failure, since the hub applies a new account's RBAC a moment late.
		t.Warn("the new credential was not tried, as this command cannot reach %s: %v", wanted.Server, err)
	}
	return nil
}

// flagForCertificate names the flag that can make a client accept the certificate that it has refused.
func flagForCertificate(refusal error) string {
	if _, isForOtherNames := errors.AsType[x509.HostnameError](refusal); isForOtherNames {
		return "one of the names in its certificate with --hub-server-name"
	}
	return "that server's CA with --hub-ca"
}

func warnIfLoopback(t install.Target, way credential.Way) {
	switch {
	case isLoopback(way.ProxyURL):
		t.Warn("pods cannot reach a proxy on loopback: pass --hub-proxy-url with one that they can, or with nothing for none")
	case way.ProxyURL == "" && isLoopback(way.Server):
		t.Warn("pods cannot reach the hub at %s: pass --hub-server with an address that they can", way.Server)
	}
}

func isLoopback(address string) bool {
	parsed, err := url.Parse(address)
	if err != nil {
		return false
	}
	// A host name gives the zero Addr, which is not loopback.
	addr, _ := netip.ParseAddr(parsed.Hostname())
	return addr.IsLoopback() || parsed.Hostname() == "localhost"
}

func warnIfShortened(t install.Target, token string, asked time.Duration) {
	shortfall := credential.ClaimsOf(token).Shortfall(asked)
	if shortfall != "" {
		t.Warn("%s", shortfall)
	}
}
