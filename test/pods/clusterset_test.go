//go:build linux

package pods

import (
	"regexp"
	"testing"

	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"
)

func expectOutput(t *testing.T, output string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(output) {
			t.Errorf("the output lacks %q:\n%s", pattern, output)
		}
	}
}

// join makes the cluster a member, as a checkout's guide has it.
func (w *world) join(t *testing.T, from checkout, c *cluster, swaps ...swap) {
	t.Helper()
	output := w.operator(t, from, c).follow(joinBlock, append(swaps, swap{"east", c.Name})...)
	expectOutput(t, output, `Done\.\n$`)
}

// dissolve uninstalls everything from both members. The hub goes last.
func (w *world) dissolve(t *testing.T) {
	t.Helper()
	for _, c := range []*cluster{w.west, w.east} {
		c.expectNoRestarts(t)
		o := w.operator(t, w.current, c)
		o.follow(uninstallBlock)
		o.follow(leaveBlock)
	}
	for _, c := range w.clusters() {
		c.expectNothingLeft(t, w.pristine[c])
		c.expectAnswers(t, getLocal, c.Name)
	}
}

func testClustersAndAHub(t *testing.T, w *world) { //nolint:thelper // a scenario is a test
	w.join(t, w.current, w.east, swap{"--set hub.secretName", "--set controller.extendServices=true --set hub.secretName"})
	w.join(t, w.current, w.west, swap{"--set hub.secretName", onSecondNode + " " + withPolicies + " --set hub.secretName"})
	liftPolicies := w.confineWest(t)
	for _, c := range w.clusters() {
		// `enable` has said "Done.", so no lookup may fail.
		c.expectAnswers(t, lookUpZone, "plugin")
	}

	bed.Step(t, "West exports a Service, and east's pods reach it")
	export := w.operator(t, w.current, w.west).open(exportBlock)
	export.runThrough("apply")
	for _, c := range w.clusters() {
		c.awaitAnswers(t, get("web"), "west")
		c.awaitPods(t)
	}
	expectOutput(t, export.finish(), "exported by west", `(?m)^east .*[Ll]ive`, `(?m)^west .*[Ll]ive`)

	bed.Step(t, "Both export, and both serve")
	w.east.export(t, "web", "headless")
	w.west.export(t, "headless")
	for _, c := range w.clusters() {
		c.awaitAnswers(t, get("web"), "east", "west")
		c.awaitAnswers(t, getEachPod, "east+west")
		c.expectAnswers(t, lookUpOwnPod, "db+headless+only-"+c.Name+"+web") // Exporting has neither added a name nor taken one away.
		o := w.operator(t, w.current, c)
		o.run("kubectl clusterset diagnose")
		expectOutput(t, o.run("kubectl clusterset verify --from-pod"), "a pod resolves it: on the node "+c.Name, "the export is answered")
	}

	bed.Step(t, "A deleted import comes back with its address, though the garbage collector goes for its Service")
	address := []string{"get", "serviceimport", "web", "-n", "shop", "-o", "jsonpath={.spec.ips}"}
	before := w.east.kubectl(t, address...)
	for range 10 {
		w.east.kubectl(t, "delete", "serviceimport", "web", "-n", "shop", "--wait=false")
		w.east.await(t, "wait", "--for=jsonpath={.spec.ips}", "serviceimport/web", "-n", "shop")
		bed.Must(t, bed.Equal("the address", w.east.kubectl(t, address...), before))
	}
	w.east.awaitAnswers(t, get("web"), "east", "west")

	w.testOwnName(t)
	w.testTeams(t)
	credential := func() string {
		return w.west.kubectl(t, "get", "secret", marks.OwnCredential, "-n", "clusterset", "-o", "jsonpath={.data}")
	}
	joined := credential()
	w.operator(t, w.current, w.west).run("kubectl clusterset invite west --yes | kubectl apply -f -")
	// The faults restart west's controllers, with the hub and without it.
	w.testFaults(t)
	eventually(t, func() error { return bed.Equal("west has traded the new invitation", credential() != joined, true) })
	w.testMove(t)
	// The chart has another policy for a controller that is probed through a Service.
	liftPolicies()
	w.testLoadBalancers(t)
	w.dissolve(t)
}
