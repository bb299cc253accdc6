package kube

import (
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/model"
)

const (
	// TerminatingTime is how long endpoints that have lost their traffic go on serving. It is a pod's default grace period.
	TerminatingTime = 30 * time.Second
	// returnPause is how long endpoints are not serving between terminating and being ready again. Up to 1.17, Cilium never takes
	// a terminating backend back, so it must see the backend go, and it merges changes that follow closely on one another.
	returnPause = time.Second
	// takeoverPause is how long a slice is left alone after the one that takes its traffic has been written.
	takeoverPause = 10 * time.Millisecond
)

// Transition is one of a service's slices, on its way to the stage that the traffic decision wants for it.
type Transition struct {
	Family model.Family
	// Ports are the ports on which the slice gets traffic, or used to.
	Ports []model.Port
	// Goal is Routed for a slice that should get traffic. For any other slice it is the stage to enter on losing the traffic.
	Goal Stage
	// Ready is true if the slice has a ready endpoint as it was exported.
	Ready bool

	// Exists is false for a slice that has yet to be made. Shown and ShownReady then mean nothing.
	Exists bool
	Shown  Showing
	// ShownReady is true if proxies see a ready endpoint in the slice now.
	ShownReady bool
}

// familyPort is one port of a service in one IP family. A slice without ports has one with no name.
type familyPort struct {
	family model.Family
	port   string
}

func (t Transition) familyPorts() []familyPort {
	familyPorts := make([]familyPort, max(1, len(t.Ports)))
	familyPorts[0].family = t.Family
	for i, port := range t.Ports {
		familyPorts[i] = familyPort{t.Family, port.Name}
	}
	return familyPorts
}

// Advance returns what each of a service's slices should show now.
// Once those are written, it must be called again after wait, unless that is 0.
//
// No slice that is ready loses its traffic before proxies have another with its family and ports to send that to.
func Advance(transitions []Transition, now time.Time) (next []Showing, wait time.Duration) {
	// isShown has an entry for each port that some slice should serve, which is true once proxies can see such a slice.
	isShown := map[familyPort]bool{}
	for _, t := range transitions {
		if t.Goal == Routed && t.Ready {
			for _, port := range t.familyPorts() {
				isShown[port] = isShown[port] || (t.Exists && t.ShownReady)
			}
		}
	}
	awaitsTakeover := func(t Transition) bool {
		return slices.ContainsFunc(t.familyPorts(), func(port familyPort) bool {
			shown, isWanted := isShown[port]
			return isWanted && !shown
		})
	}
	next = make([]Showing, len(transitions))
	waitAtMost := func(limit time.Duration) {
		if limit > 0 && (wait == 0 || limit < wait) {
			wait = limit
		}
	}
	for i, t := range transitions {
		if t.Exists && t.Goal != Routed && awaitsTakeover(t) {
			next[i] = t.Shown
			continue
		}
		var left time.Duration
		next[i], left = t.step(now)
		waitAtMost(left)
		if t.Ready && next[i].Stage == Routed && awaitsTakeover(t) && hasLeaver(transitions, t.Family) {
			waitAtMost(takeoverPause)
		}
	}
	return next, wait
}

// NeedsWake reports whether a sync should be repeated after the wait that Advance returned, given how writing the slices ended.
//
// A failed sync is normally left to the slow retries. But a quota refuses only new slices, and must not hold up the stages of the others.
// The short wait for a slice that takes traffic over is the exception, since that slice may be the refused one.
func NeedsWake(wait time.Duration, writeErr error) bool {
	return wait > 0 && (writeErr == nil || (OverQuota(writeErr) && wait > takeoverPause))
}

func hasLeaver(transitions []Transition, family model.Family) bool {
	return slices.ContainsFunc(transitions, func(t Transition) bool {
		return t.Family == family && t.Exists && t.Goal != Routed && t.Shown.Stage != NotServing
	})
}

// step returns what the slice should show now, and how long until that is due to change, or 0 if it is not.
func (t Transition) step(now time.Time) (Showing, time.Duration) {
	switch {
	case t.Goal == Routed && (!t.Exists || t.Shown.Stage == Routed):
		return Showing{}, 0
	case !t.Exists || (t.Shown.Stage == Routed && t.Goal == NotServing):
		return Showing{Stage: NotServing}, 0
	case t.Shown.Stage == Routed:
		return Showing{Terminating, now.Add(TerminatingTime)}, TerminatingTime
	case t.Shown.Stage == Terminating:
		left := t.Shown.timeLeft(now, TerminatingTime)
		if t.Goal == Terminating && left > 0 {
			return t.Shown, left
		}
		if t.Goal == Routed {
			return Showing{NotServing, now.Add(returnPause)}, returnPause
		}
		return Showing{NotServing, now.Add(returnPause)}, 0
	case t.Goal != Routed:
		return t.Shown, 0
	}
	if left := t.Shown.timeLeft(now, returnPause); left > 0 {
		return t.Shown, left
	}
	return Showing{}, 0
}

// timeLeft returns how much of a stage's period is left.
// A deadline that is far ahead was written by a replica whose clock is wrong, and counts as passed.
func (s Showing) timeLeft(now time.Time, period time.Duration) time.Duration {
	left := s.Until.Sub(now)
	if left > 2*period {
		return 0
	}
	return max(left, 0)
}
