//go:build linux

package pods

import (
	"fmt"
	"testing"

	"github.com/clusterset/clusterset/test/bed"

	"sigs.k8s.io/mcs-api/config/crd"
)

// foreignImport is what another controller would write for a service with one pod in another cluster.
const foreignImport = `apiVersion: multicluster.x-k8s.io/v1beta1
kind: ServiceImport
metadata: {name: remote, namespace: shop}
spec:
  type: %[1]s
  ports: [{name: http, port: 80}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: remote
  namespace: shop
  labels: {multicluster.kubernetes.io/service-name: remote, multicluster.kubernetes.io/source-cluster: %[2]s}
addressType: IPv4
ports: [{name: http, port: 8080}]
endpoints: [{addresses: [%[3]s], conditions: {ready: true}}]
`

// importFrom does the part of another controller: it installs the CRDs, and imports the other cluster's web server as "remote".
func (c *cluster) importFrom(t *testing.T, other *cluster, importType string) {
	t.Helper()
	c.apply(t, string(crd.ServiceImportCRD)+"\n---\n"+string(crd.ServiceExportCRD))
	c.await(t, "get", "serviceimports,serviceexports")
	pod := other.kubectl(t, "-n", "shop", "get", "pods", "-l", "app=web", "-o", "jsonpath={.items[0].status.podIP}")
	c.apply(t, fmt.Sprintf(foreignImport, importType, other.Name, pod))
}

// removePlugin uninstalls, and checks that the other controller's objects outlast that.
func (w *world) removePlugin(t *testing.T, c *cluster) {
	t.Helper()
	c.expectNoRestarts(t)
	w.operator(t, w.current, c).follow(uninstallBlock)
	c.kubectl(t, "-n", "shop", "delete", "serviceimport/remote", "endpointslice/remote")
	c.expectNothingLeft(t, w.pristine[c])
	c.expectAnswers(t, getLocal, c.Name)
}

// countQueries prints how many datagrams a pod sends to look a name up. Nothing else in the web server's pod sends any.
const countQueries = `sent() { awk '/^Udp: [0-9]/ {print $5}' /proc/net/snmp; }
before=$(sent)
timeout 2 wget -q -O /dev/null http://remote.shop.svc.clusterset.local:1/ 2>&1 | grep 'bad address'
echo $(($(sent) - before))`

func (w *world) takeShortcut(t *testing.T, c *cluster) {
	t.Helper()
	count := []string{"-n", "shop", "exec", "deployment/web", "--", "sh", "-c", countQueries}
	bed.Must(t, bed.Equal("queries without the shortcut", c.kubectl(t, count...), "8\n"))
	o := w.operator(t, w.current, c)
	expectOutput(t, o.run("kubectl clusterset diagnose"), "enable --shortcut")
	expectOutput(t, o.follow(shortcutBlock), `Done\.\n$`)
	bed.Must(t, bed.Equal("queries with the shortcut", c.kubectl(t, count...), "2\n"))
	expectOutput(t, o.run("kubectl clusterset diagnose"), "^No problems found")
}

// Each shape has a cluster to itself, so they run side by side.
func testThePluginAlone(t *testing.T, w *world) { //nolint:thelper // a scenario is a test
	t.Run("deployment", func(t *testing.T) {
		t.Parallel()
		w.west.importFrom(t, w.east, "ClusterSetIP")
		install := w.operator(t, w.current, w.west).open(deploymentBlock, swap{"east", "west"})
		install.runThrough("helm install")
		install.expectFailure("helm test clusterset --namespace clusterset --logs", "does not answer clusterset.local")
		expectOutput(t, install.runThrough("clusterset enable"), `Done\.\n$`)
		w.west.expectAnswers(t, lookUpZone, "plugin")
		w.west.awaitAnswers(t, get("remote"), "east")
		w.west.awaitPods(t)
		expectOutput(t, install.finish(), "an address is assigned", "a pod resolves it: on the node west")
		install.run("helm test clusterset --namespace clusterset")
		w.takeShortcut(t, w.west)
		w.removePlugin(t, w.west)
	})

	t.Run("coredns", func(t *testing.T) {
		t.Parallel()
		w.east.importFrom(t, w.west, "Headless")
		ownNames := w.east.startTraffic(t, getLocal)
		o := w.operator(t, w.current, w.east)
		expectOutput(t, o.follow(inCoreDNSBlock), `Done\.\n$`)
		w.east.expectAnswers(t, "wget -q -O - http://remote.shop.svc.clusterset.local:8080/", "west")
		o.run("kubectl clusterset diagnose")
		expectOutput(t, o.run("kubectl clusterset verify --from-pod"), "a pod resolves it: on the node east")
		w.takeShortcut(t, w.east)
		w.removePlugin(t, w.east)
		ownNames.stopWithNoLoss("east")

		w.east.kubectl(t, "-n", "kube-system", "set", "image", "deployment/coredns", "coredns="+stockImage)
		w.east.awaitPods(t)
	})
}
