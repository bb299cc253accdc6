package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/clusterset/clusterset/test/bed"

	"github.com/miekg/dns"
)

func isStreamingList(r *http.Request) bool { return r.URL.Query().Get("sendInitialEvents") == "true" }

func isPagedList(r *http.Request) bool { return r.URL.Query().Get("watch") != "true" }

// serveThrough starts the plugin behind a proxy.
func serveThrough(t *testing.T, cluster *bed.Cluster, proxy bed.Interceptor, options ...string) *bed.CoreDNS {
	t.Helper()
	kubeconfig := cluster.KubeconfigFor(bed.Login{Server: cluster.Intercept(proxy)})
	return bed.StartCoreDNS(t, bed.Block(bed.Plugin(append(options, "kubeconfig "+kubeconfig)...)))
}

func TestInformersAreEasyOnTheAPIServer(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	cluster.CreateImports(bed.Import("web", "243.0.0.1"))

	bed.Step(t, "start counting the requests of a quiet minute")
	var quietRequests atomic.Int32
	quiet := serveThrough(t, cluster, func(w http.ResponseWriter, r *http.Request, passOn http.Handler) {
		quietRequests.Add(1)
		passOn.ServeHTTP(w, r)
	})
	quiet.AwaitMetric(1, "source_up")
	quietRequests.Store(0)
	inAMinute := make(chan int32, 1)
	time.AfterFunc(time.Minute, func() { inAMinute <- quietRequests.Load() })

	bed.Step(t, "streaming lists get 504, and a page takes 12 s")
	refuseStreams := func(pageDelay time.Duration) *bed.CoreDNS {
		return serveThrough(t, cluster, func(w http.ResponseWriter, r *http.Request, passOn http.Handler) {
			if isStreamingList(r) {
				http.Error(w, "gateway timeout", http.StatusGatewayTimeout)
				return
			}
			if isPagedList(r) {
				time.Sleep(pageDelay)
			}
			passOn.ServeHTTP(w, r)
		})
	}
	for _, server := range []*bed.CoreDNS{refuseStreams(0), refuseStreams(12 * time.Second)} {
		server.Await("web", "243.0.0.1")
		server.AwaitMetric(1, "source_up")
		bed.Must(t, bed.Equal("a warning", strings.Contains(server.Output(), "Cannot watch"), false))
	}

	bed.Step(t, "the server answers 429 for 20 s")
	throttled, beginThrottling := context.WithCancel(t.Context())
	defer beginThrottling()
	var over atomic.Bool
	var mu sync.Mutex
	lists := 0
	refusedAt := map[string]time.Time{}
	server := serveThrough(t, cluster, func(w http.ResponseWriter, r *http.Request, passOn http.Handler) {
		if throttled.Err() == nil {
			ctx, end := context.WithCancel(r.Context())
			defer context.AfterFunc(throttled, end)()
			passOn.ServeHTTP(w, r.WithContext(ctx))
			return
		}
		mu.Lock()
		if isStreamingList(r) || isPagedList(r) {
			lists++
		}
		informer := r.URL.Path + " " + r.URL.Query().Get("labelSelector")
		if time.Since(refusedAt[informer]) < 5*time.Second {
			t.Errorf("%s was asked for again after %s", informer, time.Since(refusedAt[informer]))
		}
		refuse := !over.Load()
		if refuse {
			refusedAt[informer] = time.Now()
		}
		mu.Unlock()
		if !refuse {
			passOn.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Retry-After", "5")
		http.Error(w, "too many requests", http.StatusTooManyRequests)
	})
	server.AwaitMetric(1, "source_up")
	// Wait, because a Reflector lists again after a watch that lasted under a second.
	time.Sleep(2 * time.Second)
	beginThrottling()
	server.AwaitMetric(0, "source_up")
	cluster.CreateImports(bed.Import("late", "243.0.0.2"))
	bed.Consistently(t, 20*time.Second, func() error { return server.Check(dns.TypeA, bed.Domain("web"), "243.0.0.1") })

	bed.Step(t, "the throttling ends, and the watches resume without a list")
	over.Store(true)
	server.Await("late", "243.0.0.2")
	server.AwaitMetric(1, "source_up")
	mu.Lock()
	defer mu.Unlock()
	bed.Must(t, bed.Equal("new lists", lists, 0))

	bed.Step(t, "the quiet minute took at most two requests")
	requests := <-inAMinute
	if requests > 2 {
		t.Errorf("%d requests in a quiet minute", requests)
	}
	bed.Must(t, quiet.Check(dns.TypeA, bed.Domain("late"), "243.0.0.2"))
}

// The CRD accepts all of these values, and the Go types can hold none of them.
const oddImport = `apiVersion: multicluster.x-k8s.io/v1alpha1
kind: ServiceImport
metadata: {name: odd, namespace: kube-public}
spec:
  type: ClusterSetIP
  ports: [{name: huge, port: 2147483648}, {name: http, port: 80}]
  sessionAffinityConfig: {clientIP: {timeoutSeconds: 2147483648}}
`

const oddStatus = `{"status":{"conditions":[
	{"type":"Ready","status":"True","reason":"Ready","message":"","lastTransitionTime":"2026-01-01t00:00:00z"}]}}`

func TestAnImportThatDoesNotFitTheGoTypes(t *testing.T) {
	t.Parallel()
	o := newOperator(t, bed.ClusterOptions{})

	bed.Step(t, "an import gets values that the Go types cannot hold")
	running := o.Serve("allocate 243.0.0.0/24")
	running.AwaitMetric(1, "source_up")
	o.Apply(oddImport)
	o.Kubectl("patch", "serviceimport", "-n", "kube-public", "odd", "--subresource=status", "--type=merge", "-p", oddStatus)
	o.CreateImports(bed.Import("web"))
	web, odd := o.AwaitIPs("web", 1), o.AwaitIPs("kube-public/odd", 1)

	paged := serveThrough(t, o.Cluster, func(w http.ResponseWriter, r *http.Request, passOn http.Handler) {
		if isStreamingList(r) {
			http.Error(w, "no streaming", http.StatusBadRequest)
			return
		}
		passOn.ServeHTTP(w, r)
	})
	saved := bed.WriteFile(t, filepath.Join(t.TempDir(), "all.yaml"), o.Kubectl("get", "serviceimports", "-A", "-o", "yaml"))
	fromFile := bed.StartCoreDNS(t, bed.Block(bed.Plugin("manifests "+saved)))

	bed.Step(t, "every kind of source serves the rest of the import")
	const named = "ServiceImport kube-public/odd: ignoring spec.ports[0].port, whose value 2147483648 cannot be read"
	for _, server := range []*bed.CoreDNS{running, o.Serve(), paged, fromFile} {
		server.Await("web", web)
		server.Await("kube-public/odd", odd)
		bed.Must(t, server.Check(dns.TypeSRV, bed.Domain("kube-public/odd"), "80 "+bed.Domain("kube-public/odd")))
		server.AwaitOutput(named)
		server.AwaitMetric(1, "dropped_parts", `reason="port"`)
		server.AwaitMetric(2, "dropped_parts", `reason="field"`)
	}
	stored := o.Kubectl("get", "serviceimport", "-n", "kube-public", "odd", "-o", "jsonpath={.spec.ports[0].port}")
	bed.Must(t, bed.Equal("the port, after our write", stored, "2147483648"))

	bed.Step(t, "the commands name the import")
	running.Stop()
	archive := filepath.Join(t.TempDir(), "all.tar.gz")
	exitCodes := map[string]int{
		"status": 0, "explain web": 0, "diagnose": 1, "gather -f " + archive: 0, "uninstall --dry-run": 0, "prune --dry-run": 1,
	}
	for line, code := range exitCodes {
		bed.Must(t, bed.Equal(line+" names the import", strings.Contains(o.ExpectCLI(code, line), named), true))
	}
	gathered := bed.Run(t, exec.Command("tar", "-xzOf", archive))
	bed.Must(t, bed.Equal(fmt.Sprint("the archive has ", odd), strings.Contains(gathered, "- "+odd), true))
}

func TestABriefDenialAtStartDoesNotMakeThePodReady(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	kubeconfig := "kubeconfig " + cluster.KubeconfigFor(bed.Login{Token: bed.User})
	server := bed.StartCoreDNS(t, bed.Block(bed.Plugin(kubeconfig, "startup_timeout 1h")))
	server.AwaitOutput("Access is denied")
	bed.Consistently(t, 2*time.Second, func() error { return bed.Equal("ready", server.Ready(), false) })
	cluster.Grant("read", "list, watch", readResources...)
	awaitReady(t, server)
}
