package e2e

import (
	"fmt"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/test/bed"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestClustersetAgreesThroughAHub(t *testing.T) {
	t.Parallel()
	hub := bed.StartCluster(t, bed.ClusterOptions{NoCRD: true})
	east, west := bed.StartCluster(t, bed.ClusterOptions{}), bed.StartCluster(t, bed.ClusterOptions{})
	link := hub.NewLink()
	hubConfig := hub.KubeconfigFor(bed.Login{Server: link.Addr})
	join := func(member *bed.Cluster, id, pool string) *bed.CoreDNS {
		return member.Serve("allocate "+pool, "hub "+hubConfig, "cluster_id "+id, "quarantine 2s")
	}
	const pool = "243.0.0.0/25"
	eastDNS, westDNS := join(east, "east", pool), join(west, "west", pool)
	eastDNS.AwaitMetric(1, "allocator_leader")
	westDNS.AwaitMetric(1, "allocator_leader")

	bed.Step(t, "The same imports, in opposite orders")
	var creating sync.WaitGroup
	creating.Go(func() {
		for i := range 100 {
			if err := west.CreateImport(bed.Import(fmt.Sprint("svc-", 99-i))); err != nil {
				t.Error(err)
			}
		}
	})
	for i := range 100 {
		east.CreateImports(bed.Import(fmt.Sprint("svc-", i)))
	}
	creating.Wait()
	awaitLedger(t, east, hub, 100)
	awaitLedger(t, west, hub, 100)
	bed.Must(t, bed.Equal("the members agree", maps.Equal(east.AllIPs(), west.AllIPs()), true))
	bed.Must(t, bed.Equal("claims in a member", len(east.Claims()), 0))
	awaitRest(t, hub, east, west)

	bed.Step(t, "A wiped address comes back; one is freed when the last member lets go")
	addr := east.IPs("svc-0")
	stop := eastDNS.Watch(bed.Domain("svc-0"), addr)
	east.PatchImport("svc-0", wipe)
	bed.Must(t, bed.Equal("restored", east.AwaitIPs("svc-0", 1), addr))
	stop()
	westDNS.Kill()
	east.DeleteImport("svc-0")
	west.DeleteImport("svc-0")
	bed.Consistently(t, 3*time.Second, func() error { return bed.Equal("a silent member's claim", hub.Claims()[addr], "default/svc-0 held") })

	bed.Step(t, "A member with another pool assigns nothing")
	west.CreateImports(bed.Import("newcomer"))
	westDNS = join(west, "west", "243.1.0.0/25")
	west.AwaitEvent("newcomer", "HubPoolMismatch")
	bed.Must(t, bed.Equal("with the wrong pool", west.IPs("newcomer"), ""))
	westDNS.Stop()

	bed.Step(t, "A member's own addresses stay, and clashes are reported")
	var free []string
	for host, claims := 1, hub.Claims(); len(free) < 2; host++ {
		candidate := fmt.Sprint("243.0.0.", host)
		if claims[candidate] == "" {
			free = append(free, candidate)
		}
	}
	west.CreateImports(bed.Import("own", free[0]), bed.Import("clashing", east.IPs("svc-1")))
	west.PatchImport("svc-2", `{"spec":{"ips":["`+free[1]+`"]}}`)
	westDNS = join(west, "west", pool)
	hub.AwaitClaim(addr, "")
	hub.AwaitClaim(free[0], "default/own held")
	hub.AwaitClaim(free[1], "default/svc-2 held")
	west.AwaitEvent("clashing", "AddressConflict")
	east.AwaitEvent("svc-1", "AddressConflict")
	west.AwaitEvent("svc-2", "AddressDiffersFromClusterset")
	east.CreateImports(bed.Import("own"))
	bed.Must(t, bed.Equal("the first member's own address", east.AwaitIPs("own", 1), free[0]))
	bed.Must(t, bed.Equal("kept", west.IPs("clashing")+" "+west.IPs("svc-2"), east.IPs("svc-1")+" "+free[1]))

	bed.Step(t, "With the hub down, old imports answer and new ones wait")
	eastDNS.Watch(bed.Domain("svc-3"), east.IPs("svc-3"))
	link.Cut()
	east.CreateImports(withFamilies(bed.Import("patient"), "IPv4"))
	east.AwaitEvent("patient", "HubUnreachable")
	bed.Must(t, bed.Equal("with the hub down", east.IPs("patient"), ""))
	link.Mend()
	addr = east.AwaitIPs("patient", 1)

	east.PatchImport("patient", `{"spec":{"type":"Headless"}}`)
	east.AwaitIPs("patient", 0)
	hub.AwaitClaim(addr, "")
	_, err := hub.CoreV1().ConfigMaps("default").Get(t.Context(), "clusterset.default.patient", metav1.GetOptions{})
	bed.Must(t, bed.Equal(fmt.Sprint("the record is gone, going by the error ", err), kube.Gone(err), true))

	bed.Step(t, "A member takes no agreed address from its own Service range")
	west.Apply("{apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: extra}, spec: {cidrs: [" + pool + "]}}")
	east.CreateImports(bed.Import("overlapping"))
	east.AwaitIPs("overlapping", 1)
	west.CreateImports(bed.Import("overlapping"))
	west.AwaitEvent("overlapping", "PoolOverlapsServiceRange")
	bed.Must(t, bed.Equal("in its Service range", west.IPs("overlapping"), ""))

	bed.Step(t, "Two members with one ID are told so")
	westDNS.Stop()
	join(west, "east", pool)
	eastDNS.AwaitOutput("ClusterIDNotUnique")
}
