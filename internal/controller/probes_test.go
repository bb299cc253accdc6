package controller

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	mcsapi "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// withProbes runs a test in virtual time, once three members that probe one another all export and import the service "a".
func withProbes(t *testing.T, seed uint64, test func(t *testing.T, w *world)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, seed, newNetwork(seed))
		for i, m := range w.members {
			m.export("a", 0, fmt.Sprint("10.0.0.", i+1))
		}
		time.Sleep(settleTime / 2)
		test(t, w)
		w.expectNoViolations(t)
	})
}

// routed returns the members whose endpoints a gateway would send new connections to.
func (m *member) routed(service string) (ids []string) {
	for _, stored := range m.list("endpointslices") {
		slice := typed[discoveryv1.EndpointSlice](stored)
		if slice.Labels[mcsapi.LabelServiceName] == service && *slice.Endpoints[0].Conditions.Ready {
			ids = append(ids, slice.Labels[mcsapi.LabelSourceCluster])
		}
	}
	return slices.Compact(ids)
}

func (m *member) expectRouted(t *testing.T, when, leftOut string, routed ...string) {
	t.Helper()
	if m.leftOut() != leftOut || !slices.Equal(m.routed("a"), routed) {
		t.Errorf("%s, %s leaves out %q and routes to %q", when, m.id, m.leftOut(), m.routed("a"))
	}
}

func (w *world) setHubDown(down bool) {
	for _, m := range w.members {
		m.partitioned.Store(down)
	}
}

// disturb does one of the things that must drop nobody.
func (w *world) disturb(t *testing.T, script *rand.Rand, restore *func()) {
	t.Helper()
	m := w.members[script.IntN(len(w.members))]
	hubDown := m.partitioned.Load()
	switch script.IntN(9) {
	case 0: // The controller is rolled out, perhaps with its probes turned off or on.
		m.withoutProbes = m.id == "two" && !m.withoutProbes
		for number, old := range m.replicas {
			w.replace(t, m, number)
			time.Sleep(time.Second)
			old.terminate()
		}
	case 1: // Both pods are deleted.
		for _, r := range m.replicas {
			r.terminate()
		}
		time.Sleep(time.Duration(script.IntN(15)) * time.Second)
		w.replace(t, m, 0)
		w.replace(t, m, 1)
	case 2: // Both containers crash.
		m.crash()
		time.Sleep(500 * time.Millisecond)
		w.restart(t, m)
	case 3: // One pod is lost with its node. Without the hub, nobody would learn of its successor.
		number := script.IntN(2)
		m.replicas[number].crash()
		time.Sleep(time.Duration(script.IntN(15)) * time.Second)
		if hubDown {
			w.start(t, m, number)
		} else {
			w.replace(t, m, number)
		}
	case 4:
		m.replicas[script.IntN(2)].pausedUntil.Store(time.Now().Add(time.Duration(script.IntN(15)) * time.Second).UnixNano())
	case 5, 6:
		w.setHubDown(!hubDown)
	case 7:
		(*restore)()
	case 8:
		*restore = w.hub.backUp()
		w.emptyHub()
	}
}

// TestProbePromises checks those of docs/controller.md's promises that are about probes, on a network that loses packets.
func TestProbePromises(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { simulateProbes(t, seed) })
	}
}

// FuzzProbePromises tries other seeds.
func FuzzProbePromises(f *testing.F) { f.Fuzz(simulateProbes) }

func simulateProbes(t *testing.T, seed uint64) {
	t.Helper()
	withProbes(t, seed, func(t *testing.T, w *world) {
		t.Helper()
		script := rand.New(rand.NewPCG(seed, 2))
		restore := w.hub.backUp()
		for range 10 {
			w.disturb(t, script, &restore)
			time.Sleep(settleTime / 2)
		}
		w.setHubDown(false)
		time.Sleep(settleTime / 2)

		// Probers that had stopped judging would have dropped nobody either.
		one, three := w.byID["one"], w.byID["three"]
		w.setHubDown(seed%2 == 0)
		w.network.excuse(w.members...)
		w.network.cutOff(three.id)
		time.Sleep(4 * time.Second)
		one.expectRouted(t, "promise 8: after a cut", "three=unreachable", "one", "two")
		w.network.cutOff("")
		time.Sleep(15 * time.Second)
		one.expectRouted(t, "promise 8: once it is mended", "", "one", "three", "two")
	})
}

func TestAFlappingLinkCostsFewWrites(t *testing.T) {
	withProbes(t, 1, func(t *testing.T, w *world) {
		t.Helper()
		w.network.excuse(w.members...)
		before := w.countWrites(w.members[0])
		for range 15 {
			w.network.cutOff("two")
			time.Sleep(5 * time.Second)
			w.network.cutOff("")
			time.Sleep(25 * time.Second)
		}
		// It returns after 10 s and after 20 s, and then never lasts for 40 s. Each change writes the import and one slice.
		if writes := w.countWrites(w.members[0]) - before; writes != 2*5 {
			t.Errorf("got %d writes", writes)
		}
	})
}

func TestAMemberThatDiesWithTheHubStaysOutAcrossARestart(t *testing.T) {
	withProbes(t, 1, func(t *testing.T, w *world) {
		t.Helper()
		dead, survivor := w.byID["two"], w.byID["one"]
		w.network.excuse(dead)
		w.setHubDown(true)
		// After a restart without the hub, the survivor knows only what its own cluster has stored.
		w.restart(t, survivor)
		time.Sleep(settleTime / 2)
		dead.crash()
		w.network.silencePods(dead, true)
		time.Sleep(4 * time.Second)
		survivor.expectRouted(t, "after the death", "two=unreachable", "one", "three")

		time.Sleep(5 * time.Second)
		writes := w.countWrites(survivor)
		w.restart(t, survivor)
		time.Sleep(settleTime)
		if w.countWrites(survivor) != writes {
			t.Errorf("the restart cost %d writes", w.countWrites(survivor)-writes)
		}
		w.restart(t, dead)
		w.network.silencePods(dead, false)
		time.Sleep(15 * time.Second)
		survivor.expectRouted(t, "once it is back, still without the hub", "", "one", "three", "two")
	})
}

func TestAMemberThatAnswersIsDisconnectedOnlyOnAHubThatItHasBeenOn(t *testing.T) {
	withProbes(t, 1, func(t *testing.T, w *world) {
		t.Helper()
		late, moved := w.byID["two"], w.byID["one"]
		late.partitioned.Store(true)
		w.emptyHub()
		w.restart(t, moved)
		w.restart(t, w.byID["three"])
		time.Sleep(2 * settleTime)
		moved.expectRouted(t, "before it has moved", "", "one", "three", "two")

		late.partitioned.Store(false)
		time.Sleep(settleTime / 2)
		w.network.excuse(late)
		late.partitioned.Store(true)
		time.Sleep(settleTime)
		moved.expectRouted(t, "once it has lost the new hub", "two=disconnected", "one", "three")
	})
}

func TestAFailoverAndARemovalDoNotWaitForChurnToEnd(t *testing.T) {
	withProbes(t, 1, func(t *testing.T, w *world) {
		t.Helper()
		busy, importer := w.byID["two"], w.byID["one"]
		const parts = 2 * largeService
		busy.enlarge(parts)
		time.Sleep(15 * time.Second)
		step := 0
		// The churn is faster than the simulated servers take writes.
		churn := func(duration time.Duration) {
			for range duration / (10 * time.Millisecond) {
				step++
				w.allowRemoval(busy.exports["a"].addrs[2+step%parts])
				busy.setSlice("a", 2+step%parts, fmt.Sprintf("10.2.%d.%d", step/250, 1+step%250))
				time.Sleep(10 * time.Millisecond)
			}
		}
		churn(3 * time.Second)
		w.network.excuse(w.members...)
		w.network.cutOff("three")
		w.allowRemoval(busy.exports["a"].addrs[0])
		busy.setSlice("a", 0, "")
		churn(7 * time.Second)
		importer.expectRouted(t, "under churn", "three=unreachable", "one", "two")
		if importer.hasEndpoint("10.0.0.3") {
			t.Error("the withdrawn endpoint is still imported")
		}
	})
}
