package kube

import (
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

// We build our own transport with these timeouts, because client-go's takes 45 s to
// notice a dead connection and has only a process-wide setting.
const (
	connectTimeout = 4 * time.Second
	pingAfter      = 3 * time.Second
	pingTimeout    = 4 * time.Second
	idleTimeout    = 30 * time.Second
	renewInterval  = time.Second
)

// renewingTransport reads the credentials again as it is used, so that a rotated token, certificate or CA needs no restart.
// It ignores credentials that are for another server or namespace.
type renewingTransport struct {
	source          source
	host, namespace string
	current         atomic.Pointer[session]

	// mu lets one request at a time renew the credentials.
	mu      sync.Mutex
	renewed time.Time
}

// session is a connection pool for one set of credentials.
type session struct {
	http.RoundTripper
	pool        *http.Transport
	credentials [sha256.Size]byte
	token       string
}

func newRenewingTransport(from source, config *rest.Config, namespace string) (*renewingTransport, error) {
	first, err := newSession(config)
	if err != nil {
		return nil, err
	}
	transport := &renewingTransport{source: from, host: config.Host, namespace: namespace}
	transport.current.Store(first)
	return transport, nil
}

func (t *renewingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	t.renew()
	response, err := t.current.Load().RoundTrip(request)
	if err == nil {
		noteRetryAfter(request.Context(), response)
	}
	return response, err
}

func (t *renewingTransport) CloseIdleConnections() { t.current.Load().pool.CloseIdleConnections() }

// renew starts a new session if the credentials have changed.
// It keeps the current one if the files are unreadable, as they are while being replaced.
func (t *renewingTransport) renew() {
	// Other requests do not wait for the lock, so a slow disk delays at most one.
	if !t.mu.TryLock() {
		return
	}
	defer t.mu.Unlock()
	if time.Since(t.renewed) < renewInterval {
		return
	}
	t.renewed = time.Now()
	config, namespace, err := t.source.resolve()
	if err != nil || config.Host != t.host || namespace != t.namespace || fingerprint(config) == t.current.Load().credentials {
		return
	}
	// The kubeconfig and the files that it names are read one by one, and may all have been replaced in between.
	again, _, err := t.source.resolve()
	if err != nil || again.Host != t.host {
		return
	}
	next, err := newSession(config)
	if err == nil {
		t.current.Swap(next).pool.CloseIdleConnections()
	}
}

func newSession(config *rest.Config) (*session, error) {
	config.UserAgent = UserAgent
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	pool := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: connectTimeout,
		IdleConnTimeout:     idleTimeout,
		MaxIdleConnsPerHost: 32,
		// Inside a cluster, compression costs both ends more time than it saves.
		DisableCompression: true,
		ForceAttemptHTTP2:  true,
		HTTP2:              &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout},
	}
	if config.Proxy != nil {
		pool.Proxy = config.Proxy
	}
	authenticated, err := rest.HTTPWrappersForConfig(config, pool)
	return &session{authenticated, pool, fingerprint(config), config.BearerToken}, err
}

func fingerprint(config *rest.Config) [sha256.Size]byte {
	texts := []string{config.BearerToken, config.Username, config.Password, config.ServerName, ProxyURL(config)}
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", texts, config.CAData, config.CertData, config.KeyData))
}
