//go:build linux

package pods

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/controller/probes"
	"github.com/clusterset/clusterset/test/bed"
)

// timed asks for a URL, with a deadline. It is answered by a cluster's name, or by "failed@" and the machine's uptime when it began.
func timed(url string) request {
	return request(`read began _ </proc/uptime
timeout 0.4 wget -q -O - ` + url + ` 2>/dev/null || echo failed@$began`)
}

func timedGet(service string) request {
	return timed("http://" + service + ".shop.svc.clusterset.local./")
}

func uptime(t *testing.T) (seconds float64) {
	t.Helper()
	text, err := os.ReadFile("/proc/uptime")
	bed.Must(t, err)
	_, err = fmt.Sscan(string(text), &seconds)
	bed.Must(t, err)
	return seconds
}

// failOver causes a fault while a cluster's requests for a service go to some clusters, and returns once they go to it alone.
// Without probes that takes over half a minute, or for ever. The time itself is only logged, as the machine may be busy.
func (c *cluster) failOver(t *testing.T, service string, before []string, fault func(*testing.T) (undo func())) (undo func()) {
	t.Helper()
	tr := c.startTraffic(t, timedGet(service))
	tr.awaitOnly(before...)
	began := uptime(t)
	undo = fault(t)
	eventually(t, func() error { return bed.Equal("a request has failed", lastFailure(tr) > began, true) })
	tr.awaitOnly(c.Name)
	tr.stop()
	t.Logf("the last failed request from %s began %.1f s after the fault", c.Name, lastFailure(tr)-began)
	return undo
}

// awaitStates waits until the cluster's import of web shows these states of the members.
func (c *cluster) awaitStates(t *testing.T, want string) {
	t.Helper()
	eventually(t, func() error {
		states, err := c.try(t, "-n", "shop", "get", "serviceimport", "web", "-o", `jsonpath={.metadata.annotations.clusterset\.local/members}`)
		return errors.Join(err, bed.Equal("the members' states in "+c.Name, states, want))
	})
}

func lastFailure(tr *traffic) (at float64) {
	for _, result := range tr.results() {
		_, _ = fmt.Sscanf(result, "failed@%f", &at)
	}
	return at
}

func (w *world) awaitProbed(t *testing.T) {
	t.Helper()
	for _, c := range w.clusters() {
		o := w.operator(t, w.current, c)
		eventually(t, func() error {
			table, err := o.try("kubectl clusterset members")
			return errors.Join(err, bed.Equal("a round-trip time in\n"+table, regexp.MustCompile(`live .*\dms `).MatchString(table), true))
		})
	}
}

func (c *cluster) deleteControllers(t *testing.T) {
	t.Helper()
	c.kubectl(t, "-n", bed.ChartNamespace, "delete", "pods", "-l", controllerPods)
	c.kubectl(t, "-n", bed.ChartNamespace, "rollout", "status", "deployment/clusterset-controller")
}

const controllerPods = "app.kubernetes.io/name=clusterset-controller"

func (c *cluster) podAddrs(t *testing.T, namespace, selector string) []string {
	t.Helper()
	return strings.Fields(c.kubectl(t, "-n", namespace, "get", "pods", "-l", selector, "-o", "jsonpath={.items[*].status.podIP}"))
}

// exportDB exports db with some annotations, given as YAML's flow style has them.
func (c *cluster) exportDB(t *testing.T, annotations string) {
	t.Helper()
	c.apply(t, "{apiVersion: multicluster.x-k8s.io/v1beta1, kind: ServiceExport, metadata: {namespace: shop, name: db}, "+
		"spec: {exportedAnnotations: {"+annotations+"}}}")
}

const westFirst = `clusterset.local/prefer: "cluster=west, cluster=east"`

var bothClusters, onlyWest = []string{"east", "west"}, []string{"west"}

// testFaults brings about each fault of the table in docs/failover.md. It needs both members to export web.
// The service db prefers west, whose controllers have a node to themselves. East is the hub.
func (w *world) testFaults(t *testing.T) {
	t.Helper()
	w.west.exportDB(t, westFirst)
	w.east.awaitAnswers(t, get("db"), "west")
	w.east.exportDB(t, westFirst)
	w.awaitProbed(t)

	w.testFaultsThatSpareThePods(t)
	w.testAPolicyThatBlocksThePods(t)
	w.testACut(t)
	w.testADeath(t)
	w.testAShutdownOfTheHub(t)
	for _, c := range w.clusters() {
		c.kubectl(t, "-n", "shop", "delete", "serviceexport", "db")
		c.awaitAnswers(t, timedGet("web"), bothClusters...)
		c.awaitPods(t)
	}
}

func (w *world) testFaultsThatSpareThePods(t *testing.T) {
	t.Helper()
	east := w.operator(t, w.current, w.east)
	db := w.east.startTraffic(t, get("db"))

	bed.Step(t, "All of west's controllers are deleted at once")
	w.west.deleteControllers(t)
	w.awaitProbed(t)

	bed.Step(t, "West's API server is down for 100 s")
	start, outageEnds := w.west.stopServer(t), time.After(100*time.Second)
	w.east.awaitStates(t, "west=disconnected")
	w.east.awaitAnswers(t, get("web"), "east")
	<-outageEnds
	start()
	w.east.awaitStates(t, "")

	bed.Step(t, "The node of west's controllers dies")
	revive := w.west.second.die(t)
	w.east.awaitStates(t, "west=disconnected")
	// The command times the silence by the hub's clock, and so may be a moment behind the controller.
	east.await("kubectl clusterset members | grep -E '^west +disconnected .* pods only'")
	db.awaitOnly("west")
	revive()
	w.east.awaitStates(t, "")
	w.awaitProbed(t)

	bed.Step(t, "West's replicas are replaced one after the other, and cannot tell the hub their new addresses")
	mend := dropBetweenMachines(t, fmt.Sprintf("iifname %s ip daddr %s", w.west.second.Name, w.east.Addr))
	for pod := range strings.FieldsSeq(w.west.kubectl(t, "-n", bed.ChartNamespace, "get", "pods", "-l", controllerPods, "-o", "name")) {
		w.west.kubectl(t, "-n", bed.ChartNamespace, "delete", pod, "--grace-period=1")
	}
	east.await("kubectl clusterset members | grep 'pods only'")
	db.awaitOnly("west")
	mend()
	w.awaitProbed(t)

	db.stopWithNoLoss("west")
	logs := w.east.kubectl(t, "-n", bed.ChartNamespace, "logs", "-l", controllerPods, "--tail=-1")
	bed.Must(t, bed.Equal("east took west for unreachable", strings.Contains(logs, "unreachable"), false))
}

func (w *world) testAPolicyThatBlocksThePods(t *testing.T) {
	t.Helper()
	bed.Step(t, "West's application is blocked, as by a NetworkPolicy, and its controllers are not")
	east, pod := w.operator(t, w.current, w.east), w.west.podAddrs(t, "shop", "app=web")[0]
	block := func(t *testing.T) func() {
		t.Helper()
		return dropBetweenMachines(t, "ip daddr "+pod)
	}
	expectOutput(t, east.run("kubectl clusterset verify db -n shop"), "ok +it connects to the service", "ok +.* in west: "+pod+":8080")
	mend := block(t)
	east.expectFailure("kubectl clusterset verify db -n shop",
		"FAIL +it connects to the service", "ok +.* in east", "FAIL +.* in west: .*"+pod)
	mend()

	w.west.exportDB(t, westFirst+", clusterset.local/check: tcp")
	east.await("kubectl -n shop get endpointslices -o yaml | grep checkPort")
	mend = w.east.failOver(t, "db", onlyWest, block)
	expectOutput(t, east.run("kubectl clusterset status -n shop"), `west:0\(failing:1\)`, `(?m)^shop +db +west +`+pod)
	expectOutput(t, east.run("kubectl clusterset explain db.shop"), "fail its check from here: "+pod+" in west")
	mend()
	w.west.exportDB(t, westFirst)
}

func (w *world) testACut(t *testing.T) {
	t.Helper()
	bed.Step(t, "The network between the pods is cut")
	east := w.operator(t, w.current, w.east)
	mend := w.east.failOver(t, "db", onlyWest, w.west.cutPods)
	expectOutput(t, east.run("kubectl clusterset members"), `(?m)^west +unreachable`)
	east.expectFailure("kubectl clusterset diagnose", "the member west is unreachable")
	east.expectFailure("kubectl clusterset verify", "FAIL +a connection reaches west")
	east.expectFailure("kubectl clusterset drain east --service shop/db --yes", "the clients in east cannot move from east for shop/db")
	east.run("kubectl clusterset undrain east --service shop/db --yes")
	mend()
	east.await("kubectl clusterset members | grep 'back in'")
}

func (w *world) testADeath(t *testing.T) {
	t.Helper()
	bed.Step(t, "West dies, and is drained; then east's controllers are away")
	east := w.operator(t, w.current, w.east)
	revive := w.east.failOver(t, "db", onlyWest, w.west.die)
	db := w.east.startTraffic(t, get("db"))
	// The order is stored at once. The command would only go on to wait for west to fall silent.
	east.expectFailure("kubectl clusterset drain west --yes --timeout 2s", "still waits for west")
	w.east.deleteControllers(t)

	bed.Step(t, "The survivor gives the order")
	w.east.exportDB(t, "clusterset.local/prefer: cluster=east")
	east.await("kubectl -n shop get serviceimport db -o yaml | grep 'prefer: cluster=east$'")
	db.stopWithNoLoss("east")
	revive()
	east.run("kubectl clusterset undrain west --yes")
}

func (w *world) testAShutdownOfTheHub(t *testing.T) {
	t.Helper()
	bed.Step(t, "East is shut down in good order, and the hub with it; then west's controllers restart")
	west := w.operator(t, w.current, w.west)
	controllers := strings.Join(w.east.podAddrs(t, bed.ChartNamespace, controllerPods), ", ")
	revive := w.west.failOver(t, "web", bothClusters, func(t *testing.T) func() {
		t.Helper()
		// The API server and the application go first, while the controllers say that they are closing.
		mendPods := dropBetweenMachines(t, fmt.Sprintf("ip daddr %s ip daddr != { %s }", w.east.PodRange, controllers))
		startServer := w.east.stopServer(t)
		w.east.signal(t, "TERM", "clusterset-controller")
		time.Sleep(probes.Linger)
		revive := w.east.die(t)
		return func() {
			revive()
			startServer()
			mendPods()
		}
	})
	west.expectFailure("kubectl clusterset members", `(?m)^east +unreachable`)
	tr := w.west.startTraffic(t, get("web"))
	w.west.deleteControllers(t)
	// Once this is done, a new leader has judged every import.
	expectOutput(t, west.run("kubectl clusterset undrain east --here --yes"), `Done\.`)
	tr.stopWithNoLoss("west")
	revive()
	// Their containers have restarted, which nothing else may do.
	w.east.await(t, "get", "--raw", "/readyz")
	w.east.deleteControllers(t)
}
