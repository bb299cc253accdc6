//go:build linux

package pods

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"
)

// countLookups looks web up 2,000 times through the cluster's DNS, and prints how many answers had the address %s.
const countLookups = `for i in $(seq 2000); do nslookup -type=a web.shop.svc.clusterset.local.; done | grep -c '^Address: %s$'`

// testMove moves web from east to west under traffic, and then stops east's pods. It needs both members to export web.
func (w *world) testMove(t *testing.T) {
	t.Helper()
	var flows []*traffic
	for _, c := range w.clusters() {
		flows = append(flows, c.startTraffic(t, get("web")))
	}
	for _, inWest := range []int{0, 10, 50, 100} {
		t.Logf("The weights are %d and %d", 100-inWest, inWest)
		for c, weight := range map[*cluster]int{w.east: 100 - inWest, w.west: inWest} {
			c.kubectl(t, "-n", "shop", "annotate", "--overwrite", "serviceexport", "web", fmt.Sprint(marks.Weight, "=", weight))
		}
		for _, c := range w.clusters() {
			o := w.operator(t, w.current, c)
			eventually(t, func() error {
				output, err := o.try("kubectl clusterset explain web.shop")
				settled := regexp.MustCompile(fmt.Sprintf(`west .* %d +%[1]d%% `, inWest)).MatchString(output) && !strings.Contains(output, "Warning")
				return errors.Join(err, bed.Equal("settled:\n"+output, settled, true))
			})
		}
		if inWest == 10 {
			w.east.expectShareOfWest(t, inWest)
		}
		for _, flow := range flows {
			switch inWest {
			case 0:
				flow.awaitOnly("east")
			case 100:
				flow.awaitOnly("west")
			default:
				flow.awaitOnly("east", "west")
			}
		}
	}

	bed.Step(t, "East's pods stop")
	w.east.kubectl(t, "-n", "shop", "scale", "deployment/web", "--replicas=0")
	w.east.kubectl(t, "-n", "shop", "delete", "pods", "-l", "app=web", "--grace-period=1")
	for _, flow := range flows {
		flow.awaitOnly("west")
		flow.stopWithNoFailure("east", "west")
	}
	w.east.kubectl(t, "-n", "shop", "scale", "deployment/web", "--replicas=1")
	w.east.awaitPods(t)
}

func (c *cluster) expectShareOfWest(t *testing.T, percent int) {
	t.Helper()
	addr := c.kubectl(t, "-n", "shop", "get", "services", "-l", marks.Weighted+"=west", "-o", "jsonpath={.items[0].spec.clusterIP}")
	output := c.kubectl(t, "-n", "shop", "exec", "deployment/client", "--", "sh", "-c", fmt.Sprintf(countLookups, addr))
	count, err := strconv.Atoi(strings.TrimSpace(output))
	bed.Must(t, err)
	t.Logf("%d of 2,000 lookups were for west", count)
	bed.Must(t, bed.Equal("that is within 3 points", math.Abs(float64(count)/20-float64(percent)) <= 3, true))
}
