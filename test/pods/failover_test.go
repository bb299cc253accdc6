//go:build linux

package pods

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/test/bed"
)

// timedGet is get("web"), with a deadline. It is answered by a cluster's name, or by "failed@" and the machine's uptime when it began.
const timedGet request = `read began _ </proc/uptime
timeout 0.4 wget -q -O - http://web.shop.svc.clusterset.local./ 2>/dev/null || echo failed@$began`

func uptime(t *testing.T) (seconds float64) {
	t.Helper()
	text, err := os.ReadFile("/proc/uptime")
	bed.Must(t, err)
	_, err = fmt.Sscan(string(text), &seconds)
	bed.Must(t, err)
	return seconds
}

// failOver causes a fault while a cluster's requests go to both, and returns once they go to it alone.
// Without probes that takes over half a minute, or for ever. The time itself is only logged, as the machine may be busy.
func (c *cluster) failOver(t *testing.T, fault func(*testing.T) (undo func())) (undo func()) {
	t.Helper()
	tr := c.startTraffic(t, timedGet)
	tr.awaitOnly("east", "west")
	began := uptime(t)
	undo = fault(t)
	eventually(t, func() error { return bed.Equal("a request has failed", lastFailure(tr) > began, true) })
	tr.awaitOnly(c.Name)
	tr.stop()
	t.Logf("the last failed request from %s began %.1f s after the fault", c.Name, lastFailure(tr)-began)
	states := c.kubectl(t, "-n", "shop", "get", "serviceimport", "web", "-o", `jsonpath={.metadata.annotations.clusterset\.local/members}`)
	expectOutput(t, states, "^(east|west)=unreachable$")
	return undo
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

// testFaults needs both members to export web. East is the hub.
func (w *world) testFaults(t *testing.T) {
	t.Helper()
	east, west := w.operator(t, w.current, w.east), w.operator(t, w.current, w.west)
	deleteControllers := func(c *cluster) {
		c.kubectl(t, "-n", bed.ChartNamespace, "delete", "pods", "-l", "app.kubernetes.io/name=clusterset-controller")
		c.kubectl(t, "-n", bed.ChartNamespace, "rollout", "status", "deployment/clusterset-controller")
	}
	expectFailure := func(o *operator, command string, patterns ...string) {
		t.Helper()
		output, err := o.try(command)
		bed.Must(t, bed.Equal(command+" fails", err != nil, true))
		expectOutput(t, output, patterns...)
	}

	bed.Step(t, "All of west's controllers are deleted at once, which drops nobody")
	w.awaitProbed(t)
	deleteControllers(w.west)
	w.awaitProbed(t)
	logs := w.east.kubectl(t, "-n", bed.ChartNamespace, "logs", "-l", "app.kubernetes.io/name=clusterset-controller", "--tail=-1")
	bed.Must(t, bed.Equal("east left west out", strings.Contains(logs, "west is unreachable"), false))

	bed.Step(t, "The network between the pods is cut")
	mend := w.east.failOver(t, w.west.cutPods)
	expectOutput(t, east.run("kubectl clusterset members"), `(?m)^west +unreachable`)
	expectFailure(east, "kubectl clusterset diagnose", "the member west is unreachable")
	expectFailure(east, "kubectl clusterset verify", "FAIL +a connection reaches west")
	mend()

	bed.Step(t, "West dies")
	w.east.failOver(t, w.west.die)()

	bed.Step(t, "East dies, and the hub with it; then west's controllers restart")
	revive := w.west.failOver(t, w.east.die)
	tr := w.west.startTraffic(t, get("web"))
	deleteControllers(w.west)
	// Once this is done, a new leader has judged every import.
	expectOutput(t, west.run("kubectl clusterset undrain east --here --yes"), `Done\.`)
	tr.stopWithNoLoss("west")
	revive()
	for _, c := range w.clusters() {
		c.awaitAnswers(t, timedGet, "east", "west")
		c.awaitPods(t)
	}
}
