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
	// podInterval is how often a member's pods are probed while its controllers answer, to learn whether a NetworkPolicy drops such probes.
	podInterval = time.Minute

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
	// sample has the addresses of the few pods that stand for all of the member's.
	sample []netip.Addr

	sinceProbe, untilPodProbe time.Duration
	// silence is the time since the latest answer of any kind.
	silence time.Duration
	// controllerSilence is the time since the latest answer from a controller that is not shutting down.
	controllerSilence time.Duration
	// steady is the time since the member last failed to answer in time, or last became reachable.
	steady time.Duration
	// reprieves counts the prober's stalls since the latest answer.
	reprieves int
}

// round is the probes of one member that are due at one tick.
type round struct {
	controllers []netip.AddrPort
	pods        []netip.Addr
}

// advance passes one tick.
func (t *target) advance(options Options) {
	t.sinceProbe += tick
	t.untilPodProbe -= tick
	t.silence += tick
	t.controllerSilence += tick
	t.steady += tick
	t.judge(options)
}

func (t *target) isClosing() bool { return !t.ClosingSince.IsZero() }

// isJudged is false until one of the member's controllers has answered. Only that shows that the member's pod addresses lead to the
// member from here, and not to pods of this cluster that have the same addresses.
func (t *target) isJudged() bool { return t.Reach != model.Unprobed || t.isClosing() }

// due returns the probes to make now.
func (t *target) due(timeout time.Duration) (next round) {
	isUrgent := t.silence > interval && t.silence < timeout
	if (t.Reach == model.Unprobed && t.sinceProbe < firstInterval) || (t.sinceProbe < interval && !isUrgent) {
		return round{}
	}
	t.sinceProbe = 0
	controllersAnswer := t.Answering.IsValid() && t.controllerSilence <= interval
	if t.isJudged() && len(t.Addrs) > 0 && (!controllersAnswer || t.untilPodProbe <= 0) {
		next.pods, t.untilPodProbe = t.sample, podInterval
	}
	switch {
	case controllersAnswer:
		next.controllers = []netip.AddrPort{t.Answering}
	case t.Answering.IsValid() && !slices.Contains(t.Addrs, t.Answering):
		next.controllers = append(slices.Clip(t.Addrs), t.Answering)
	case len(t.Addrs) == 1 && t.Reach != model.Unprobed && isUrgent:
		next.controllers = slices.Repeat(t.Addrs, soleTries)
	default:
		next.controllers = t.Addrs
	}
	return next
}

func (t *target) judge(options Options) {
	isSilent := t.silence >= options.Timeout
	switch {
	case !t.isJudged():
	case isSilent && len(t.Addrs) == 0:
		t.Probe = clusterstate.Probe{Reach: model.Unprobed, Answers: t.Answers, Flaps: t.Flaps}
	case isSilent && t.isClosing() && len(t.Pods) == 0 && t.silence < options.MemberTimeout:
		// The controllers have shut down in good order, and nothing is known of the pods.
		t.Reach = model.Unprobed
	case isSilent:
		if t.Reach == model.Reachable {
			t.Flaps++
		}
		t.Reach, t.ClosingSince, t.steady = model.Unreachable, time.Time{}, 0
	case t.Reach == model.Unreachable && t.steady >= t.hold():
		t.Reach, t.steady = model.Reachable, 0
	case t.Reach == model.Reachable && t.steady >= flapMemory:
		t.Flaps = 0
	}
	t.OnlyPods = !isSilent && t.controllerSilence >= options.Timeout && len(t.Pods) > 0
	t.ReturnsIn = 0
	if t.Reach == model.Unreachable && !isSilent {
		t.ReturnsIn = t.hold() - t.steady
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

// setSample replaces the pods that stand for the member. A pod that is no longer exported may be gone, so its silence proves nothing.
func (t *target) setSample(sample []netip.Addr) {
	if !slices.Equal(sample, t.sample) {
		t.sample, t.untilPodProbe = sample, 0
		t.Pods = slices.DeleteFunc(slices.Clone(t.Pods), func(pod netip.Addr) bool { return !slices.Contains(sample, pod) })
	}
}

func (t *target) heard() {
	t.silence, t.reprieves = 0, 0
	if t.Reach == model.Unprobed {
		t.Reach, t.steady = model.Reachable, 0
	}
}

// controllerAnswered takes a controller's reply.
func (t *target) controllerAnswered(addr netip.AddrPort, roundTrip time.Duration, closing bool) {
	t.Answers++
	t.RoundTrip = roundTrip
	t.Failure = ""
	if !closing {
		t.Answering, t.ClosingSince, t.controllerSilence = addr, time.Time{}, 0
	} else if !t.isClosing() {
		t.ClosingSince = time.Now()
	}
	// A controller also shuts down when its whole cluster does, so its last replies vouch for the pods only if those cannot be probed.
	if !closing || len(t.Pods) == 0 {
		t.heard()
	}
}

// podProbed takes the result of a probe of one of the member's pods.
func (t *target) podProbed(pod netip.Addr, answered bool) {
	hasAnswered := slices.Contains(t.Pods, pod)
	switch {
	case !t.isJudged() || !slices.Contains(t.sample, pod):
	case answered && !hasAnswered:
		t.Pods = append(slices.Clip(t.Pods), pod)
		t.heard()
	case answered:
		t.heard()
	case hasAnswered && t.controllerSilence <= interval && t.Reach == model.Reachable:
		// The member's controllers still answer, so a NetworkPolicy may have begun to drop these probes.
		// A short cut of the network looks the same, so the pods get another probe without waiting for podInterval.
		t.Pods = slices.DeleteFunc(slices.Clone(t.Pods), func(other netip.Addr) bool { return other == pod })
		t.untilPodProbe = 0
	}
}
