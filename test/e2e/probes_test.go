package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/clusterset/clusterset/internal/dns/cases"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"

	corev1 "k8s.io/api/core/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

func probeFlag(t *testing.T) string { return fmt.Sprint("--probe-address=127.0.0.1:", bed.FreePort(t)) } //nolint:thelper // it cannot fail

// conditions returns the endpoints of the slices that a selector takes, each as "address ready serving terminating".
func (m *member) conditions(selector string) string {
	const each = `{range .items[*].endpoints[*]}{.addresses[0]} {.conditions.ready} {.conditions.serving} {.conditions.terminating},{end}`
	listed := m.Kubectl("get", "endpointslices", "-l", selector, "-o", "jsonpath="+each)
	return cases.Sorted(strings.FieldsFunc(listed, func(r rune) bool { return r == ',' })...)
}

// awaitShown waits until both the imported slices of web and their copies are as described.
func (m *member) awaitShown(want string) {
	m.t.Helper()
	bed.Eventually(m.t, func() error {
		return errors.Join(
			bed.Equal("what gateways read", m.conditions(mcs.LabelServiceName+"=web"), want),
			bed.Equal("what kube-proxy reads", m.conditions(marks.Import+"=web"), want),
		)
	})
}

func TestAMemberThatStopsAnsweringIsLeftOutWithoutTheHub(t *testing.T) {
	t.Parallel()
	const both, withoutWest = "10.1.0.2 true true false, 10.2.0.2 true true false", "10.1.0.2 true true false, 10.2.0.2 false false false"
	const westDraining = "10.1.0.2 true true false, 10.2.0.2 false true true"
	center := bed.StartCluster(t, bed.ClusterOptions{NoCRD: true})
	hubFlag := " --hub-kubeconfig " + center.Kubeconfig
	eastFlag, westFlag := probeFlag(t), probeFlag(t)
	east := startMember(t, bed.StartCluster(t, bed.ClusterOptions{}), "east", center.Kubeconfig, eastFlag)
	west := startMember(t, bed.StartCluster(t, bed.ClusterOptions{}), "west", center.Kubeconfig)
	for i, m := range []*member{east, west} {
		m.Export(bed.HeadlessService("db"), fmt.Sprintf("10.%d.0.1", i+1))
		m.Export(bed.Service("web"), fmt.Sprintf("10.%d.0.2", i+1))
	}
	east.dns.Await("db", bothPods)
	east.awaitShown(both)
	east.dns.Watch("pod-0.west."+bed.Domain("db"), "10.2.0.1")
	awaitWest := func(reach model.Reachability) {
		t.Helper()
		east.controller.AwaitMetric(1, "member_reach", `member="west"`, fmt.Sprintf("reach=%q", reach))
		east.AwaitReportedReach("west", reach)
	}

	bed.Step(t, "Gateways find what they need")
	derived := marks.DerivedKey(bed.Key("web")).Name
	bed.Must(t, bed.Equal("the Service that it shows", east.GetImport("web").Annotations[marks.GatewayService], derived))
	east.Kubectl("get", "endpointslices", "-l", corev1.IsHeadlessService, "-o", "jsonpath={.items[3]}")
	nodes := east.Kubectl("get", "endpointslices", "-l", marks.Import+"=web", "-o", "jsonpath={.items[*].endpoints[*].nodeName}")
	bed.Must(t, bed.Equal("the copies' nodes", nodes, "none.clusterset.invalid"))

	bed.Step(t, "A member that publishes no address is unprobed, until it does")
	awaitWest(model.Unprobed)
	east.ExpectCLI(0, "members"+hubFlag, `west +live .* unprobed `)
	east.ExpectCLI(1, "diagnose"+hubFlag, "these members are unprobed, as they publish no address.*: west")
	west.controller.Stop()
	west.start(westFlag)
	awaitWest(model.Reachable)
	east.ExpectCLI(0, "members"+hubFlag, `west +live .* [\d.]+ms `)
	east.ExpectCLI(0, "explain web"+hubFlag, `Probes: west is reachable in [\d.]+ms`)
	east.ExpectCLI(0, "verify --server "+east.dns.Addr, "ok +a connection reaches west: 127.0.0.1")

	bed.Step(t, "The hub dies, which fails no export, and a controller that stops there drops nobody")
	center.Server.Kill()
	east.AwaitCondition("web", "HubUnavailable True")
	east.AwaitCondition("web", "Ready True")
	stop := east.dns.Watch(bed.Domain("db"), bothPods)
	west.controller.Stop()
	awaitWest(model.Unprobed)
	west.start(westFlag)
	awaitWest(model.Reachable)
	stop()

	bed.Step(t, "A drain here needs no hub, and holds nowhere else")
	east.ExpectCLI(1, "drain north --here --yes", `knows no member "north"`)
	east.ExpectCLI(0, "drain west --here --yes"+hubFlag, "Another live member can take over", "Done")
	bed.Must(t, east.checkRouted("10.1.0.2"))
	bed.Must(t, bed.Equal("what gateways read", east.conditions(mcs.LabelServiceName+"=web"), westDraining))
	bed.Must(t, west.checkRouted("10.1.0.2, 10.2.0.2"))
	east.ExpectCLI(0, "status"+hubFlag, "west +drained-here")
	east.ExpectCLI(0, "undrain west --here --yes", "Done")
	bed.Must(t, east.checkRouted("10.1.0.2, 10.2.0.2"))

	bed.Step(t, "West dies")
	west.controller.Kill()
	east.dns.Await("db", "10.1.0.1")
	east.awaitShown(withoutWest)
	awaitWest(model.Unreachable)
	east.ExpectCLI(1, "members"+hubFlag, "west +unreachable", "cannot use the hub")
	east.ExpectCLI(0, "status"+hubFlag, `east:1,west:1\(unreachable\)`, "west +unreachable")
	east.ExpectCLI(0, "explain web"+hubFlag, "west is unreachable, and left out", "Probes: west is unreachable .*connection refused")
	east.ExpectCLI(1, "diagnose"+hubFlag, "from here the member west is unreachable")
	east.ExpectCLI(1, "verify --server "+east.dns.Addr, "FAIL +a connection reaches west: it is unreachable")

	bed.Step(t, "A restart remembers that, and where to probe")
	stop = east.dns.Watch(bed.Domain("db"), "10.1.0.1")
	east.controller.Stop()
	east.start(eastFlag)
	awaitWest(model.Unreachable)
	stop()
	west.start(westFlag)
	east.awaitShown(both)
}

func TestAMemberIsProbedThroughItsLoadBalancer(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	cluster.StartController("--cluster-id=east", probeFlag(t), "--probe-service=probes").AwaitMetric(1, "leader")
	balancer := bed.Service("probes")
	balancer.Spec.Type = corev1.ServiceTypeLoadBalancer
	cluster.CreateService(balancer)
	cluster.Kubectl("patch", "service", "probes", "--subresource=status", "-p", `{"status":{"loadBalancer":{"ingress":[{"ip":"192.0.2.7"}]}}}`)
	bed.Eventually(t, func() error {
		state, err := hub.ReadMembers(t.Context(), cluster.Client)
		bed.Must(t, err)
		published := fmt.Sprint(cmp.Or(state.Members["east"], &hub.MemberLease{}).Probes)
		return bed.Equal("one address of the balancer in "+published, regexp.MustCompile(`^\[192.0.2.7:\d+\]$`).MatchString(published), true)
	})
}

func TestAFailoverPassesImportsThatAQuotaBlocks(t *testing.T) {
	t.Parallel()
	east, west := startPair(t, "west")
	const count = 30
	for i := range count {
		east.Export(bed.HeadlessService(fmt.Sprint("db", i)), "10.1.0.1")
		west.Export(bed.HeadlessService(fmt.Sprint("db", i)), "10.2.0.1")
	}
	east.controller.AwaitMetric(count, "ready_endpoints", `cluster="west"`)
	west.controller.AwaitMetric(count, "ready_endpoints", `cluster="east"`)
	var creates atomic.Int32
	overQuota := west.Intercept(func(w http.ResponseWriter, r *http.Request, passOn http.Handler) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/endpointslices") {
			creates.Add(1)
			http.Error(w, "exceeded quota: few", http.StatusForbidden)
			return
		}
		passOn.ServeHTTP(w, r)
	})
	west.controller.Stop()
	west.start("--kubeconfig", west.KubeconfigFor(bed.Login{Server: overQuota}))
	for i := range count {
		east.PutSlices(bed.OwnSlice(fmt.Sprint("db", i), 1, bed.Endpoints("10.1.0.9", 9, 1)...))
	}
	bed.Eventually(t, func() error { return bed.Equal("all are blocked", creates.Load() >= 2*count, true) })

	// At the pace of their retries, the imports would take 15 s.
	west.ExpectCLI(0, "drain east --here --yes --timeout 10s", "Done")
	west.dns.Await(fmt.Sprint("db", count-1), "10.2.0.1")
	west.ExpectCLI(0, "undrain east --here --yes --timeout 10s", "Done")
}
