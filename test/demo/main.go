// Command demo runs two clusters on loopback, exports a service from one and resolves it in the other. It needs no root.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/clusterset/clusterset/test/bed"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	s := &session{ctx: ctx}
	defer s.end()

	fmt.Println("Building, and starting two API servers. The first build takes a few minutes.")
	coredns := bed.Build(s, "plugin/coredns", race)
	controller := bed.Build(s, "plugin/clusterset-controller", race)
	cli := bed.Build(s, "plugin/kubectl-clusterset", race)
	east := bed.StartCluster(s, bed.ClusterOptions{})
	west := bed.StartCluster(s, bed.ClusterOptions{})
	join := func(cluster *bed.Cluster, id string) *bed.CoreDNS {
		cluster.LaunchController(controller, "--cluster-id", id, "--hub-kubeconfig", east.Kubeconfig)
		server := bed.Launch(s, bed.Block(bed.Plugin("kubeconfig "+cluster.Kubeconfig, "cluster_id "+id, "allocate service")), coredns)
		server.AwaitStart()
		return server
	}
	eastDNS := join(east, "east")
	westDNS := join(west, "west")

	fmt.Println("Exporting the Services web and db from east, which is also the hub.")
	east.Export(bed.Service("web"), "10.1.0.10")
	east.Export(bed.HeadlessService("db"), "10.1.0.20")
	westDNS.Await("db", "10.1.0.20")
	bed.Eventually(s, func() error {
		_, err := west.Imports.Get(ctx, bed.Key("web"))
		return err
	})
	address := west.AwaitIPs("web", 1)
	westDNS.Await("web", address)

	fmt.Print(strings.NewReplacer(
		"{web}", address,
		"{east}", east.Kubeconfig, "{west}", west.Kubeconfig,
		"{east DNS}", digArguments(eastDNS), "{west DNS}", digArguments(westDNS),
		"{west server}", westDNS.Addr,
		"{kubectl}", bed.Tool(s, "kubectl"), "{cli}", cli,
	).Replace(invitation))
	<-ctx.Done()
}

const invitation = `
In west, web.default.svc.clusterset.local is {web}, and db.default.svc.clusterset.local is 10.1.0.20.

  east: KUBECONFIG={east}, dig {east DNS}
  west: KUBECONFIG={west}, dig {west DNS}

The clusters have no nodes, so no pod runs and nothing is routed. The plugin runs outside them: the commands
need its address, and diagnose reports that it is not installed. The controller's objects are in the namespace
default. In another terminal, try:

  dig {west DNS} +short db.default.svc.clusterset.local
  {cli} --kubeconfig {west} explain web --hub-kubeconfig {east} --dns-server {west server}
  {kubectl} --kubeconfig {east} delete serviceexport db
  {kubectl} --kubeconfig {west} get serviceimports,endpointslices
  {kubectl} --kubeconfig {west} get events

Ctrl-C stops it all.
`

func digArguments(server *bed.CoreDNS) string {
	return "@" + strings.Replace(server.Addr, ":", " -p ", 1)
}
