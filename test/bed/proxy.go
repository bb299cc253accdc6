package bed

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
)

// Link is a TCP path to a cluster's API server that a test can break.
type Link struct {
	Addr string

	mu    sync.Mutex
	state linkState
	// broken ends the connections that have been made so far.
	broken context.CancelFunc
	whole  context.Context
	// hung makes the connections that have been made so far swallow their bytes.
	hung *atomic.Bool
}

type linkState int

const (
	linkUp linkState = iota
	linkCut
	linkHung
)

// NewLink returns a working link.
func (c *Cluster) NewLink() *Link {
	c.t.Helper()
	return c.NewLinkTo(c.Address())
}

// NewLinkTo returns one that leads there by way of another address, such as Intercept's.
func (c *Cluster) NewLinkTo(target string) *Link {
	c.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(c.t, err)
	l := &Link{Addr: listener.Addr().String(), hung: &atomic.Bool{}}
	l.whole, l.broken = context.WithCancel(context.Background())
	c.t.Cleanup(func() {
		_ = listener.Close()
		l.Cut()
	})
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go l.carry(client, target)
		}
	}()
	return l
}

// Cut closes every connection, and each new one.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = linkCut
	l.broken()
	l.whole, l.broken = context.WithCancel(context.Background())
}

// Hang drops all bytes without closing anything. The connections that it catches never recover.
func (l *Link) Hang() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = linkHung
	l.hung.Store(true)
}

// Mend lets new connections work.
func (l *Link) Mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state, l.hung = linkUp, &atomic.Bool{}
}

func (l *Link) carry(client net.Conn, target string) {
	defer client.Close()
	l.mu.Lock()
	state, whole, hung := l.state, l.whole, l.hung
	l.mu.Unlock()
	if state == linkCut {
		return
	}
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	ctx, end := context.WithCancel(whole)
	defer end()
	pump := func(to, from net.Conn) {
		defer end()
		_, _ = io.Copy(gate{to, hung}, from)
	}
	go pump(server, client)
	go pump(client, server)
	<-ctx.Done()
}

type gate struct {
	to   io.Writer
	shut *atomic.Bool
}

func (g gate) Write(data []byte) (int, error) {
	if g.shut.Load() {
		return len(data), nil
	}
	return g.to.Write(data)
}

// Interceptor decides whether and when a request is passed on to the API server.
type Interceptor func(w http.ResponseWriter, r *http.Request, passOn http.Handler)

// Intercept serves the cluster's API at the returned address, through the interceptor.
func (c *Cluster) Intercept(handle Interceptor) string {
	c.t.Helper()
	certificate, err := tls.LoadX509KeyPair(c.CertFile(), c.KeyFile())
	Must(c.t, err)
	return c.front(certificate, handle)
}

// Front serves the cluster's API at the returned address, with a CA of its own, which is in the returned file.
func (c *Cluster) Front() (address, caFile string) {
	c.t.Helper()
	certificates, key := NewCertificate(c.t)
	certificate, err := tls.X509KeyPair(certificates, key)
	Must(c.t, err)
	address = c.front(certificate, func(w http.ResponseWriter, r *http.Request, passOn http.Handler) { passOn.ServeHTTP(w, r) })
	return address, WriteFile(c.t, filepath.Join(c.t.TempDir(), "ca.crt"), string(certificates))
}

// StartProxy returns the URL of an HTTP proxy that leads to one address whichever is asked for, so that a client cannot do without it.
func StartProxy(t T, target string) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		far, err := net.Dial("tcp", target)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer far.Close()
		near, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer near.Close()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(far, buffered)
			_ = far.Close()
		}()
		_, _ = io.Copy(near, far)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func (c *Cluster) front(certificate tls.Certificate, handle Interceptor) string {
	c.t.Helper()
	issuers, err := os.ReadFile(c.CertFile())
	Must(c.t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(issuers)

	quiet := log.New(io.Discard, "", 0)
	passOn := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: c.Address()})
	passOn.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "kubernetes"}, ForceAttemptHTTP2: true}
	passOn.FlushInterval, passOn.ErrorLog = -1, quiet
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, passOn) }))
	server.TLS, server.EnableHTTP2, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{certificate}}, true, quiet
	server.StartTLS()
	c.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.Listener.Addr().String()
}
