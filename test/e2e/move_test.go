package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/test/bed"
)

// The members make no probes here, so nothing but the hubs tells them that the other lives.
func TestMovingTheHubDropsNobodyAndLosesNothing(t *testing.T) {
	t.Parallel()
	const timeout = 6 * time.Second
	next := bed.StartCluster(t, bed.ClusterOptions{NoCRD: true})
	east := &member{Cluster: bed.StartCluster(t, bed.ClusterOptions{}), t: t, id: "east"}
	west := &member{Cluster: bed.StartCluster(t, bed.ClusterOptions{}), t: t, id: "west"}
	both := []*member{east, west}

	bed.Step(t, "Both members join the old hub, and export")
	for i, m := range both {
		m.AddContext("old", east.Cluster)
		m.AddContext("next", next)
		m.ExpectCLI(0, "join --yes --hub-context old --cluster-id "+m.id)
		m.InstallChart("clusterID="+m.id, "hub.secretName=hub", "controller.enabled=true", "controller.memberTimeout="+timeout.String(),
			"allocate.mode=hub", "allocate.cidrs={243.0.0.0/29}")
		m.controller = m.RunChartController(m.MountHubSecret())
		m.dns = runRelease(t, m.Cluster, m.MountHubSecret())
		m.Export(bed.HeadlessService("db"), fmt.Sprintf("10.%d.0.1", i+1))
		m.Export(bed.HeadlessService("cache"), fmt.Sprintf("10.%d.0.2", i+1))
		m.CreateImports(bed.Import("only-" + m.id))
	}
	west.dns.Await("cache", "10.1.0.2, 10.2.0.2")
	west.ExpectCLI(0, "drain west --service default/cache --yes")
	for _, m := range both {
		for service, want := range map[string]string{"db": bothPods, "cache": "10.1.0.2", "only-" + m.id: m.AwaitIPs("only-"+m.id, 1)} {
			m.dns.Await(service, want)
			m.dns.Watch(bed.Domain(service), want)
		}
	}
	addrs := []string{east.IPs("only-east"), west.IPs("only-west")}

	bed.Step(t, "West moves")
	west.ExpectCLI(0, "join --yes --hub-context next", "mark default/cache in west as drained on the hub, as on the last one")
	west.MountHubSecret()
	next.AwaitClaim(addrs[1], "default/only-west held")
	west.CreateImports(bed.Import("new"))
	west.AwaitEvent("new", "HubRestored")
	time.Sleep(timeout + timeout/2)
	west.controller.Stop()
	west.controller = west.RunChartController(west.MountHubSecret())
	west.controller.AwaitMetric(1, "leader")
	time.Sleep(timeout + timeout/2)
	for m, other := range map[*member]string{east: "west", west: "east"} {
		m.ExpectCLI(0, "members", other+" +other-hub", m.id+" +live")
		output := m.ExpectCLI(1, "diagnose", "the member "+other+" uses another hub", "finish moving the hub")
		bed.Must(t, bed.Equal("it advises forget", strings.Contains(output, "forget"), false))
	}
	bed.Must(t, bed.Equal("the new import's address", west.IPs("new"), ""))

	bed.Step(t, "East follows, by an invitation")
	invitation, _ := next.Document("invite east --yes")
	east.Apply(invitation)
	east.MountHubSecret()
	next.AwaitClaim(addrs[0], "default/only-east held")
	bed.Must(t, bed.Equal("the new import has another's address", slices.Contains(addrs, west.AwaitIPs("new", 1)), false))
	east.Export(bed.HeadlessService("later"), "10.1.0.3")
	west.dns.Await("later", "10.1.0.3")
	for _, m := range both {
		bed.Eventually(t, func() error {
			return bed.Equal("someone is elsewhere", strings.Contains(m.ExpectCLI(0, "status")+m.ExpectCLI(0, "members"), "other-hub"), false)
		})
	}
	bed.Must(t, bed.Equal("a drain is lost", strings.Contains(east.ExpectCLI(0, "members", "east +live", "west +live"), "lost"), false))
}
