package controller

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model/marks"

	discoveryv1 "k8s.io/api/discovery/v1"
	mcsapi "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// database is the service "b" of a world with probes. Its primary and its standby export it, and the third member only imports it.
// All three also export "a", which has no order.
type database struct {
	*world
	t                        *testing.T
	primary, standby, client *member
	// reached has every member whose endpoints have become ready in any importer since the last call of expectOnly.
	// The world's mutex guards it.
	reached map[string]bool
}

const primaryFirst = "cluster=two, cluster=one"

func startDatabase(t *testing.T, w *world) *database {
	t.Helper()
	db := &database{world: w, t: t, primary: w.byID["two"], standby: w.byID["one"], client: w.byID["three"], reached: map[string]bool{}}
	w.network.excuse(w.members...)
	for i, m := range []*member{db.primary, db.standby} {
		m.export("b", 0, fmt.Sprint("10.0.1.", i+1))
		m.steer(marks.Prefer, primaryFirst)
		time.Sleep(2 * time.Second)
	}
	time.Sleep(10 * time.Second)
	for _, m := range w.members {
		m.mu.Lock()
		m.referee = db.referee
		m.mu.Unlock()
	}
	return db
}

// steer replaces the exported annotations of a member's export of "b".
func (m *member) steer(keysAndValues ...string) {
	export := &mcsapi.ServiceExport{Spec: mcsapi.ServiceExportSpec{ExportedAnnotations: map[string]string{}}}
	for pair := range slices.Chunk(keysAndValues, 2) {
		export.Spec.ExportedAnnotations[pair[0]] = pair[1]
	}
	m.set("serviceexports", "b", export)
}

func (db *database) referee(writer, resource string, old, next object) {
	db.refereeMember(writer, resource, old, next)
	if resource != "endpointslices" {
		return
	}
	slice := typed[discoveryv1.EndpointSlice](next)
	wasReady := old != nil && *typed[discoveryv1.EndpointSlice](old).Endpoints[0].Conditions.Ready
	if slice.Labels[mcsapi.LabelServiceName] == "b" && *slice.Endpoints[0].Conditions.Ready && !wasReady {
		db.mu.Lock()
		defer db.mu.Unlock()
		db.reached[slice.Labels[mcsapi.LabelSourceCluster]] = true
	}
}

// expectOnly checks that these importers use one member, and that no importer has turned to another since the last check.
func (db *database) expectOnly(when string, used *member, importers ...*member) {
	db.t.Helper()
	for _, m := range importers {
		if got := m.routed("b"); !slices.Equal(got, []string{used.id}) {
			db.t.Errorf("%s, %s uses %q, and not %s", when, m.id, got, used.id)
		}
	}
	if reached := db.takeReached(); slices.ContainsFunc(reached, func(id string) bool { return id != used.id }) {
		db.t.Errorf("%s, traffic has gone to %q", when, reached)
	}
}

func (db *database) takeReached() []string {
	db.mu.Lock()
	defer db.mu.Unlock()
	defer clear(db.reached)
	return slices.Sorted(maps.Keys(db.reached))
}

// awaitPrimary waits for as long as a member that has flapped is held back.
func (db *database) awaitPrimary(when string) {
	db.t.Helper()
	isBack := func() bool {
		return db.client.leftOut() == "" && db.standby.leftOut() == "" && db.primary.leftOut() == ""
	}
	for end := time.Now().Add(2 * time.Minute); !isBack() && time.Now().Before(end); {
		time.Sleep(time.Second)
	}
	time.Sleep(5 * time.Second)
	db.expectOnly(when, db.primary, db.members...)
}

func (db *database) theServerIsDown() {
	db.primary.serverDown.Store(true)
	// The server's watches end with it.
	db.primary.backUp()()
	time.Sleep(100 * time.Second)
	db.client.expectRouted(db.t, "without its API server", "two=disconnected", "one", "three")
	db.expectOnly("without its API server", db.primary, db.members...)
	db.primary.serverDown.Store(false)
}

func (db *database) theControllersCrash() {
	db.primary.crash()
	time.Sleep(hub.DefaultTimeout - 10*time.Second)
	db.client.expectRouted(db.t, "soon after its controllers crashed", "", "one", "three", "two")
	time.Sleep(20 * time.Second)
	db.client.expectRouted(db.t, "long after they did", "two=disconnected", "one", "three")
	db.expectOnly("without its controllers", db.primary, db.members...)
	db.restart(db.t, db.primary)
}

func (db *database) theReplicasAreReplacedWithoutTheHub() {
	db.setHubDown(true)
	for number, old := range db.primary.replicas {
		old.crash()
		db.replace(db.t, db.primary, number)
		time.Sleep(10 * time.Second)
	}
	time.Sleep(hub.DefaultTimeout)
	db.client.expectRouted(db.t, "with new replicas", "", "one", "three", "two")
	db.expectOnly("with new replicas", db.primary, db.members...)
	db.setHubDown(false)
}

func (db *database) theHubsClusterIsShutDown() {
	db.setHubDown(true)
	db.network.silencePods(db.primary, true)
	for _, r := range db.primary.replicas {
		r.terminate()
	}
	time.Sleep(4 * time.Second)
	db.client.expectRouted(db.t, "after the shutdown", "two=unreachable", "one", "three")
	// If an earlier fault has left the standby's endpoints terminating, they stop serving for a second before they are ready again.
	time.Sleep(time.Second)
	db.expectOnly("after the shutdown", db.standby, db.standby, db.client)
	db.setHubDown(false)
	db.revivePrimary()
}

func (db *database) revivePrimary() {
	db.network.silencePods(db.primary, false)
	db.restart(db.t, db.primary)
}

func (db *database) theStandbyIsAwayWhileThePrimaryIsDeadAndDrained() {
	db.primary.crash()
	db.network.silencePods(db.primary, true)
	db.setDrained(db.t, db.primary, true)
	time.Sleep(5 * time.Second)
	db.expectOnly("once it is dead", db.standby, db.standby, db.client)
	// With its pods hidden too, the standby is taken for dead, and must still come before a member that is drained as well.
	db.standby.crash()
	db.network.silencePods(db.standby, true)
	time.Sleep(4 * time.Second)
	db.client.expectRouted(db.t, "while the standby is away", "one=unreachable,two=drained,two=unreachable", "three")
	db.restart(db.t, db.standby)
	db.network.silencePods(db.standby, false)
	time.Sleep(20 * time.Second)
	db.expectOnly("after the standby was away", db.standby, db.standby, db.client)
	db.setDrained(db.t, db.primary, false)
	time.Sleep(2 * time.Second)
	db.revivePrimary()
}

func (db *database) aPolicyHidesThePrimarysPods() {
	db.primary.steer(marks.Prefer, primaryFirst, marks.Check, "tcp:http")
	time.Sleep(10 * time.Second)
	db.network.silencePods(db.primary, true)
	time.Sleep(9 * time.Second)
	db.client.expectRouted(db.t, "without a check", "", "one", "three", "two")
	db.expectOnly("with a check", db.standby, db.standby, db.client)

	// The findings must outlast a restart without the hub.
	db.setHubDown(true)
	db.restart(db.t, db.client)
	time.Sleep(settleTime / 2)
	db.expectOnly("after a restart", db.standby, db.standby, db.client)

	db.network.silencePods(db.primary, false)
	time.Sleep(9 * time.Second)
	db.expectOnly("soon after the policy has gone", db.standby, db.standby, db.client)
	time.Sleep(7 * time.Second)
	db.expectOnly("once it has answered for long enough", db.primary, db.members...)

	for _, m := range []*member{db.primary, db.standby} {
		db.network.silencePods(m, true)
	}
	time.Sleep(15 * time.Second)
	db.takeReached()
	db.expectOnly("while all endpoints fail", db.primary, db.client)
	db.setHubDown(false)
	db.primary.steer(marks.Prefer, primaryFirst)
	for _, m := range []*member{db.primary, db.standby} {
		db.network.silencePods(m, false)
	}
	time.Sleep(settleTime / 2)
	db.takeReached()
}

func (db *database) thePrimaryIsRetiredAndTheSurvivorsChangeTheOrder() {
	db.setDrained(db.t, db.primary, true)
	time.Sleep(5 * time.Second)
	db.expectOnly("once it is drained", db.standby, db.members...)
	db.client.export("b", 0, "10.0.1.3")
	for _, m := range []*member{db.client, db.standby} {
		m.steer(marks.Prefer, "cluster=three")
	}
	time.Sleep(5 * time.Second)
	db.expectOnly("with the new order", db.client, db.members...)
	db.setDrained(db.t, db.primary, false)
	time.Sleep(5 * time.Second)
	db.expectOnly("once it gives the order again", db.primary, db.members...)
	db.standby.steer(marks.Prefer, primaryFirst)
	db.withdraw(db.client, "b")
}

// simulateHealth brings about each fault of the table in docs/failover.md, in an order that the seed chooses.
func simulateHealth(t *testing.T, seed uint64) {
	t.Helper()
	withProbes(t, seed, func(t *testing.T, w *world) {
		t.Helper()
		db := startDatabase(t, w)
		faults := []func(){
			db.theServerIsDown,
			db.theControllersCrash,
			db.theReplicasAreReplacedWithoutTheHub,
			db.theHubsClusterIsShutDown,
			db.theStandbyIsAwayWhileThePrimaryIsDeadAndDrained,
			db.aPolicyHidesThePrimarysPods,
			db.thePrimaryIsRetiredAndTheSurvivorsChangeTheOrder,
		}
		for _, n := range rand.New(rand.NewPCG(seed, 2)).Perm(len(faults)) {
			faults[n]()
			db.awaitPrimary(fmt.Sprint("after fault ", n))
		}
	})
}

func TestTrafficMovesOnlyWhenItWouldFail(t *testing.T) { simulateHealth(t, 0) }

// FuzzHealth tries other seeds.
func FuzzHealth(f *testing.F) { f.Fuzz(simulateHealth) }

func TestWithManualFailoverOnlyADrainMovesTraffic(t *testing.T) {
	withProbes(t, 1, func(t *testing.T, w *world) {
		t.Helper()
		db := startDatabase(t, w)
		for _, m := range []*member{db.primary, db.standby} {
			m.steer(marks.Prefer, primaryFirst, marks.Failover, "manual")
		}
		time.Sleep(5 * time.Second)
		db.primary.crash()
		db.network.silencePods(db.primary, true)
		time.Sleep(settleTime)
		db.expectOnly("with a dead primary", db.primary, db.members...)

		db.setDrained(t, db.primary, true)
		time.Sleep(5 * time.Second)
		db.expectOnly("once it is drained", db.standby, db.standby, db.client)

		db.withdraw(db.primary, "b")
		db.revivePrimary()
		time.Sleep(settleTime / 2)
		db.expectOnly("while it is being rebuilt", db.standby, db.members...)

		db.setDrained(t, db.primary, false)
		time.Sleep(5 * time.Second)
		if routed := db.client.routed("b"); len(routed) > 0 {
			t.Errorf("without the primary's export, %q gets traffic", routed)
		}
	})
}
