package probes

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/model"
)

const westAddr = "10.2.0.1:9154"

// trial is a prober and the member west, in virtual time.
type trial struct {
	*Prober
	// answerer answers at every address. It is nil while the network is cut.
	answerer    atomic.Pointer[Responder]
	pausedUntil atomic.Int64
	changes     atomic.Int32
	// halfDead lets only some probes through, chosen by a hash of their number.
	halfDead atomic.Bool
	dials    atomic.Uint32
	// podsAnswer is true while west's pod is alive, and no NetworkPolicy drops its probes.
	podsAnswer atomic.Bool
	podProbes  atomic.Int32
}

func (tr *trial) hostAnswers(ctx context.Context, addr netip.AddrPort) bool {
	tr.podProbes.Add(1)
	if tr.podsAnswer.Load() && addr.String() == "10.2.1.1:9154" {
		return true
	}
	<-ctx.Done()
	return false
}

func sliceWith(member, namespace string, nodesAndAddrs ...string) *imported.Slice {
	slice := &imported.Slice{Member: member}
	slice.Namespace = namespace
	for pair := range slices.Chunk(nodesAndAddrs, 2) {
		slice.Pods = append(slice.Pods, imported.Pod{Addr: netip.MustParseAddr(pair[1]), Place: model.PlaceOf(pair[0], "")})
	}
	return slice
}

// importPod gives west a pod that answers.
func (tr *trial) importPod() {
	tr.podsAnswer.Store(true)
	tr.Sample([]*imported.Slice{sliceWith("west", "shop", "node", "10.2.1.1")})
	time.Sleep(2 * interval)
}

// shutDown stops west's controllers in good order.
func (tr *trial) shutDown() {
	tr.answerer.Load().SayClosing()
	time.AfterFunc(Linger, func() { tr.answerer.Store(nil) })
}

func responderOf(member string) *Responder {
	responder := &Responder{}
	responder.Identify(member)
	return responder
}

func (tr *trial) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	responder := tr.answerer.Load()
	coin := sha256.Sum256(fmt.Append(nil, tr.dials.Add(1)))[0]
	if responder == nil || (tr.halfDead.Load() && coin%2 == 0) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	tr.stall()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	go responder.Answer(far)
	return near, nil
}

func (tr *trial) stall() { time.Sleep(time.Until(time.Unix(0, tr.pausedUntil.Load()))) }

func (tr *trial) expectAfter(t *testing.T, wait time.Duration, want model.Reachability) {
	t.Helper()
	time.Sleep(wait)
	if got := tr.Records()["west"]; got.Reach != want {
		t.Fatalf("after %s: got %+v, want %s", wait, got, want)
	}
}

func runTrial(t *testing.T, test func(t *testing.T, tr *trial)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		tr := &trial{}
		options := Options{Address: netip.MustParseAddrPort("10.1.0.1:9154"), Timeout: DefaultTimeout, Dial: tr.dial}
		options.MemberTimeout, options.HostAnswers = hub.DefaultTimeout, tr.hostAnswers
		tr.Prober = NewProber(options, func(string, model.Reachability) { tr.changes.Add(1) })
		tr.answerer.Store(responderOf("west"))
		tr.Publish("west", []string{westAddr})
		go tr.Run(t.Context(), func() bool {
			tr.stall()
			return true
		})
		tr.expectAfter(t, time.Second, model.Reachable)
		test(t, tr)
	})
}

func TestAMemberIsLeftOutInTimeAndWaitsLongerAfterEachFlap(t *testing.T) {
	runTrial(t, func(t *testing.T, tr *trial) {
		t.Helper()
		flap := func(hold time.Duration) {
			tr.answerer.Store(nil)
			tr.expectAfter(t, DefaultTimeout-interval-tick, model.Reachable)
			tr.expectAfter(t, interval+tick, model.Unreachable)
			tr.answerer.Store(responderOf("west"))
			tr.expectAfter(t, hold-tick, model.Unreachable)
			tr.expectAfter(t, interval+2*tick, model.Reachable)
		}
		for _, seconds := range []time.Duration{10, 20, 40, 80, 160, 300, 300} {
			flap(seconds * time.Second)
		}
		time.Sleep(flapMemory)
		flap(firstHold)
	})
}

func TestAReplyFromAnotherClusterIsNoAnswer(t *testing.T) {
	runTrial(t, func(t *testing.T, tr *trial) {
		t.Helper()
		tr.answerer.Store(responderOf("north"))
		tr.expectAfter(t, DefaultTimeout, model.Unreachable)
		if got := tr.Records()["west"].Failure; got != westAddr+`: the reply is from "north"` {
			t.Errorf("got %q", got)
		}
	})
}

func TestAMemberThatSaysGoodbyeOrStopsPublishingIsUnprobed(t *testing.T) {
	runTrial(t, func(t *testing.T, tr *trial) {
		t.Helper()
		tr.shutDown()
		tr.expectAfter(t, 10*time.Second, model.Unprobed)
		// A renewal of its Lease shows that its controllers are back, although they cannot be probed.
		tr.Publish("west", []string{westAddr})
		tr.expectAfter(t, time.Minute, model.Unprobed)
		tr.answerer.Store(responderOf("west"))
		tr.expectAfter(t, firstInterval+tick, model.Reachable)
		tr.Publish("west", nil)
		tr.expectAfter(t, time.Minute, model.Reachable)
		tr.answerer.Store(nil)
		tr.expectAfter(t, time.Minute, model.Unprobed)
		if tr.changes.Load() != 4 {
			t.Errorf("the finding changed %d times", tr.changes.Load())
		}
	})
}

func TestAProberThatIsPausedOrStarvedDropsNobody(t *testing.T) {
	runTrial(t, func(t *testing.T, tr *trial) {
		t.Helper()
		for _, pause := range []time.Duration{time.Second, 4 * time.Second, time.Minute} {
			// The prober runs for a moment between the pauses.
			for range 50 {
				tr.pausedUntil.Store(time.Now().Add(pause).UnixNano())
				time.Sleep(pause + time.Millisecond)
			}
		}
		t.Log("Nor does one that hears nothing for as long as it is starved")
		tr.answerer.Store(nil)
		for range 50 {
			tr.pausedUntil.Store(time.Now().Add(time.Second).UnixNano())
			time.Sleep(time.Second + time.Millisecond)
		}
		if tr.changes.Load() != 1 {
			t.Errorf("the finding changed %d times", tr.changes.Load())
		}
		tr.expectAfter(t, DefaultTimeout, model.Unreachable)
	})
}

func TestAProberThatStallsNowAndThenStillNoticesADeath(t *testing.T) {
	runTrial(t, func(t *testing.T, tr *trial) {
		t.Helper()
		tr.answerer.Store(nil)
		for range 5 {
			tr.pausedUntil.Store(time.Now().Add(time.Second).UnixNano())
			time.Sleep(2500 * time.Millisecond)
		}
		tr.expectAfter(t, 0, model.Unreachable)
	})
}

func TestADeadReplicaBehindALoadBalancerDropsNobody(t *testing.T) {
	runTrial(t, func(t *testing.T, tr *trial) {
		t.Helper()
		tr.halfDead.Store(true)
		time.Sleep(30 * time.Minute)
		if tr.changes.Load() != 1 {
			t.Errorf("the finding changed %d times", tr.changes.Load())
		}
	})
}

func TestAGoodbyeExcusesAMemberOnlyForTheMemberTimeout(t *testing.T) {
	runTrial(t, func(t *testing.T, tr *trial) {
		t.Helper()
		tr.shutDown()
		tr.expectAfter(t, hub.DefaultTimeout, model.Unprobed)
		tr.expectAfter(t, Linger+tick, model.Unreachable)
	})
}

func TestAMemberWhoseControllersAreGoneIsJudgedByItsPods(t *testing.T) {
	runTrial(t, func(t *testing.T, tr *trial) {
		t.Helper()
		tr.importPod()
		time.Sleep(10 * time.Minute)
		if tr.podProbes.Load() != 11 {
			t.Errorf("while the controllers answered, the pod got %d probes", tr.podProbes.Load())
		}
		tr.answerer.Store(nil)
		time.Sleep(time.Hour)
		if record := tr.Records()["west"]; !record.OnlyPods || tr.changes.Load() != 1 {
			t.Errorf("after %d changes, got %+v", tr.changes.Load(), record)
		}
		tr.podsAnswer.Store(false)
		tr.expectAfter(t, DefaultTimeout+tick, model.Unreachable)
		tr.podsAnswer.Store(true)
		tr.expectAfter(t, firstHold/2, model.Unreachable)
		if left := tr.Records()["west"].ReturnsIn; left < firstHold/2 || left > firstHold/2+interval+tick {
			t.Errorf("it returns in %s", left)
		}
		tr.expectAfter(t, firstHold/2+interval+tick, model.Reachable)
	})
}

func TestAGoodbyeDoesNotExcusePodsThatStopToo(t *testing.T) {
	runTrial(t, func(t *testing.T, tr *trial) {
		t.Helper()
		tr.importPod()
		tr.podsAnswer.Store(false)
		tr.shutDown()
		tr.expectAfter(t, DefaultTimeout+tick, model.Unreachable)
	})
}

func TestAShortCutDoesNotMakeTheProberForgetThatThePodsAnswer(t *testing.T) {
	runTrial(t, func(t *testing.T, tr *trial) {
		t.Helper()
		tr.importPod()
		responder := tr.answerer.Swap(nil)
		tr.podsAnswer.Store(false)
		time.Sleep(DefaultTimeout / 2)
		tr.answerer.Store(responder)
		tr.podsAnswer.Store(true)
		// The probes that the cut has swallowed time out only after the controllers answer again.
		tr.expectAfter(t, DefaultTimeout+2*interval, model.Reachable)
		tr.podsAnswer.Store(false)
		tr.shutDown()
		tr.expectAfter(t, DefaultTimeout+tick, model.Unreachable)
	})
}

func TestPodsThatANetworkPolicyHidesProveNothing(t *testing.T) {
	runTrial(t, func(t *testing.T, tr *trial) {
		t.Helper()
		tr.importPod()
		tr.podsAnswer.Store(false)
		tr.expectAfter(t, podInterval+DefaultTimeout, model.Reachable)
		tr.shutDown()
		tr.expectAfter(t, hub.DefaultTimeout/2, model.Unprobed)
	})
}

func TestPodsAreNotProbedUntilAControllerHasAnswered(t *testing.T) {
	runTrial(t, func(t *testing.T, tr *trial) {
		t.Helper()
		tr.Forget("west")
		tr.answerer.Store(nil)
		tr.Publish("west", []string{westAddr})
		tr.importPod()
		tr.expectAfter(t, time.Hour, model.Unprobed)
		if tr.podProbes.Load() != 0 {
			t.Errorf("the pod got %d probes", tr.podProbes.Load())
		}
	})
}

func TestASampleIsSpreadOverNodesAndNamespaces(t *testing.T) {
	t.Parallel()
	all := []*imported.Slice{
		sliceWith("west", "shop", "a", "10.2.1.1", "b", "10.2.2.1", "c", "10.2.3.1"),
		sliceWith("west", "shop", "a", "10.2.1.2", "d", "10.2.4.1", "e", "10.2.5.1"),
		sliceWith("west", "bank", "e", "10.2.5.2"),
		sliceWith("north", "shop", "a", "10.3.1.1"),
	}
	const want = "map[north:[10.3.1.1] west:[10.2.1.1 10.2.2.1 10.2.3.1 10.2.4.1 10.2.5.2]]"
	if got := fmt.Sprint(samplePods(all, model.IPv4)); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAProberOnLoopbackConnectsToNothingElse(t *testing.T) {
	t.Parallel()
	prober := NewProber(Options{Address: netip.MustParseAddrPort("127.0.0.1:9154")}, func(string, model.Reachability) {})
	prober.Publish("west", []string{westAddr, "127.0.0.1:9155"})
	prober.Sample([]*imported.Slice{sliceWith("west", "shop", "node", "10.2.1.1")})
	if addrs := prober.Records()["west"].Addrs; fmt.Sprint(addrs) != "[127.0.0.1:9155]" || prober.samples != nil {
		t.Errorf("it probes %v and %v", addrs, prober.samples)
	}
}
