package probes

import (
	"net/netip"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/model"
)

const (
	// DefaultTimeout is how long a member may fail to answer, unless --probe-timeout says otherwise.
	DefaultTimeout = 3 * time.Second
	// MinTimeout leaves room for a few more tries after the first that is lost.
	MinTimeout = 2 * time.Second

	// A member is probed every tick while its answer is late, and otherwise every interval. One that has never answered is probed every
	// firstInterval.
	tick          = 250 * time.Millisecond
	interval      = time.Second
	firstInterval = 3 * time.Second

	// An unreachable member must answer for firstHold to return, and twice as long after each flap.
	firstHold   = 10 * time.Second
	longestHold = 5 * time.Minute
	flapMemory  = 10 * time.Minute

	// A sole address may be a load balancer's, with a dead replica behind it. So it gets several probes at once while an answer is late.
	soleTries = 4
	// mostReprieves limits how often a stall of the prober restarts a member's time, or frequent stalls would hide its death.
	mostReprieves = 2
)

// target judges one member. Its durations add up ticks, so they stand still while the prober does.
type target struct {
	clusterstate.Probe
	// fromHub is true if the addresses came from the member's Lease, so that those in a saved state must not replace them.
	fromHub bool

	sinceProbe time.Duration
	// silence is the time since the latest answer.
	silence time.Duration
	// steady is the time since the member last failed to answer in time, or last became reachable.
	steady time.Duration
	// closing lists the replicas that have said that they are shutting down.
	closing []netip.AddrPort
	// reprieves counts the prober's stalls since the latest answer.
	reprieves int
}

// advance passes one tick.
func (t *target) advance(timeout time.Duration) {
	t.sinceProbe += tick
	t.silence += tick
	t.steady += tick
	t.judge(timeout)
}

// due returns the addresses to probe now.
func (t *target) due(timeout time.Duration) []netip.AddrPort {
	late := t.silence > interval || !t.ClosingSince.IsZero()
	switch {
	case t.Reach == model.Unprobed && t.sinceProbe < firstInterval:
		return nil
	case t.sinceProbe < interval && (!late || t.silence >= timeout):
		return nil
	}
	t.sinceProbe = 0
	if t.Answering.IsValid() && !late {
		return []netip.AddrPort{t.Answering}
	}
	if t.Answering.IsValid() && !slices.Contains(t.Addrs, t.Answering) {
		return append(slices.Clip(t.Addrs), t.Answering)
	}
	if len(t.Addrs) == 1 && t.Reach != model.Unprobed && t.silence < timeout {
		return slices.Repeat(t.Addrs, soleTries)
	}
	return t.Addrs
}

func (t *target) judge(timeout time.Duration) {
	switch {
	case t.Reach == model.Unprobed:
	case t.silence >= timeout && (!t.ClosingSince.IsZero() || len(t.Addrs) == 0):
		t.Probe = clusterstate.Probe{Reach: model.Unprobed, Addrs: t.Addrs, Answers: t.Answers, Flaps: t.Flaps}
		t.closing = nil
	case t.silence >= timeout:
		if t.Reach == model.Reachable {
			t.Flaps++
		}
		t.Reach = model.Unreachable
		t.steady = 0
	case t.Reach == model.Unreachable && t.steady >= t.hold():
		t.Reach = model.Reachable
		t.steady = 0
	case t.Reach == model.Reachable && t.steady >= flapMemory:
		t.Flaps = 0
	}
}

func (t *target) hold() time.Duration {
	const mostDoublings = 8
	return min(firstHold<<min(max(t.Flaps-1, 0), mostDoublings), longestHold)
}

// resume gives the member a new chance to answer after the prober has stalled, and has it probed at once.
func (t *target) resume() {
	t.sinceProbe = firstInterval
	if t.Reach == model.Reachable && t.silence > interval && t.reprieves < mostReprieves {
		t.silence = interval
		t.reprieves++
	}
}

// answered takes the member's reply to a probe that was sent at some time.
func (t *target) answered(addr netip.AddrPort, sent time.Time, roundTrip time.Duration, closing bool) {
	t.silence = 0
	t.reprieves = 0
	t.Answers++
	t.RoundTrip = roundTrip
	t.Failure = ""
	if t.Reach == model.Unprobed {
		t.Reach = model.Reachable
		t.steady = 0
	}
	switch {
	case !closing:
		t.Answering = addr
		t.closing = slices.DeleteFunc(t.closing, func(other netip.AddrPort) bool { return other == addr || !slices.Contains(t.Addrs, other) })
		if sent.After(t.ClosingSince) {
			t.ClosingSince = time.Time{}
		}
	case !slices.Contains(t.closing, addr):
		t.closing = append(t.closing[max(0, len(t.closing)-MaxAddrs):], addr)
		t.ClosingSince = time.Now()
	}
}
