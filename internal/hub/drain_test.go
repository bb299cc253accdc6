package hub

import (
	"math"
	"testing"
	"time"
)

func TestNoStampPinsADrain(t *testing.T) {
	t.Parallel()
	for _, stamp := range []Stamp{math.MaxInt64 - 1, math.MaxInt64, math.MinInt64, Stamp(time.Now().AddDate(50, 0, 0).UnixMicro())} {
		pinned := Drain{Drained: true, Stamp: stamp}
		liar := &MemberLease{ID: "liar", Status: Status{Drains: map[string]Drain{"east": pinned}}}
		state := &State{Now: time.Now(), Members: map[string]*MemberLease{"liar": liar}, Drains: map[string]*DrainMark{}}
		if state.StandingOf("east").Drain.Drained {
			t.Errorf("%d: a member's word drains east", stamp)
		}

		// An earlier release has put that stamp in the mark, and the members have taken it.
		state.Drains["east"] = &DrainMark{Member: "east", Drain: pinned}
		mark, isNew := state.MarkFor("east", false)
		if !isNew || pinned.Latest(mark.Drain).Drained || mark.AppliedBy(liar) {
			t.Errorf("%d: the undrain %v leaves a member with %v", stamp, mark.Drain, pinned.Latest(mark.Drain))
		}
	}
}
