package bench

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/clusterset/clusterset/test/bed"
	"github.com/clusterset/clusterset/test/figures"
)

// gateway is a proxy that can be made to answer every request with a fault.
type gateway struct {
	fault atomic.Pointer[http.HandlerFunc]
	// broken ends the watches that were open when the fault began.
	broken   context.Context
	breakNow context.CancelFunc
}

func (g *gateway) serve(w http.ResponseWriter, r *http.Request, passOn http.Handler) {
	fault := g.fault.Load()
	if fault != nil {
		(*fault)(w, r)
		return
	}
	ctx, end := context.WithCancel(r.Context())
	defer end()
	if g.broken.Err() == nil {
		defer context.AfterFunc(g.broken, end)()
	}
	passOn.ServeHTTP(w, r.WithContext(ctx))
}

func refuse(status int, retryAfter string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if retryAfter != "" {
			w.Header().Set("Retry-After", retryAfter)
		}
		http.Error(w, "injected fault", status)
	}
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// BenchmarkRecovery times how long after the end of a 20 s fault a change made meanwhile is answered.
func BenchmarkRecovery(b *testing.B) {
	r := newRig(b)
	t := figures.NewTable()
	measure := func(name, address string, begin, end func()) {
		server := bed.Launch(b, bed.Block("clusterset {\nkubeconfig "+r.KubeconfigFor(bed.Login{Server: address})+"\n}"), binary(b))
		server.AwaitMetric(1, "source_up")
		time.Sleep(2 * time.Second)
		begin()
		r.CreateImports(bed.Import("late", "243.0.0.1"))
		time.Sleep(20 * time.Second)
		end()
		ended := time.Now()
		server.Await("late", "243.0.0.1")
		server.AwaitMetric(1, "source_up")
		t.Absolute("recovery from "+name, "s", time.Since(ended).Seconds(), figures.Goal(10))
		server.Stop()
		r.DeleteImport("late")
	}
	link := r.NewLink()
	measure("a cut connection", link.Addr, link.Cut, link.Mend)
	measure("a silent network", link.Addr, link.Hang, link.Mend)
	for _, fault := range []struct {
		name  string
		serve http.HandlerFunc
	}{
		{"a hung gateway", hang},
		{"denied access", refuse(http.StatusForbidden, "")},
		{"429 with Retry-After: 5", refuse(http.StatusTooManyRequests, "5")},
	} {
		g := &gateway{}
		g.broken, g.breakNow = context.WithCancel(b.Context())
		begin := func() {
			g.fault.Store(&fault.serve)
			g.breakNow()
		}
		measure(fault.name, r.Intercept(g.serve), begin, func() { g.fault.Store(nil) })
	}
}

// BenchmarkBlockedImports counts the requests that 300 imports make while one cause blocks them, and times their recovery.
func BenchmarkBlockedImports(b *testing.B) {
	t := figures.NewTable()
	measureBlocked(b, t, "a denied patch", "243.0.0.0/16", "denied")
	measureBlocked(b, t, "a full Service range", "service", "pool_full")
}

func measureBlocked(b *testing.B, t figures.Table, cause, allocate, outcome string) {
	b.Helper()
	const count = 300
	cluster := bed.StartCluster(b, bed.ClusterOptions{ServiceRanges: "10.96.0.0/29"})
	for host := 2; host <= 6; host++ {
		cluster.Kubectl("create", "service", "clusterip", fmt.Sprint("filler-", host), "--tcp=80", fmt.Sprint("--clusterip=10.96.0.", host))
	}
	bed.Must(b, bed.InParallel(count, 8, func(i int) error { return cluster.CreateImport(bed.Import(fmt.Sprint("svc-", i))) }))
	var requests atomic.Int32
	var allowed atomic.Bool
	address := cluster.Intercept(func(w http.ResponseWriter, request *http.Request, passOn http.Handler) {
		requests.Add(1)
		if !allowed.Load() && request.Method == http.MethodPatch && strings.Contains(request.URL.Path, "/serviceimports/") {
			request.Header.Set("Authorization", "Bearer "+bed.User)
		}
		passOn.ServeHTTP(w, request)
	})
	kubeconfig := cluster.KubeconfigFor(bed.Login{Server: address})
	server := bed.Launch(b, bed.Block("clusterset {\nkubeconfig "+kubeconfig+"\nallocate "+allocate+"\n}"), binary(b))
	defer server.Stop()
	server.AwaitMetric(count, "allocations_total", `outcome="`+outcome+`"`)
	// The imports' Events must have been sent before the count begins.
	time.Sleep(10 * time.Second)
	before := requests.Load()
	time.Sleep(time.Minute)
	t.Absolute("requests for 300 imports blocked by "+cause, "a minute", float64(requests.Load()-before), figures.Goal(600))

	allowed.Store(true)
	ended := time.Now()
	cluster.Apply("{apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: more}, spec: {cidrs: [10.97.0.0/22]}}")
	server.AwaitMetric(count, "allocations_total", `outcome="assigned"`)
	t.Absolute("assigning them once that ends", "s", time.Since(ended).Seconds(), figures.Goal(30))
}
