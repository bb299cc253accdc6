//go:build linux

package pods

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model/version"
	"github.com/clusterset/clusterset/test/bed"
)

const (
	releasedCommit = "5689605"
	releasedTag    = "0.1.0"
	newTag         = "next"
)

// ownRegistry keeps the released image apart from the working tree's.
var ownRegistry = swap{"registry.example.com", "upgrade.example.com"}

func testUpgradeUnderTraffic(t *testing.T, w *world) { //nolint:thelper // a scenario is a test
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

	w.upgradeCharts(t)
	w.upgrade(t, w.east)
	t.Log("A new member and a released one take each other's new exports")
	w.east.export(t, "web")
	w.west.awaitAnswers(t, get("web"), "east")
	w.west.export(t, "web")
	w.east.awaitAnswers(t, get("web"), "east", "west")

	w.upgrade(t, w.west)
	t.Log("The new members take each other's withdrawals")
	w.west.kubectl(t, "-n", "shop", "delete", "serviceexport", "web")
	w.east.awaitAnswers(t, get("web"), "east")
	w.west.awaitAnswers(t, get("web"), "east")

	t.Log("Without another `enable`, a PTR reply has further names beside the pod's own")
	for _, c := range w.clusters() {
		names := c.kubectl(t, "-n", "shop", "exec", "deployment/client", "--", "sh", "-c", string(lookUpOwnPod))
		expectOutput(t, names, `(^|\+)headless\+`, c.Name+`\.headless\+`)
	}

	for i, flow := range flows {
		running[i].stopWithNoLoss(flow.to...)
	}
	w.dissolve(t)
}

// upgradeCharts gives the released pods the working tree's Corefile.
func (w *world) upgradeCharts(t *testing.T) {
	t.Helper()
	for _, c := range w.clusters() {
		w.operator(t, w.current, c).open(chartFirstBlock, swap{"OLD_TAG", releasedTag}).runThrough("helm upgrade")
	}
	showReloads := readGuide(t, w.current.dir)[chartFirstBlock][1]
	for _, c := range w.clusters() {
		o := w.operator(t, w.current, c)
		eventually(t, func() error {
			lines, err := o.try(showReloads)
			return errors.Join(err, bed.Equal("replicas that have reloaded", strings.Count(lines, "\n"), 2))
		})
	}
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
	o.follow(upgradeBlock, swap{"NEW_TAG", newTag + " --set controller.probe.enabled=true"})
	c.awaitPods(t)
	images := c.kubectl(t, "-n", bed.ChartNamespace, "get", "pods", "-o", "jsonpath={.items[*].spec.containers[*].image}")
	bed.Must(t, bed.Equal("new pods among "+images, strings.Count(images, ":"+newTag), 4))
	o.await("kubectl clusterset diagnose") // it passes once new replicas hold the Leases
	bed.Must(t, bed.Equal(c.Name+"'s addresses", addresses(), before))
}
