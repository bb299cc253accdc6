package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/dns/cases"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"

	"github.com/miekg/dns"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	memberTimeout = 8 * time.Second
	bothPods      = "10.1.0.1, 10.2.0.1"
	readyAddrs    = "jsonpath={.items[*].endpoints[?(@.conditions.ready==true)].addresses[0]}"
)

var timeoutFlag = fmt.Sprint("--member-timeout=", memberTimeout)

// startExporters returns two members that both export the headless db, once each answers with both pods.
func startExporters(t *testing.T, eastsHub, westsHub string) (east, west *member) {
	t.Helper()
	east = startMember(t, bed.StartCluster(t, bed.ClusterOptions{}), "east", eastsHub, timeoutFlag)
	if westsHub == "" {
		westsHub = east.Kubeconfig
	}
	west = startMember(t, bed.StartCluster(t, bed.ClusterOptions{}), "west", westsHub, timeoutFlag)
	east.Export(bed.HeadlessService("db"), "10.1.0.1")
	west.Export(bed.HeadlessService("db"), "10.2.0.1")
	east.dns.Await("db", bothPods)
	west.dns.Await("db", bothPods)
	return east, west
}

// awaitRouted waits until kube-proxy would send the traffic for web to these endpoints.
func (m *member) awaitRouted(want string) {
	m.t.Helper()
	bed.Eventually(m.t, func() error { return m.checkRouted(want) })
}

func (m *member) checkRouted(want string) error {
	addrs := m.Kubectl("get", "endpointslices", "-l", marks.Import+"=web", "-o", readyAddrs)
	return bed.Equal("the backends", cases.Sorted(strings.Fields(addrs)...), want)
}

// restartController returns once the new controller has synced each of the cluster's imports, and so has had its chance to go wrong.
func (m *member) restartController() {
	m.t.Helper()
	m.controller.Stop()
	m.start(timeoutFlag)
	imports := float64(len(m.AllIPs()))
	bed.Eventually(m.t, func() error {
		synced := bed.SumMetric(m.controller.Metrics(), "clusterset_controller_syncs_total", `stage="import"`, `result="done"`)
		return bed.Equal("every import was synced", synced >= imports, true)
	})
}

func TestASilentMemberIsLeftOutAndReturns(t *testing.T) {
	t.Parallel()
	east, west := startExporters(t, "", "")
	east.Export(bed.Service("web"), "10.1.0.2")
	west.Export(bed.Service("web"), "10.2.0.2")
	west.Export(bed.HeadlessService("sole"), "10.2.0.3")
	east.dns.Await("sole", "10.2.0.3")
	east.awaitRouted("10.1.0.2, 10.2.0.2")
	east.controller.AwaitMetric(3, "ready_endpoints", `cluster="west"`)
	east.dns.Watch(bed.Domain("sole"), "10.2.0.3")
	east.dns.Watch("pod-0.west."+bed.Domain("db"), "10.2.0.1")
	east.ExpectCLI(0, "members", `east +live +\ds ago +2 +\d`, `west +live +\ds ago +3`)

	west.controller.Kill()
	east.dns.Await("db", "10.1.0.1")
	east.awaitRouted("10.1.0.2")
	bed.Must(t, east.dns.Check(dns.TypeSRV, bed.Domain("db"), "8080 pod-0.east."+bed.Domain("db")))
	east.controller.AwaitMetric(1, "members", `state="silent"`)
	east.controller.AwaitOutput("The member west is silent")
	east.ExpectCLI(0, "explain db", "Members: east is live; west is silent, and left out")
	east.ExpectCLI(0, "explain sole", "Members: west is silent, but no other member can take its place")
	east.AwaitReportedSilent("west")
	east.ExpectCLI(1, "diagnose", "the member west is silent", "forget west")
	east.ExpectCLI(0, "status", `east:1,west:1\(silent\)`, "west +silent")
	east.ExpectCLI(0, "members", "west +silent")

	bed.Step(t, "It stays out when the observer restarts, and comes in when nothing else is ready")
	stop := east.dns.Watch(bed.Domain("db"), "10.1.0.1")
	east.restartController()
	east.controller.AwaitMetric(1, "members", `state="silent"`)
	stop()
	east.PutSlices(bed.OwnSlice("db", 0, bed.Unready("10.1.0.1")))
	east.dns.Await("db", "10.2.0.1")
	east.PutSlices(bed.OwnSlice("db", 0, bed.Endpoints("10.1.0.1", 0, 1)...))
	east.dns.Await("db", "10.1.0.1")

	west.start(timeoutFlag)
	east.dns.Await("db", bothPods)
	east.awaitRouted("10.1.0.2, 10.2.0.2")
}

// renewFromAfar keeps the Lease of a member whose clock is off.
func renewFromAfar(t *testing.T, cluster *bed.Cluster, id string, offset time.Duration) {
	t.Helper()
	bed.Must(t, hub.MemberLease{ID: id}.Store(t.Context(), cluster.Client))
	leases := cluster.CoordinationV1().Leases(cluster.Namespace)
	go func() {
		for run.Sleep(t.Context(), time.Second) {
			lease, err := leases.Get(t.Context(), hub.MemberName(id), metav1.GetOptions{})
			if err == nil {
				lease.Spec.RenewTime = new(metav1.NewMicroTime(time.Now().Add(offset)))
				// A lost renewal is harmless, and the test fails if too many are lost.
				_, _ = leases.Update(t.Context(), lease, metav1.UpdateOptions{})
			}
		}
	}()
}

func TestTroubleWithTheHubOrTheObserverDropsNobody(t *testing.T) {
	t.Parallel()
	center := bed.StartCluster(t, bed.ClusterOptions{NoCRD: true})
	var readOnly atomic.Bool
	gateway := center.Intercept(func(w http.ResponseWriter, r *http.Request, passOn http.Handler) {
		if readOnly.Load() && r.Method != http.MethodGet {
			http.Error(w, "database space exceeded", http.StatusInternalServerError)
			return
		}
		passOn.ServeHTTP(w, r)
	})
	link := center.NewLinkTo(gateway)
	east, west := startExporters(t, center.KubeconfigFor(bed.Login{Server: link.Addr}), center.KubeconfigFor(bed.Login{Server: gateway}))
	east.dns.Watch(bed.Domain("db"), bothPods)
	stopWatchingWest := west.dns.Watch(bed.Domain("db"), bothPods)
	outlast := func() { time.Sleep(memberTimeout + 2*time.Second) }
	awaitHub := func() {
		for _, m := range []*member{east, west} {
			m.controller.AwaitMetric(0, "hub_fault")
		}
	}

	bed.Step(t, "The hub is down, and then just back")
	center.Server.Kill()
	outlast()
	east.controller.AwaitMetric(1, "hub_fault", `cause="unreachable"`)
	east.AwaitReportedFault(credential.Unreachable)
	hubFlag := " --hub-kubeconfig " + center.Kubeconfig
	east.ExpectCLI(0, "status"+hubFlag, "db +Headless", "west +live", "Hub: the hub cannot be reached")
	east.ExpectCLI(1, "diagnose"+hubFlag, `PROBLEM \(hub\): the controller says that the hub cannot be reached`)
	east.ExpectCLI(0, "explain db"+hubFlag, "10.2.0.1", "Hub: not checked; cannot use the hub")
	center.Start()
	awaitHub()

	bed.Step(t, "All members are silent at once, as the hub takes no writes")
	readOnly.Store(true)
	outlast()
	readOnly.Store(false)
	awaitHub()

	bed.Step(t, "The hub is emptied, and then restored from a backup, and a member's controller is rolled")
	backup := center.Kubectl("get", "leases,configmaps", "-l", marks.Member, "-o", "yaml")
	center.Kubectl("delete", "leases,configmaps", "-l", marks.Member)
	time.Sleep(2 * time.Second)
	center.Replace(backup)
	old := west.controller
	west.controller = west.StartController(timeoutFlag, "--cluster-id", "west", "--hub-kubeconfig", west.hubConfig)
	bed.Eventually(t, func() error { return bed.Equal("ready", west.controller.Ready(), true) })
	old.Stop()

	bed.Step(t, "Two members' clocks are an hour off")
	renewFromAfar(t, center, "ahead", time.Hour)
	renewFromAfar(t, center, "behind", -time.Hour)
	outlast()
	east.controller.AwaitMetric(4, "members", `state="live"`)
	center.ExpectCLI(0, "members", `ahead +live +\ds ago`, `behind +live +\ds ago`)

	bed.Step(t, "The observer is partitioned, paused and restarted, for which the other rightly takes it for silent")
	stopWatchingWest()
	link.Hang()
	west.dns.Await("db", "10.2.0.1")
	link.Mend()
	west.dns.Await("db", bothPods)
	east.controller.Signal(syscall.SIGSTOP)
	west.dns.Await("db", "10.2.0.1")
	east.controller.Signal(syscall.SIGCONT)
	west.dns.Await("db", bothPods)
	log := east.controller.Output()
	east.restartController()
	east.controller.AwaitMetric(4, "members", `state="live"`)
	bed.Must(t, bed.Equal("east took a member for silent", strings.Contains(log+east.controller.Output(), "is silent"), false))
}

func TestADrainHoldsEverywhere(t *testing.T) {
	t.Parallel()
	east, west := startExporters(t, "", "")
	east.Export(bed.Service("web"), "10.1.0.2")
	west.Export(bed.Service("web"), "10.2.0.2")
	west.Export(bed.HeadlessService("sole"), "10.2.0.3")
	east.dns.Await("sole", "10.2.0.3")
	west.awaitRouted("10.1.0.2, 10.2.0.2")
	expectAnswers := func(want string) {
		t.Helper()
		bed.Must(t, east.dns.Check(dns.TypeA, bed.Domain("db"), want))
		bed.Must(t, west.dns.Check(dns.TypeA, bed.Domain("db"), want))
	}

	east.ExpectCLI(1, "drain north --yes", `has no member "north"`)
	east.ExpectCLI(0, "drain west --dry-run", "Only west serves these.*\n  default/sole\ndefault/db keeps 1 of 2",
		"mark west as drained", "Dry run")
	expectAnswers(bothPods)

	bed.Step(t, "Neither a drain nor its repetition is done while a member's derived Service has yet to follow")
	west.dns.Signal(syscall.SIGSTOP)
	east.ExpectCLI(1, "drain west --yes --timeout 1s", "it still waits for .*west")
	bed.Eventually(t, func() error {
		return bed.Equal("west's import shows", west.GetImport("web").Annotations[marks.Members], "west=drained")
	})
	east.ExpectCLI(1, "drain west --yes --timeout 2s", "it still waits for west")
	bed.Must(t, west.checkRouted("10.1.0.2, 10.2.0.2"))
	west.dns.Signal(syscall.SIGCONT)
	east.ExpectCLI(0, "drain west --yes", "Waiting 5s more")
	expectAnswers("10.1.0.1")
	bed.Must(t, east.checkRouted("10.1.0.2"))
	bed.Must(t, west.checkRouted("10.1.0.2"))
	bed.Must(t, west.dns.Check(dns.TypeA, "pod-0.west."+bed.Domain("db"), "10.2.0.1"))
	bed.Must(t, east.dns.Check(dns.TypeA, bed.Domain("sole"), "10.2.0.3"))
	east.ExpectCLI(0, "drain west --dry-run", "Nothing to change")
	east.ExpectCLI(0, "members", "west +drained")
	west.controller.AwaitMetric(1, "members", `state="drained"`)

	bed.Step(t, "It outlasts a restart and the loss of its mark")
	backup := east.Kubectl("get", "lease", hub.DrainName("west"), "-o", "yaml")
	east.Kubectl("delete", "lease", hub.DrainName("west"))
	west.restartController()
	west.controller.AwaitMetric(1, "members", `state="drained"`)
	expectAnswers("10.1.0.1")
	east.ExpectCLI(0, "members", "west +drained", "the hub has lost the latest")

	bed.Step(t, "A mark from a backup does not bring it back")
	east.ExpectCLI(0, "undrain west --yes", "Done")
	bed.Must(t, west.checkRouted("10.1.0.2, 10.2.0.2"))
	east.dns.Await("db", bothPods)
	west.dns.Await("db", bothPods)
	east.Replace(backup)
	west.restartController()
	west.controller.AwaitMetric(2, "members", `state="live"`)
	expectAnswers(bothPods)

	bed.Step(t, "A cluster whose port has lost a conflict can take nothing over")
	east.Export(bed.Service("api"), "10.1.0.4")
	east.AwaitCondition("api", "Ready True")
	otherPort := bed.Service("api")
	otherPort.Spec.Ports[0].Port = 8080
	west.Export(otherPort, "10.2.0.4")
	west.AwaitCondition("api", "Ready True")
	east.ExpectCLI(0, "drain east --dry-run", "Only east serves these.*\n  default/api\ndefault/db keeps 1 of 2")

	bed.Step(t, "The command waits for a member that is live, and not for one that is silent")
	west.controller.Signal(syscall.SIGSTOP)
	east.ExpectCLI(1, "drain east --yes --timeout 1s", "it still waits for .*west")
	bed.Eventually(t, func() error {
		lease := east.Kubectl("get", "lease", hub.MemberName("east"), "-o", "yaml")
		return bed.Equal("east says that its clients have stayed", strings.Contains(lease, "unmoved"), true)
	})
	east.ExpectCLI(1, "drain east --yes", "these are silent, and will apply it when they return: west",
		"the clients in east cannot move from east for default/db, default/web")
	west.controller.Signal(syscall.SIGCONT)
	west.dns.Await("db", "10.2.0.1")
}

func TestALeaderIsJudgedByTheAPIServersClock(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	const noLeader = "no replica holds the Lease " + marks.ControllerLease
	leases := cluster.CoordinationV1().Leases(cluster.Namespace)
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: marks.ControllerLease, Labels: marks.Labels()}}
	renew := func(offset time.Duration, seconds int32) {
		renewed := metav1.NewMicroTime(time.Now().Add(offset))
		lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: new("replica"), LeaseDurationSeconds: &seconds, RenewTime: &renewed}
		var err error
		lease, err = kube.Save(t.Context(), leases, lease)
		bed.Must(t, err)
	}

	bed.Step(t, "The leader's node is an hour behind, and it lives")
	renew(-time.Hour, 600)
	if output := cluster.ExpectCLI(1, "diagnose"); strings.Contains(output, noLeader) {
		t.Error(output)
	}
	cluster.ExpectCLI(0, "status", "Controller: default/replica")

	bed.Step(t, "Its node is an hour ahead, and it has died")
	renew(time.Hour, 1)
	bed.Eventually(t, func() error {
		controller, err := survey.ReadController(t.Context(), install.Target{Cluster: cluster.Client})
		return cmp.Or(err, bed.Equal("the leader", controller.Leader, ""))
	})
	cluster.ExpectCLI(1, "diagnose", noLeader)
}
