package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/model/routing"
	"github.com/clusterset/clusterset/test/bed"
)

var rangeOf = map[model.Mode]string{model.ModeService: "10.96.", model.ModePool: "243.0.", model.ModeHub: "243.1."}

// awaitAddressIn waits until the import web has an address that starts with the prefix, and DNS gives it.
func awaitAddressIn(t *testing.T, cluster *bed.Cluster, server *bed.CoreDNS, prefix string) (addr string) {
	t.Helper()
	bed.Eventually(t, func() error {
		addr = cluster.IPs("web")
		return bed.Equal(fmt.Sprintf("%q is in %s", addr, prefix), strings.HasPrefix(addr, prefix), true)
	})
	server.Await("web", addr)
	return addr
}

func awaitObjects(t *testing.T, cluster *bed.Cluster, want int) {
	t.Helper()
	bed.Eventually(t, func() error {
		names := cluster.Kubectl("get", "services,endpointslices,ipaddresses", "-A", "-l", marks.Ours+",!"+marks.Hub, "-o", "name")
		return bed.Equal("our objects, "+names, len(strings.Fields(names)), want)
	})
}

// With the chart, each mode has only its own access, so only `prune` can remove the old mode's objects.
func TestEveryChangeOfModeWithTheChart(t *testing.T) {
	t.Parallel()
	o, center := newOperator(t, bed.ClusterOptions{}), bed.StartCluster(t, bed.ClusterOptions{NoCRD: true})
	o.AddContext("center", center)
	o.ExpectCLI(0, "join --yes --cluster-id east --hub-context center")
	o.CreateImports(bed.Import("web"), bed.Import("preset", "192.0.2.1"))
	o.PutSlices(bed.Slice("web", "east", 0, bed.Endpoints("10.1.0.1", 0, 1)...))
	const none, service, pool, hub = model.ModeNone, model.ModeService, model.ModePool, model.ModeHub
	values := map[model.Mode][]string{
		pool: {"allocate.cidrs={243.0.0.0/24}"},
		hub:  {"allocate.cidrs={243.1.0.0/24}", "hub.secretName=hub"},
	}
	from := none
	for _, to := range []model.Mode{service, pool, service, hub, service, none, pool, hub, pool, none, hub, none} {
		bed.Step(t, fmt.Sprintf("From %s to %s", from, to))
		old := o.IPs("web")
		o.InstallChart(append(values[to], "clusterID=east", "allocate.mode="+string(to))...)
		o.markReady("clusterset")
		o.ExpectCLI(0, "enable --yes")
		if from != none && to != none {
			o.ExpectCLI(1, "prune --yes", "has not taken every import over yet")
		}
		server := runRelease(t, o.Cluster, o.MountHubSecret())
		if to == none {
			o.ExpectCLI(0, "status", "web .* Unmaintained")
			o.ExpectCLI(0, "explain web", fmt.Sprintf("Warning: %s was assigned in the mode %s", old, from))
		} else {
			awaitAddressIn(t, o.Cluster, server, rangeOf[to])
		}
		if from != none && to != none {
			awaitEventText(t, o.Cluster, fmt.Sprintf("%s was assigned in the mode %s, and is replaced as the mode is now %s", old, from, to))
		}
		if from != none {
			addr := o.IPs("web")
			o.ExpectCLI(1, "diagnose", "an earlier mode has left .*\n.*run `kubectl clusterset prune`")
			o.ExpectCLI(0, "prune --yes", "Done")
			server.Await("web", map[bool]string{true: "NODATA", false: addr}[to == none])
		}
		o.ExpectCLI(0, "prune", "Nothing to change")
		bed.Must(t, bed.Equal("it has a routing status", routingOf(o.Cluster, "web").State != "", to == service))
		server.Await("preset", "192.0.2.1")
		server.Stop()
		from = to
	}
	awaitObjects(t, o.Cluster, 0)
}

func awaitEventText(t *testing.T, cluster *bed.Cluster, text string) {
	t.Helper()
	bed.Eventually(t, func() error {
		messages := cluster.Kubectl("get", "events", "-o", "jsonpath={.items[*].message}")
		return bed.Equal("an Event says "+text, strings.Contains(messages, text), true)
	})
}

func TestAChangeOfModeCleansUpWhereItMayAndRouteMovesNoAddress(t *testing.T) {
	t.Parallel()
	cluster, center := bed.StartCluster(t, bed.ClusterOptions{}), bed.StartCluster(t, bed.ClusterOptions{NoCRD: true})
	cluster.CreateImports(bed.Import("web"))
	cluster.PutSlices(bed.Slice("web", "east", 0, bed.Endpoints("10.1.0.1", 0, 1)...))
	server := cluster.Serve("allocate service")
	reload := func(options ...string) {
		t.Helper()
		options = append(options, "cluster_id east", "kubeconfig "+cluster.Kubeconfig)
		bed.Must(t, bed.Equal("reloaded", server.Reload(bed.Block(bed.Plugin(options...))), true))
	}
	awaitRouted := func(want string) {
		t.Helper()
		const fields = "jsonpath={.items[*].status.loadBalancer.ingress[*].ip} {.items[*].endpoints[*].addresses[0]}"
		bed.Eventually(t, func() error {
			return bed.Equal("routed", cluster.Kubectl("get", "services,endpointslices", "-l", marks.Derived, "-o", fields), want)
		})
	}
	const pool = "allocate 243.0.0.0/24"

	bed.Step(t, "A pool takes over from `allocate service`, with `route` and then without")
	awaitAddressIn(t, cluster, server, "10.96.")

	reload(pool, "route")
	addr := awaitAddressIn(t, cluster, server, "243.0.")
	stopWatching := server.Watch(bed.Domain("web"), addr)
	awaitRouted(addr + " 10.1.0.1")
	cluster.CreateImports(bed.Import("twin", addr))
	awaitRouting(t, cluster, "twin", routing.Status{
		State: routing.NotRouted,
		Cause: routing.Cause{Reason: "AddressNotRouted", Message: addr + " is not routed, as another import has it too"},
	})
	reload(pool)
	awaitObjects(t, cluster, 1)
	awaitRouting(t, cluster, "web", routing.Status{})
	awaitRouting(t, cluster, "twin", routing.Status{})
	cluster.DeleteImport("twin")

	bed.Step(t, "A hub with the same pool takes the address over, and routing goes on while it is down")
	reload(pool, "route", "hub "+center.Kubeconfig)
	center.AwaitClaim(addr, "default/web held")
	awaitObjects(t, cluster, 2)
	center.Server.Kill()
	server.AwaitMetric(1, "hub_fault")
	cluster.PutSlices(bed.Slice("web", "east", 0, bed.Endpoints("10.1.0.2", 0, 1)...))
	awaitRouted(addr + " 10.1.0.2")
	reload(pool, "route")
	cluster.AwaitClaim(addr, "default/web held")
	stopWatching()

	bed.Step(t, "A pool's address that has no note is still replaced")
	server.Stop()
	cluster.Kubectl("annotate", "serviceimport", "web", marks.DerivedAddrs+"-")
	server = cluster.Serve("allocate service")
	awaitAddressIn(t, cluster, server, "10.96.")
	awaitRouted(" 10.1.0.2")
	awaitObjects(t, cluster, 2)

	bed.Step(t, "Another controller has erased the note on a Service's address")
	server.Stop()
	cluster.Kubectl("annotate", "serviceimport", "web", marks.DerivedAddrs+"-", marks.DerivedService+"-")
	awaitAddressIn(t, cluster, cluster.Serve(pool), "243.0.")
	awaitObjects(t, cluster, 1)
}

func TestAnAddressIsGivenUpToTheControllerThatOwnsTheImport(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	for i, options := range [][]string{
		{"allocate service"},
		{"allocate 243.0.0.0/24", "route", "quarantine 0s"},
		{"allocate 243.1.0.0/24", "cluster_id east", "hub " + cluster.Kubeconfig},
	} {
		service := fmt.Sprint("web", i)
		server := cluster.Serve(options...)
		cluster.CreateImports(bed.Import(service))
		server.Await(service, cluster.AwaitIPs(service, 1))
		cluster.Kubectl("annotate", "--overwrite", "serviceimport", service, "multicluster.kubernetes.io/derived-service=derived-"+service)
		server.Await(service, "NODATA")
		cluster.AwaitEvent(service, "AddressGivenUp")
		awaitObjects(t, cluster, 0)
		cluster.PatchImport(service, `{"spec":{"ips":["10.96.9.9"]}}`)
		bed.Consistently(t, time.Second/2, func() error { return bed.Equal("their address", cluster.IPs(service), "10.96.9.9") })
		cluster.DeleteImport(service)
		server.Stop()
	}
}

func TestMembersThatComeFromPoolsOfTheirOwnAgreeOnOneAddress(t *testing.T) {
	t.Parallel()
	east, west := bed.StartCluster(t, bed.ClusterOptions{}), bed.StartCluster(t, bed.ClusterOptions{})
	center := bed.StartCluster(t, bed.ClusterOptions{NoCRD: true})
	var had []string
	for cluster, pool := range map[*bed.Cluster]string{east: "243.0.0.0/24", west: "243.0.1.0/24"} {
		server := cluster.Serve("allocate " + pool)
		cluster.CreateImports(bed.Import("web"))
		had = append(had, cluster.AwaitIPs("web", 1))
		server.Stop()
	}
	link := center.NewLink()
	// Both members start while the hub is cut off, so that each finds it empty.
	link.Cut()
	hub := "hub " + center.KubeconfigFor(bed.Login{Server: link.Addr})
	east.Serve("cluster_id east", "allocate 243.0.0.0/16", hub)
	west.Serve("cluster_id west", "allocate 243.0.0.0/16", hub)
	link.Mend()
	bed.Eventually(t, func() error { return bed.Equal("west's address, against east's", west.IPs("web"), east.IPs("web")) })
	bed.Must(t, bed.Equal("it is one that a member had", slices.Contains(had, east.IPs("web")), true))
	awaitObjects(t, east, 0)
	awaitObjects(t, west, 0)
}
