package main

import (
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/internal/controller"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// endpoints serves the metrics and the health checks. They are up before the controller is, which may be waiting for its API server.
type endpoints struct {
	controller atomic.Pointer[controller.Controller]
	servers    []*http.Server
}

// listen starts the servers. An address of "" turns one off, and both may have the same address.
func listen(metricsAddress, healthAddress string) (*endpoints, error) {
	e := &endpoints{}
	routes := map[string]*http.ServeMux{metricsAddress: http.NewServeMux(), healthAddress: http.NewServeMux()}
	routes[metricsAddress].HandleFunc("GET /metrics", e.withController(serveMetrics))
	routes[healthAddress].HandleFunc("GET /readyz", e.withController(serveReadiness))
	routes[healthAddress].HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "running") })
	delete(routes, "")
	for address, handler := range routes {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			e.close()
			return nil, err
		}
		server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
		e.servers = append(e.servers, server)
		// Serve returns an error only once the server is closed.
		go func() { _ = server.Serve(listener) }()
	}
	return e, nil
}

func (e *endpoints) close() {
	for _, server := range e.servers {
		_ = server.Close()
	}
}

func (e *endpoints) withController(serve func(*controller.Controller, http.ResponseWriter, *http.Request)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		replica := e.controller.Load()
		if replica == nil {
			http.Error(w, "waiting for the cluster's ID", http.StatusServiceUnavailable)
			return
		}
		serve(replica, w, r)
	}
}

func serveMetrics(replica *controller.Controller, w http.ResponseWriter, r *http.Request) {
	promhttp.HandlerFor(replica.Metrics(), promhttp.HandlerOpts{}).ServeHTTP(w, r)
}

// serveReadiness does not depend on the hub, whose outage must not stop a rollout.
func serveReadiness(replica *controller.Controller, w http.ResponseWriter, _ *http.Request) {
	if err := replica.Err(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "watching the cluster")
}
