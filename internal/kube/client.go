// Package kube has the API clients, the informers, and the tracking of their health.
// It also has the stages through which an EndpointSlice that loses its traffic is shown to proxies.
//
// An informer reports every failure, notices a dead or hung server within seconds, and is current within 10 s of an outage's end.
// It replaces a store's content only with a complete list. A custom resource is used in whichever version the server has at the time.
package kube

import (
	"errors"
	"net/http"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// UserAgent also names the plugin in objects' managedFields.
const UserAgent = "clusterset"

// Client is a set of API clients for one cluster, which use one connection pool.
type Client struct {
	kubernetes.Interface
	Imports   *Custom[*ServiceImport]
	Exports   *Custom[*ServiceExport]
	Gateways  *Custom[*SubmarinerGateway]
	Namespace string
	Host      string

	properties *Custom[*clusterProperty]
	// source is set only in a client that Connect has made.
	source source
	// only limits the built-in collections to one namespace, unless it is "".
	only    string
	http    *http.Client
	watches *openWatches
}

// Connect prepares a client for the target. It sends nothing.
func Connect(target Target) (*Client, error) { return source{Target: target}.connect() }

// Target returns the target that was given to Connect.
func (c *Client) Target() Target { return c.source.Target }

// Amended returns another client for the same target, which passes the kubeconfig through amend each time it reads it.
func (c *Client) Amended(amend Amendment) (*Client, error) {
	return source{c.source.Target, amend}.connect()
}

func (t source) connect() (*Client, error) {
	config, namespace, err := t.resolve()
	if err != nil {
		return nil, err
	}
	transport, err := newRenewingTransport(t, config, namespace)
	if err != nil {
		return nil, err
	}
	client, err := NewClient(config, &http.Client{Transport: transport}, namespace)
	if err != nil {
		return nil, err
	}
	client.source = t
	return client, nil
}

// ProxyURL returns the URL of the proxy that a config names, or "".
func ProxyURL(config *rest.Config) string {
	if config.Proxy == nil {
		return ""
	}
	// A kubeconfig names one proxy for all requests, so an empty request will do.
	proxy, err := config.Proxy(&http.Request{})
	if err != nil || proxy == nil {
		return ""
	}
	return proxy.String()
}

// Dial returns a client for a fixed config. Unlike one from Connect, it never reads its credentials again.
func Dial(config *rest.Config, namespace string) (*Client, error) {
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	return NewClient(config, httpClient, namespace)
}

// NewClient returns a client that sends its requests through httpClient, which must bring the credentials.
func NewClient(config *rest.Config, httpClient *http.Client, namespace string) (*Client, error) {
	config = requestConfig(config.Host)
	builtin, err := kubernetes.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	client := &Client{Interface: builtin, Namespace: namespace, Host: config.Host, http: httpClient, watches: &openWatches{}}
	var errs [4]error
	client.Imports, errs[0] = newCustom(client, serviceImports)
	client.Exports, errs[1] = newCustom(client, serviceExports)
	client.Gateways, errs[2] = newCustom(client, submarinerGateways)
	client.properties, errs[3] = newCustom(client, clusterProperties)
	return client, errors.Join(errs[:]...)
}

// requestConfig has no client-side rate limit: the number of workers bounds the load, and a Lease renewal must never queue behind them.
func requestConfig(host string) *rest.Config {
	return &rest.Config{Host: host, QPS: -1, UserAgent: UserAgent, WarningHandler: rest.NoWarnings{}}
}

// Place names the client's server and namespace.
func (c *Client) Place() string { return Place(c.Host, c.Namespace) }

// Place returns what Client.Place would for a client with this server and namespace.
func Place(server, namespace string) string { return server + " " + namespace }

// In returns a client for the same cluster, with another value of Namespace.
func (c *Client) In(namespace string) *Client {
	other := *c
	other.Namespace = namespace
	return &other
}

// Only returns a client whose collections of built-in resources are limited to one namespace. "" stands for all namespaces.
func (c *Client) Only(namespace string) *Client {
	other := *c
	other.only = namespace
	return &other
}

// Token returns the bearer token that a client from Connect sends now, or "".
func (c *Client) Token() string {
	transport, renewing := c.http.Transport.(*renewingTransport)
	if !renewing {
		return ""
	}
	return transport.current.Load().token
}

// Dynamic returns a client for objects of any kind.
func (c *Client) Dynamic() (*dynamic.DynamicClient, error) {
	return dynamic.NewForConfigAndClient(requestConfig(c.Host), c.http)
}

// Close drops the connections that are not in use.
func (c *Client) Close() { c.http.CloseIdleConnections() }
