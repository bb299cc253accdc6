//go:build linux

package netns

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/controller/probes"
	"github.com/clusterset/clusterset/test/bed"
	"github.com/clusterset/clusterset/test/node"
)

func TestTrafficLeavesAClusterThatIsDrainedOrKilled(t *testing.T) {
	t.Parallel()
	const dns, eastPod, westPod = "192.168.0.30", "10.30.1.1", "10.30.2.1"
	east, west := node.StartCluster(t, bed.ClusterOptions{}), bed.StartCluster(t, bed.ClusterOptions{})
	startController := func(cluster *bed.Cluster, id string) *bed.Controller {
		probeAddress := fmt.Sprint(node.Router, ":", bed.FreePort(t))
		return cluster.StartController("--cluster-id", id, "--hub-kubeconfig", east.Kubeconfig, "--probe-address", probeAddress)
	}
	startController(east, "east")
	westController := startController(west, "west")
	bed.StartCoreDNS(t, node.Corefile(dns, east, bed.Plugin("kubeconfig "+east.Kubeconfig, "cluster_id east", "allocate service")))
	host := node.MustHost(t, nil, "192.168.1.30")
	host.Join(east, "node-1", "zone-a", "nftables")
	client := node.MustHost(t, host, "10.30.0.1")
	client.UseDNS(dns, "default")

	serveName(t, "east", node.MustHost(t, nil, eastPod))
	westHost := node.MustHost(t, nil, westPod)
	westBackend := serveName(t, "west", westHost)
	for cluster, pod := range map[*bed.Cluster]string{east: eastPod, west: westPod} {
		cluster.Export(bed.Service("web"), pod)
		cluster.Export(bed.HeadlessService("db"), pod)
	}
	loops := map[string]clientLoop{"web": startClientLoop(t, client, "web", 80), "db": startClientLoop(t, client, "db", 8080)}
	awaitOnly := func(backends ...string) {
		t.Helper()
		for _, loop := range loops {
			loop.awaitOnly(backends...)
		}
	}
	awaitOnly("east", "west")

	t.Log("West is drained, and its pods stop the moment that the command returns")
	began := time.Now()
	east.ExpectCLI(0, "drain west --yes")
	t.Logf("the command took %s", time.Since(began).Round(100*time.Millisecond))
	westBackend.Kill()
	awaitOnly("east")
	for service, loop := range loops {
		failures, _ := loop.last(failed, began)
		_, after := loop.last("west", began)
		t.Logf("%s: %d of %d connections failed, and the last reached west after %s", service, failures, len(loop.since(began)), after)
		bed.Must(t, bed.Equal("failed connections to "+service, failures, 0))
	}
	westBackend = serveName(t, "west", westHost)
	east.ExpectCLI(0, "undrain west --yes")
	awaitOnly("east", "west")

	t.Log("West is killed")
	began = time.Now()
	westHost.Unplug()
	for _, process := range []*bed.Process{westBackend, westController.Process, west.Server} {
		process.Kill()
	}
	awaitOnly("east")
	for service, loop := range loops {
		failures, after := loop.last(failed, began)
		t.Logf("%s: the last of %d failed connections began after %s", service, failures, after)
		bed.Must(t, bed.Equal("some connections to "+service+" failed", failures > 0, true))
	}
}

func TestOnlyAHostsOwnRefusalShowsThatItIsAlive(t *testing.T) {
	t.Parallel()
	host := node.MustHost(t, nil, "10.31.0.1", "fd31::1")
	for _, step := range []struct {
		verdict string
		answers bool
	}{{"accept", true}, {"meta l4proto tcp reject", false}, {"drop", false}} {
		host.Filter(step.verdict)
		for _, addr := range host.Addrs {
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			answers := probes.HostAnswers(ctx, netip.AddrPortFrom(netip.MustParseAddr(addr), 9154))
			cancel()
			bed.Must(t, bed.Equal(addr+" answers behind the rule "+step.verdict, answers, step.answers))
		}
	}
}
