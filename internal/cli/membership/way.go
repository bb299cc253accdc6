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

// WayFlags is what the operator has said of the way from the member's pods to the hub. What is zero was not said.
type WayFlags struct {
	Server     string
	ServerName *string // An empty name stands for the server's host.
	CA         *[]byte // An empty CA stands for the system's roots.
	ProxyURL   *string
}

func (f WayFlags) over(way credential.Way) credential.Way {
	if f.CA != nil {
		way.CA = *f.CA
		way.Insecure = false
	}
	if f.CA != nil && f.Server != "" && f.Server != way.Server { // the name went with the other server's certificate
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

// podsWay starts from the operator's own. For the same hub it keeps the way that the member has, which may not be the operator's.
func (i *Invite) podsWay(stored credential.Credential) (credential.Way, error) {
	way, err := wayOf(i.HubConfig)
	sameAccount := i.account.UID != "" && credential.ClaimsOf(stored.Token).AccountUID == i.account.UID
	sameServer := i.Way.Server == "" || i.Way.Server == stored.Server
	switch {
	case stored.Server == "" || !sameServer:
	case stored.Server == way.Server:
		way.ProxyURL = stored.ProxyURL
		if sameAccount && len(stored.CA) > 0 && !way.Insecure { // it may have followed a rotation, or missed one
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

// tryCredential refuses one that the server turns down. One that cannot be tried from here may still work for the pods.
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
	case err != nil && !apierrors.IsForbidden(err): // a new account gets its access a moment late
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
	addr, _ := netip.ParseAddr(parsed.Hostname()) // a name gives the zero Addr
	return addr.IsLoopback() || parsed.Hostname() == "localhost"
}

func warnIfShortened(t install.Target, token string, asked time.Duration) {
	shortfall := credential.ClaimsOf(token).Shortfall(asked)
	if shortfall != "" {
		t.Warn("%s", shortfall)
	}
}
