package e2e

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/clusterset/clusterset/test/bed"
)

func TestAMemberPastItsLimitIsCutAndReported(t *testing.T) {
	t.Parallel()
	// The hub has no streaming lists, like those of Kubernetes 1.33.
	east := startMember(t, bed.StartCluster(t, bed.ClusterOptions{Flags: []string{"--feature-gates=WatchList=false"}}), "east", "")
	east.CreateNamespace("later")
	east.Export(bed.HeadlessService("later/db"), "10.1.0.1")
	east.Export(bed.HeadlessService("large"), "10.1.0.2")
	east.dns.Await("later/db", "10.1.0.1")
	west := startMember(t, bed.StartCluster(t, bed.ClusterOptions{}), "west", east.Kubeconfig, "--member-limit", "1Mi")
	west.dns.Await("large", "10.1.0.2")

	bed.Step(t, "What it had no use for is imported once it has")
	west.CreateNamespace("later")
	west.dns.Await("later/db", "10.1.0.1")

	bed.Step(t, "Five slices of 1,000 endpoints take it more than a quarter past 1 MiB, and three do not")
	for i := 1; i <= 5; i++ {
		east.PutSlices(bed.OwnSlice("large", i, bed.Endpoints(fmt.Sprintf("10.%d.0.1", 10+i), 1000*i, 1000)...))
	}
	west.controller.AwaitMetric(2, "excess_records", `member="east"`)
	west.controller.AwaitOutput("slices of east, which is past the limit of 1 MiB")
	operator{west.Cluster, t}.awaitCLI("diagnose", "the member east is past the limit .* 2 of its exports and slices are left out")
	west.controller.AwaitMetric(3002, "ready_endpoints", `cluster="east"`)
	west.Export(bed.HeadlessService("own"), "10.2.0.1")
	west.dns.Await("own", "10.2.0.1")

	bed.Step(t, "The rest comes once it fits")
	for i := 1; i <= 5; i++ {
		east.PutSlices(bed.OwnSlice("large", i, bed.Endpoints(fmt.Sprintf("10.%d.0.1", 10+i), 1000*i, 500)...))
	}
	west.controller.AwaitMetric(2502, "ready_endpoints", `cluster="east"`)
	west.controller.AwaitOutput("east is within its limit again")

	bed.Step(t, "A slice that outgrows the limit is cut, and neither removed nor left as it was")
	for i := 1; i <= 5; i++ {
		east.PutSlices(bed.OwnSlice("large", i, bed.Endpoints(fmt.Sprintf("10.%d.0.1", 20+i), 1000*i, 1000)...))
	}
	bed.Eventually(t, func() error {
		addrs := west.Kubectl("get", "endpointslices", "-o", "jsonpath={.items[*].endpoints[0].addresses[0]}")
		return bed.Equal("new slices among "+addrs, len(regexp.MustCompile(`10\.2\d\.`).FindAllString(addrs, -1)), 5)
	})
	bed.Eventually(t, func() error {
		return bed.Equal("some is left out", bed.SumMetric(west.controller.Metrics(), "clusterset_controller_excess_records") > 0, true)
	})
}
