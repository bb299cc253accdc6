package probes

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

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
		tr.answerer.Load().SayClosing()
		time.Sleep(Linger)
		tr.answerer.Store(nil)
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
