package e2e

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/model/pool"
	"github.com/clusterset/clusterset/test/bed"

	"github.com/miekg/dns"
)

// holdWatches is a gateway that outlives the API server. It keeps each watch open, and silent, after the server's end of it has gone.
func holdWatches(w http.ResponseWriter, r *http.Request, passOn http.Handler) {
	if r.URL.Query().Get("watch") == "true" {
		defer func() {
			// The reverse proxy aborts a reply by a panic.
			if recover() != nil {
				<-r.Context().Done()
			}
		}()
	}
	passOn.ServeHTTP(w, r)
}

// importThatWants returns the name of an import whose first choice in a range is addr.
func importThatWants(prefix, addr string) string {
	for i := 0; ; i++ {
		name := fmt.Sprint("rival-", strings.ReplaceAll(addr, ".", "-"), "-", i)
		for first := range pool.Candidates(netip.MustParsePrefix(prefix), bed.Key(name)) {
			if first.String() == addr {
				return name
			}
			break
		}
	}
}

func TestARestoredHubGivesNoAddressTwice(t *testing.T) {
	t.Parallel()
	const prefix = "243.0.0.0/28"
	center := bed.StartCluster(t, bed.ClusterOptions{NoCRD: true})
	east, west := bed.StartCluster(t, bed.ClusterOptions{}), bed.StartCluster(t, bed.ClusterOptions{})
	serve := func(member *bed.Cluster, id, hubConfig string) *bed.CoreDNS {
		server := member.Serve("allocate "+prefix, "hub "+hubConfig, "cluster_id "+id)
		server.AwaitMetric(1, "allocator_leader")
		return server
	}
	assign := func(member *bed.Cluster, name string) string {
		member.CreateImports(bed.Import(name))
		addr := member.AwaitIPs(name, 1)
		center.AwaitClaim(addr, "default/"+name+" held")
		return addr
	}
	awaitSeen := func(member *bed.Cluster, addr string) {
		bed.Eventually(t, func() error {
			memory := member.Kubectl("get", "configmap", marks.AllocatorState, "--ignore-not-found", "-o", "jsonpath={.data.state}")
			return bed.Equal("the newest claim that the leader remembers is "+addr, strings.Contains(memory, `"`+addr+`"`), true)
		})
	}
	eastDNS := serve(east, "east", center.Kubeconfig)
	westDNS := serve(west, "west", center.KubeconfigFor(bed.Login{Server: center.Intercept(holdWatches)}))
	assign(east, "first")

	bed.Step(t, "West's watches are held open through the restore, and it is paused")
	backup := center.BackUp()
	lost := assign(west, "lost")
	awaitSeen(east, lost)
	westDNS.Signal(syscall.SIGSTOP)
	center.Restore(backup)
	rival := importThatWants(prefix, lost)
	east.CreateImports(bed.Import(rival))
	east.AwaitEvent(rival, "HubRestored")
	westDNS.Signal(syscall.SIGCONT)
	bed.Must(t, bed.Equal("east took west's address", east.AwaitIPs(rival, 1) == lost, false))
	center.AwaitClaim(lost, "default/lost held")

	bed.Step(t, "The same without a pause, so that nothing breaks, and east restarts")
	backup = center.BackUp()
	lost = assign(west, "lost-again")
	awaitSeen(east, lost)
	eastDNS.Stop()
	center.Restore(backup)
	rival = importThatWants(prefix, lost)
	east.CreateImports(bed.Import(rival))
	eastDNS = serve(east, "east", center.Kubeconfig)
	bed.Must(t, bed.Equal("east took west's address", east.AwaitIPs(rival, 1) == lost, false))
	assign(west, "afterwards")
	bed.Must(t, bed.Equal("west was told to delete a record", strings.Contains(westDNS.Output(), "delete it"), false))

	bed.Step(t, "East never learns of west's address, and west is down: the clash is repaired")
	eastDNS.Stop()
	backup = center.BackUp()
	lost = assign(west, "unseen")
	westDNS.Stop()
	center.Restore(backup)
	serve(east, "east", center.Kubeconfig)
	rival = importThatWants(prefix, lost)
	bed.Must(t, bed.Equal("the rival's address", assign(east, rival), lost))
	serve(west, "west", center.Kubeconfig)
	west.AwaitEvent("unseen", "AddressReplaced")
	bed.Eventually(t, func() error { return bed.Equal("west still has it", west.IPs("unseen") == lost, false) })
	center.AwaitClaim(west.IPs("unseen"), "default/unseen held")
	bed.Must(t, bed.Equal("the rival's address", east.IPs(rival), lost))
}

func TestAPluginStaysOffTheHubWhileItsControllerHasARival(t *testing.T) {
	t.Parallel()
	center, east := bed.StartCluster(t, bed.ClusterOptions{NoCRD: true}), bed.StartCluster(t, bed.ClusterOptions{})
	stopped := clusterstate.State{Format: 1, ClusterID: "east", Rival: &clusterstate.Rival{Token: "a", IsCopy: true}}
	east.Kubectl("create", "configmap", marks.ClusterState, "--from-literal", clusterstate.StateKey+"="+stopped.String())
	east.Serve("allocate 243.0.0.0/28", "hub "+center.Kubeconfig, "cluster_id east")
	east.CreateImports(bed.Import("web"))
	east.AwaitEvent("web", "ClusterIDNotUnique")
	bed.Must(t, bed.Equal("what it has written", center.Kubectl("get", "configmaps", "-l", marks.Ours, "-o", "name"), ""))
	east.Kubectl("delete", "configmap", marks.ClusterState)
	east.AwaitIPs("web", 1)
}

func TestACopyOfAMemberStopsUntilItIsToldToTakeOver(t *testing.T) {
	t.Parallel()
	center := startMember(t, bed.StartCluster(t, bed.ClusterOptions{}), "center", "")
	east := startMember(t, bed.StartCluster(t, bed.ClusterOptions{}), "east", center.Kubeconfig)
	east.Export(bed.HeadlessService("db"), "10.1.0.1")
	center.dns.Await("db", "10.1.0.1")

	bed.Step(t, "A copy of a member starts, and stays off the hub")
	twin := bed.StartCluster(t, bed.ClusterOptions{From: east.BackUp()})
	twin.PutSlices(bed.OwnSlice("db", 0, bed.Endpoints("10.9.0.1", 0, 1)...))
	twin.AddContext("center", center.Cluster)
	stopWatching := center.dns.Watch(bed.Domain("db"), "10.1.0.1")
	writes := center.Writes()
	copied := twin.StartController("--cluster-id", "east", "--hub-kubeconfig", center.Kubeconfig)
	copied.AwaitMetric(1, "hub_fault", `cause="id_taken"`)
	twin.AwaitCondition("db", "Ready False Failed: The hub refuses it, as another cluster has this cluster's ID")
	twin.AwaitReportedFault(credential.IDTaken)
	twin.ExpectCLI(1, "leave --yes --hub-context center", "another cluster is the hub's member east")

	bed.Step(t, "The original's controller is rolled, and keeps the ID")
	east.controller.Stop()
	east.start()
	east.Export(bed.HeadlessService("later"), "10.1.0.2")
	center.dns.Await("later", "10.1.0.2")
	east.controller.AwaitMetric(0, "hub_fault")
	if made := center.Writes() - writes; made > 10 {
		t.Errorf("the hub took %v writes for one export", made)
	}
	stopWatching()

	twin.ExpectCLI(1, "take-over --yes", "the other cluster still renews")

	bed.Step(t, "The original goes, and the copy waits for the operator, also after a restart")
	east.controller.Kill()
	copied.Kill()
	copied = twin.StartController("--cluster-id", "east", "--hub-kubeconfig", center.Kubeconfig)
	copied.AwaitOutput("now exports and imports")
	copied.AwaitMetric(1, "hub_fault", `cause="id_taken"`)
	twin.ExpectCLI(1, "diagnose", "kubectl clusterset take-over")
	center.dns.Await("later", "10.1.0.2")
	twin.ExpectCLI(0, "take-over --yes", "Done")
	bed.Within(t, 2*bed.Patience, func() error { return center.dns.Check(dns.TypeA, bed.Domain("db"), "10.9.0.1") })
	center.dns.Await("later", "NXDOMAIN")
	copied.AwaitMetric(0, "hub_fault")
}
