//go:build linux

package pods

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/model/version"
	"github.com/clusterset/clusterset/test/bed"
)

const (
	releasedCommit = "71b59c6"
	newTag         = "next"
)

// ownRegistry keeps the released image apart from the working tree's.
var ownRegistry = swap{"registry.example.com", "upgrade.example.com"}

func testUpgradeUnderTraffic(t *testing.T, w *world) { //nolint:thelper // A scenario is a test, and not a helper.
	released := checkout{dir: bed.Checkout(t, releasedCommit), bin: t.TempDir()}
	w.operator(t, released, w.east).follow(buildBlock, ownRegistry)
	newImage := ownRegistry.to + "/clusterset:" + newTag
	bed.Run(t, exec.Command("buildah", "tag", ownRegistry.from+"/clusterset:"+version.Number, newImage))
	w.push(t, newImage)
	for _, c := range w.clusters() {
		w.join(t, released, c, ownRegistry)
		c.export(t, "only-"+c.Name, "headless")
	}

	flows := []struct {
		from    *cluster
		request request
		to      []string
	}{
		{w.east, get("only-west"), []string{"west"}},
		{w.west, get("only-east"), []string{"east"}},
		{w.east, getEachPod, []string{"east+west"}},
		{w.west, getEachPod, []string{"east+west"}},
	}
	var running []*traffic
	for _, flow := range flows {
		flow.from.awaitPods(t)
		flow.from.awaitAnswers(t, flow.request, flow.to...)
		running = append(running, flow.from.startTraffic(t, flow.request))
	}

	bed.Step(t, "A drain that the released controller has stored on its Lease holds under the new one")
	const drain = "drain west --here --service shop/only-west --yes"
	w.operator(t, released, w.east).run("kubectl clusterset " + drain)
	w.upgrade(t, w.east)
	stored := w.east.kubectl(t, "-n", bed.ChartNamespace, "get", "configmap", marks.ClusterState, "-o", "jsonpath={.data.drains}")
	expectOutput(t, stored, `"west/shop/only-west":\{"drained":true`)
	expectOutput(t, w.east.kubectl(t, "-n", "shop", "get", "serviceimport", "only-west", "-o", "yaml"), "members: west=drained")
	w.operator(t, w.current, w.east).run("kubectl clusterset un" + drain)

	bed.Step(t, "A new member and a released one take each other's new exports")
	w.east.export(t, "web")
	w.west.awaitAnswers(t, get("web"), "east")
	w.west.export(t, "web")
	w.east.awaitAnswers(t, get("web"), "east", "west")

	w.upgrade(t, w.west)
	bed.Step(t, "The new members take each other's withdrawals")
	w.west.kubectl(t, "-n", "shop", "delete", "serviceexport", "web")
	w.east.awaitAnswers(t, get("web"), "east")
	w.west.awaitAnswers(t, get("web"), "east")

	bed.Step(t, "Without another `enable`, a PTR reply has further names beside the pod's own")
	for _, c := range w.clusters() {
		names := c.kubectl(t, "-n", "shop", "exec", "deployment/client", "--", "sh", "-c", string(lookUpOwnPod))
		expectOutput(t, names, `(^|\+)headless\+`, c.Name+`\.headless\+`)
	}

	for i, flow := range flows {
		running[i].stopWithNoLoss(flow.to...)
	}
	w.dissolve(t)
}

// upgrade replaces a member's pods with the working tree's, and checks that no address moves.
func (w *world) upgrade(t *testing.T, c *cluster) {
	t.Helper()
	addresses := func() string {
		return c.kubectl(t, "-n", "shop", "get", "serviceimports", "only-east", "only-west", "-o", "jsonpath={.items[*].spec.ips}")
	}
	before := addresses()
	c.expectNoRestarts(t)
	o := w.operator(t, w.current, c)
	o.follow(upgradeBlock, swap{"NEW_TAG", newTag})
	c.awaitPods(t)
	images := c.kubectl(t, "-n", bed.ChartNamespace, "get", "pods", "-o", "jsonpath={.items[*].spec.containers[*].image}")
	bed.Must(t, bed.Equal("new pods among "+images, strings.Count(images, ":"+newTag), 4))
	// These pass once new replicas hold the Leases.
	o.await("kubectl -n " + bed.ChartNamespace + " get configmap " + marks.ClusterState)
	o.await("kubectl clusterset diagnose")
	bed.Must(t, bed.Equal(c.Name+"'s addresses", addresses(), before))
}
