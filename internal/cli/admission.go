package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/cli/account"
	"github.com/clusterset/clusterset/internal/cli/membership"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/util/cert"
)

// admissionFlags holds the flags that `join` and `invite` have in common, and fills in an Invite from them.
type admissionFlags struct {
	membership.Invite
	caFile, proxyURL, serverName string
	life                         time.Duration
	ledger                       bool
	consent                      plan.Consent
	flags                        *pflag.FlagSet
}

func (o *admissionFlags) AddFlags(flags *pflag.FlagSet) {
	o.flags = flags
	flags.StringVar(&o.Way.Server, "hub-server", "", "The URL at which the member's pods reach the hub, if not the kubeconfig's")
	flags.StringVar(&o.serverName, "hub-server-name", "", "A name in that server's certificate, if its host is not one; empty for its host")
	flags.StringVar(&o.caFile, "hub-ca", "", "A PEM file with that server's CA, if not the kubeconfig's; empty for the system's roots")
	flags.StringVar(&o.proxyURL, "hub-proxy-url", "", "The proxy by which the pods reach it, if not the kubeconfig's; empty for none")
	flags.DurationVar(&o.life, "token-duration", account.LongestLife, "The life of each token; the hub may shorten it")
	flags.BoolVar(&o.ledger, "ledger", true, "Grant the hub's IPAddresses, which only the plugin's hub option needs")
	o.consent.AddFlags(flags)
}

func (o *admissionFlags) validate() error {
	if o.life < account.ShortestLife || o.life > account.LongestLife {
		return fmt.Errorf("--token-duration is %s: choose from %s to %s", o.life, account.ShortestLife, account.LongestLife)
	}
	if o.flags.Changed("token-duration") {
		o.Life = o.life
	}
	if o.flags.Changed("ledger") {
		o.Ledger = &o.ledger
	}
	if o.Way.Server != "" && !isURL(o.Way.Server, "https") {
		return fmt.Errorf("--hub-server %s: write https://HOST:PORT", model.Quote(o.Way.Server))
	}
	if o.proxyURL != "" && !isURL(o.proxyURL, "http", "https", "socks5") {
		// The error does not quote the URL, which may hold a password.
		return errors.New("--hub-proxy-url: write http://HOST:PORT, https://HOST:PORT or socks5://HOST:PORT")
	}
	if err := o.readServerName(); err != nil {
		return err
	}
	if o.flags.Changed("hub-proxy-url") {
		o.Way.ProxyURL = &o.proxyURL
	}
	if !o.flags.Changed("hub-ca") {
		return nil
	}
	ca, err := readCA(o.caFile)
	o.Way.CA = &ca
	return err
}

func (o *admissionFlags) readServerName() error {
	if !o.flags.Changed("hub-server-name") {
		return nil
	}
	name := strings.TrimSuffix(strings.ToLower(strings.TrimSpace(o.serverName)), ".")
	if _, notAddr := netip.ParseAddr(name); name != "" && notAddr != nil && len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("--hub-server-name %s: write a DNS name or an IP address, without a scheme or a port", model.Quote(o.serverName))
	}
	o.Way.ServerName = &name
	return nil
}

func isURL(text string, schemes ...string) bool {
	parsed, err := url.Parse(text)
	return err == nil && slices.Contains(schemes, parsed.Scheme) && parsed.Hostname() != ""
}

// readCA keeps only a file's certificates, so that a private key in the same file is never sent to a cluster.
func readCA(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--hub-ca: %w", err)
	}
	defer file.Close()
	// A Secret holds 1 MiB, and the kubeconfig in it has the CA in base64.
	const limit = 512 << 10
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), limit+1))
	if err != nil {
		return nil, fmt.Errorf("--hub-ca: %w", err)
	}
	if len(text) > limit {
		return nil, fmt.Errorf("--hub-ca %s is past the limit of %d bytes", model.Quote(path), limit)
	}
	certificates, err := cert.ParseCertsPEM(text)
	if err != nil {
		return nil, fmt.Errorf("--hub-ca %s: %w: give a PEM file", model.Quote(path), err)
	}
	return cert.EncodeCertificates(certificates...)
}

// connect gives the Invite a client for the hub that has the operator's own access.
func (o *admissionFlags) connect(ctx context.Context, s *session) (err error) {
	s.Hub, err = s.administerHub(ctx)
	if err != nil {
		return err
	}
	o.Target = s.Target
	o.HubConfig = s.hubConfig
	o.MayMoveHub = s.hubNamespace == "" && !s.isInstalledHub(s.Hub.Host)
	return nil
}
