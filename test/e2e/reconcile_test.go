package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/clusterset/clusterset/test/bed"
)

func TestACrowdOfBlockedImportsMakesFewRequests(t *testing.T) {
	t.Parallel()
	const crowd = 300
	for name, test := range map[string]struct {
		allocate, reason string
		deniesPatches    bool
	}{
		"a denied patch":       {allocate: "243.0.0.0/22", reason: "AccessDenied", deniesPatches: true},
		"a full Service range": {allocate: "service", reason: "PoolExhausted"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := bed.StartCluster(t, bed.ClusterOptions{ServiceRanges: "10.96.0.0/29"})
			for host := 2; host <= 6; host++ {
				createService(t, cluster, fmt.Sprint("filler-", host), fmt.Sprint("10.96.0.", host))
			}
			createNumbered(t, cluster, 0, crowd)
			var requests atomic.Int32
			var denied atomic.Bool
			denied.Store(test.deniesPatches)
			server := serveThrough(t, cluster, func(w http.ResponseWriter, r *http.Request, passOn http.Handler) {
				requests.Add(1)
				if denied.Load() && r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/serviceimports/") {
					r.Header.Set("Authorization", "Bearer "+bed.User)
				}
				passOn.ServeHTTP(w, r)
			}, "allocate "+test.allocate)
			bed.Eventually(t, func() error {
				events := cluster.Kubectl("get", "events", "--field-selector", "reason="+test.reason, "-o", "name")
				return bed.Equal("Events", strings.Count(events, "\n"), crowd)
			})

			before, began := requests.Load(), time.Now()
			// The blocked imports' pods keep changing, which must not bring on more retries.
			for i := range 200 {
				cluster.PutSlices(bed.Slice(fmt.Sprint("svc-", i), "east", 0, bed.Endpoints("10.1.0.1", 0, 1)...))
				time.Sleep(50 * time.Millisecond)
			}
			time.Sleep(20*time.Second - time.Since(began))
			perMinute := int(float64(requests.Load()-before) / time.Since(began).Minutes())
			t.Logf("%d requests to try each import once, and then %d a minute", before, perMinute)
			if perMinute > 600 {
				t.Errorf("%d requests a minute", perMinute)
			}

			denied.Store(false)
			cluster.Apply("{apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: more}, spec: {cidrs: [10.97.0.0/22]}}")
			server.AwaitMetric(crowd, "allocations_total", `outcome="assigned"`)
		})
	}
}

func TestALeaderThatCannotWorkYieldsToOneThatCan(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	links := []*bed.Link{cluster.NewLink(), cluster.NewLink()}
	serve := func(toHub *bed.Link) *bed.CoreDNS {
		return cluster.Serve("allocate 243.0.0.0/24", "cluster_id east", "hub "+cluster.KubeconfigFor(bed.Login{Server: toHub.Addr}))
	}
	first := serve(links[0])
	first.AwaitMetric(1, "allocator_leader")
	second := serve(links[1])
	second.AwaitMetric(1, "source_up")

	links[0].Cut()
	first.AwaitOutput("cannot use the hub")
	cluster.CreateImports(bed.Import("web"))
	cluster.AwaitIPs("web", 1)
	first.AwaitMetric(0, "allocator_leader")

	bed.Step(t, "When no replica can work, the leader stays and says why")
	links[1].Cut()
	cluster.CreateImports(bed.Import("waiting"))
	cluster.AwaitEvent("waiting", "HubUnreachable")
	bed.Consistently(t, 6*time.Second, func() error { return bed.Equal("still leads", second.Metric("allocator_leader"), 1) })
	links[0].Mend()
	cluster.AwaitIPs("waiting", 1)
}

func TestAnEventOutlastsARefusal(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	cluster.CreateImports(withFamilies(bed.Import("six"), "IPv6"))
	var refusals atomic.Int32
	serveThrough(t, cluster, func(w http.ResponseWriter, r *http.Request, passOn http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/events") && refusals.Add(1) <= 2 {
			http.Error(w, "overloaded", http.StatusServiceUnavailable)
			return
		}
		passOn.ServeHTTP(w, r)
	}, "allocate 243.0.0.0/24")
	cluster.AwaitEvent("six", "IPFamilyUnavailable")
}

func TestAHubKeepsTheLongestQuarantine(t *testing.T) {
	t.Parallel()
	east, west := bed.StartCluster(t, bed.ClusterOptions{}), bed.StartCluster(t, bed.ClusterOptions{})
	join := func(member *bed.Cluster, id, quarantine string) *bed.CoreDNS {
		return member.Serve("allocate 243.0.0.0/24", "hub "+east.Kubeconfig, "cluster_id "+id, "quarantine "+quarantine)
	}
	join(east, "east", "0s")
	patient := join(west, "west", "1h")
	east.CreateImports(bed.Import("web"))
	west.CreateImports(bed.Import("web"))
	addr := west.AwaitIPs("web", 1)
	east.AwaitIPs("web", 1)
	west.DeleteImport("web")
	bed.Eventually(t, func() error {
		record := east.Kubectl("get", "configmap", "clusterset.default.web", "-o", "jsonpath={.data.record}")
		return bed.Equal(fmt.Sprint("west has let go of ", record), strings.Contains(record, "west"), false)
	})
	patient.Stop()

	east.DeleteImport("web")
	east.AwaitClaim(addr, "default/web resting")
	bed.Consistently(t, 3*time.Second, func() error { return bed.Equal("the claim", east.Claims()[addr], "default/web resting") })
	hasty := join(west, "west", "1s")
	east.AwaitClaim(addr, "")

	bed.Step(t, "The setting is that of whichever replica leads, also after a rollback")
	recorded := func(want string) func() error {
		return func() error {
			got := east.Kubectl("get", "configmap", "clusterset-quarantine.west", "-o", "jsonpath={.data.quarantine}")
			return bed.Equal("west's quarantine", got, want)
		}
	}
	join(west, "west", "1h").AwaitMetric(1, "source_up")
	bed.Consistently(t, time.Second, recorded("1s"))
	hasty.Stop()
	bed.Eventually(t, recorded("1h0m0s"))
}
