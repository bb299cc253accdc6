package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/dns/cases"
	"github.com/clusterset/clusterset/test/bed"

	"github.com/miekg/dns"
)

const (
	// released is the commit that wrote version 1 of each stored format.
	released = "d7ad99f"
	// previousRelease is the commit whose replicas run beside this one's during a rollout.
	previousRelease = "71b59c6"
)

func buildReleased(t *testing.T, commit string) string {
	t.Helper()
	dir := bed.Checkout(t, commit)
	bed.Run(t, exec.Command("go", "build", "-C", dir, "-race", "-o", "coredns", "./plugin/coredns"))
	return filepath.Join(dir, "coredns")
}

// In each mode the released binary assigns and stops. This one then gets another pool, so any address that it forgot would differ.
func TestWhatTheReleasedBinaryStoredOpensWithNoAddressMoved(t *testing.T) {
	t.Parallel()
	binary := buildReleased(t, released)
	runReleased := func(t *testing.T, options ...string) *bed.CoreDNS {
		t.Helper()
		server := bed.Launch(t, bed.Block(bed.Plugin(options...)), binary)
		server.AwaitStart()
		return server
	}
	const pool, otherPoolFirst = "allocate 243.0.0.0/24 243.1.0.0/24 fd00:243::/64", "allocate 243.1.0.0/24 243.0.0.0/24 fd00:243::/64"

	for _, mode := range []string{"pool", "hub", "service"} {
		t.Run(mode, func(t *testing.T) {
			cluster := bed.StartCluster(t, bed.ClusterOptions{})
			link := cluster.NewLink()
			shared := []string{"kubeconfig " + cluster.KubeconfigFor(bed.Login{Server: link.Addr}), "cluster_id east", "state " + t.TempDir()}
			before, after := pool, otherPoolFirst
			switch mode {
			case "hub":
				shared = append(shared, "hub "+cluster.Kubeconfig)
			case "service":
				before, after = "allocate service", "allocate service"
			}
			cluster.CreateImports(bed.Import("web"), withFamilies(bed.Import("dual"), "IPv6", "IPv4"), bed.Import("wiped"), bed.Import("freed"))
			cluster.PutSlices(bed.Slice("web", "east", 0, bed.Endpoints("10.1.0.1", 0, 2)...))
			bed.Step(t, "The first release assigns, and stops")
			old := runReleased(t, append(shared, before)...)
			addrs := map[string]string{"dual": cluster.AwaitIPs("dual", 2)}
			for _, service := range []string{"web", "wiped", "freed"} {
				addrs[service] = cluster.AwaitIPs(service, 1)
				old.Await(service, addrs[service])
			}
			cluster.DeleteImport("freed")
			awaitRest(t, cluster)
			old.Stop()

			bed.Step(t, "This release answers from saved state, and then moves no address")
			link.Cut()
			server := bed.StartCoreDNS(t, bed.Block(bed.Plugin(append(shared, after)...)))
			bed.Must(t, bed.Equal("why", server.Why("web"), "3 served from saved state"))
			server.Watch(bed.Domain("web"), addrs["web"])
			cluster.PatchImport("wiped", wipe)
			cluster.CreateImports(bed.Import("freed"))
			link.Mend()
			cluster.AwaitIPs("wiped", 1)
			cluster.AwaitIPs("freed", 1)
			// The API server has no quarantine, so a freed ClusterIP need not come back.
			if mode == "service" {
				delete(addrs, "freed")
			}
			bed.Consistently(t, time.Second, func() error {
				for service, want := range addrs {
					if err := bed.Equal(service, cluster.IPs(service), want); err != nil {
						return err
					}
				}
				return nil
			})
		})
	}

	t.Run("manifests", func(t *testing.T) {
		state := "state " + t.TempDir()
		old := runReleased(t, "manifests examples", state, pool)
		addr := cases.Result(old.Ask(bed.Question{Type: dns.TypeA, Name: bed.Domain("demo/web")}))
		bed.Must(t, bed.Equal(fmt.Sprint("the range of ", addr), addr[:6], "243.0."))
		old.Stop()
		server := bed.StartCoreDNS(t, bed.Block(bed.Plugin("manifests examples", state, otherPoolFirst)))
		bed.Must(t, server.Check(dns.TypeA, bed.Domain("demo/web"), addr))
	})
}

func TestThePreviousReleaseAndThisOneTakeTurnsAsLeader(t *testing.T) {
	t.Parallel()
	binary := buildReleased(t, previousRelease)
	for _, allocate := range []string{"allocate 243.0.0.0/24", "allocate service"} {
		t.Run(allocate, func(t *testing.T) {
			cluster := bed.StartCluster(t, bed.ClusterOptions{})
			startOld := func() *bed.CoreDNS {
				server := bed.Launch(t, bed.Block(bed.Plugin("kubeconfig "+cluster.Kubeconfig, allocate)), binary)
				server.AwaitStart()
				return server
			}
			startNew := func() *bed.CoreDNS { return cluster.Serve(allocate) }
			addrs := map[string]string{}
			leader := startOld()
			for i, startFollower := range []func() *bed.CoreDNS{startNew, startOld, startNew} {
				leader.AwaitMetric(1, "allocator_leader")
				follower := startFollower()
				service := fmt.Sprint("web", i)
				cluster.CreateImports(bed.Import(service))
				addrs[service] = cluster.AwaitIPs(service, 1)
				for service, addr := range addrs {
					leader.Await(service, addr)
					follower.Await(service, addr)
				}
				leader.Stop()
				leader = follower
			}
		})
	}
}
