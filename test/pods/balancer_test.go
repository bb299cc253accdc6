//go:build linux

package pods

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"
)

// balance stands in for a cloud: it gives one of the cluster's Services a load balancer that is known only by a host name.
func (c *cluster) balance(t *testing.T, names *bed.NameServer, service model.Key, addr string) {
	t.Helper()
	var port, nodePort string
	ports := c.kubectl(t, "-n", service.Namespace, "get", "service", service.Name, "-o", "jsonpath={.spec.ports[0]['port','nodePort']}")
	_, err := fmt.Sscan(ports, &port, &nodePort)
	bed.Must(t, err)
	bed.Start(t, exec.Command(bed.Tool(t, "socat"), "TCP-LISTEN:"+port+",fork,reuseaddr,bind="+addr, "TCP:"+c.Addr+":"+nodePort))
	host := service.Name + ".elb.test"
	names.Set(host, addr)
	status := fmt.Sprintf(`{"status": {"loadBalancer": {"ingress": [{"hostname": %q}]}}}`, host)
	c.kubectl(t, "-n", service.Namespace, "patch", "service", service.Name, "--subresource=status", "--type=merge", "--patch", status)
}

// testLoadBalancers has east reach a service of west's, and probe west, while their pods cannot reach each other.
func (w *world) testLoadBalancers(t *testing.T) {
	t.Helper()
	const probesAt = "192.168.0.81"
	east, west := w.operator(t, w.current, w.east), w.operator(t, w.current, w.west)
	// West's DNS forwards to this address.
	names := bed.StartNameServer(t, w.west.Gateway+":53")
	setType := func(kind string) {
		w.west.kubectl(t, "-n", "shop", "patch", "service", "only-west", "--patch", `{"spec": {"type": "`+kind+`"}}`)
	}
	west.run("helm upgrade clusterset deploy/chart -n clusterset --reuse-values --set controller.probe.service=true")
	w.west.balance(t, names, model.Key{Namespace: bed.ChartNamespace, Name: "clusterset-controller"}, probesAt)
	setType("LoadBalancer")
	w.west.balance(t, names, bed.Key("shop/only-west"), "192.168.0.80")
	w.west.export(t, "only-west")
	w.west.kubectl(t, "-n", "shop", "annotate", "serviceexport", "only-west", marks.Endpoints+"=load-balancer")
	w.west.awaitPods(t)
	east.await("kubectl -n clusterset get lease clusterset-member.west -o yaml | grep " + probesAt)

	// West's pods can still connect to the hub, as they could from behind a NAT.
	mend := dropBetweenMachines(t, w.west.toPods()+" tcp flags & (syn | ack) == syn")
	w.east.awaitAnswers(t, get("only-west"), "west")

	bed.Step(t, "An application that knows only cluster.local names reaches it too")
	w.east.apply(t, "{apiVersion: v1, kind: Service, spec: {ports: [{name: http, port: 80}]}, "+
		"metadata: {namespace: shop, name: only-west, annotations: {clusterset.local/extend: fallback}}}")
	w.east.awaitAnswers(t, "wget -q -O - http://only-west/", "west")
	w.east.expectAnswers(t, "wget -q -O - http://only-west.shop.svc.cluster.local/", "west")
	expectOutput(t, east.run("kubectl clusterset members"), `(?m)^west +live .*\dms `)

	bed.Step(t, "Node ports take the place of both load balancers")
	w.west.kubectl(t, "-n", "shop", "annotate", "--overwrite", "serviceexport", "only-west", marks.Endpoints+"=node-port")
	west.run("helm upgrade clusterset deploy/chart -n clusterset --reuse-values --set controller.probe.serviceType=NodePort")
	east.await("kubectl -n clusterset get lease clusterset-member.west -o yaml | grep " + w.west.second.Addr + ":3")
	east.await("kubectl -n shop get endpointslices -l kubernetes.io/service-name=only-west | grep " + w.west.Addr)
	w.east.expectAnswers(t, get("only-west"), "west")
	w.east.expectAnswers(t, "wget -q -O - http://only-west/", "west")
	expectOutput(t, east.run("kubectl clusterset members"), `(?m)^west +live .*\dms `)

	mend()
	w.east.kubectl(t, "-n", "shop", "delete", "service", "only-west")
	w.west.kubectl(t, "-n", "shop", "delete", "serviceexport", "only-west")
	setType("ClusterIP")
}
