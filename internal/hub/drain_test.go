package hub

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

func TestNoStampPinsADrain(t *testing.T) {
	t.Parallel()
	for _, stamp := range []Stamp{math.MaxInt64 - 1, math.MaxInt64, math.MinInt64, Stamp(time.Now().AddDate(50, 0, 0).UnixMicro())} {
		pinned := Drain{Drained: true, Stamp: stamp}
		liar := &MemberLease{ID: "liar", Status: Status{Drains: map[DrainScope]Drain{"east": pinned}}}
		state := &State{Now: time.Now(), Members: map[string]*MemberLease{"liar": liar}, Drains: map[DrainScope]*DrainMark{}}
		if state.HealthOf("east").Drain.Drained {
			t.Errorf("%d: a member's word drains east", stamp)
		}

		// A stored mark has that stamp, and the members have taken it.
		state.Drains["east"] = &DrainMark{Scope: "east", Drain: pinned}
		mark, isNew := state.MarkFor("east", false, DrainNote{})
		if !isNew || pinned.Latest(mark.Drain).Drained || mark.AppliedBy(liar) {
			t.Errorf("%d: the undrain %v leaves a member with %v", stamp, mark.Drain, pinned.Latest(mark.Drain))
		}
	}
}

func TestVersion1OfAServicesMarkIsReadAndIsNoMembersDrain(t *testing.T) {
	t.Parallel()
	scope := ScopeOf("west", model.ParseKey("shop/web"))
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
		Name:   "clusterset-service-drain.97375646b1deb3d2d5c4.west",
		Labels: map[string]string{"clusterset.local/drain": "west"},
		Annotations: map[string]string{
			"clusterset.local/format":  "1",
			"clusterset.local/service": "shop/web",
			"clusterset.local/drain":   `{"drained":true,"stamp":7}`,
		},
	}}
	mark := ReadDrainMark(lease)
	if mark == nil || mark.Scope != scope || mark.Drain != (Drain{Drained: true, Stamp: 7}) || strings.HasPrefix(lease.Name, drainPrefix) {
		t.Fatalf("got %+v", mark)
	}
	lease.Annotations["clusterset.local/service"] = "shop/db"
	if got := ReadDrainMark(lease); got != nil {
		t.Errorf("under another service's name, got %+v", got)
	}
}

func TestOldUndrainsMakeRoomForAServicesMark(t *testing.T) {
	t.Parallel()
	now := time.Now()
	// Planning sends no request, so the address is never used.
	client, err := kube.Dial(&rest.Config{Host: "127.0.0.1:0"}, "hub")
	if err != nil {
		t.Fatal(err)
	}
	state := &State{Client: client, Now: now, Drains: map[DrainScope]*DrainMark{}}
	for i := range MaxServiceDrains {
		scope := DrainScope(fmt.Sprint("west/shop/web-", i))
		state.Drains[scope] = &DrainMark{Scope: scope, Drain: Drain{Drained: i%2 == 0, Stamp: Stamp(now.UnixMicro())}}
	}
	mark, _ := state.MarkFor("west/shop/db", true, DrainNote{})
	if _, err := state.PlanRoomFor(mark); err == nil {
		t.Error("there is room past the limit")
	}
	state.Now = now.Add(undrainMemory + time.Minute)
	if changes, err := state.PlanRoomFor(mark); err != nil || len(changes) != MaxServiceDrains/2 {
		t.Errorf("a day later, got %d deletions and %v", len(changes), err)
	}
}

func TestAnOrderKeepsItsNoteUnlessAnotherReasonIsGiven(t *testing.T) {
	t.Parallel()
	first := DrainNote{By: "first", At: 100, Reason: "new kernel"}
	state := &State{Now: time.Unix(200, 0)}
	state.Drains = map[DrainScope]*DrainMark{"west": {Scope: "west", Drain: Drain{Drained: true, Stamp: 5, Note: first}}}
	for reason, wantBy := range map[string]string{"": "first", "new kernel": "first", "bad disk": "second"} {
		mark, isNew := state.MarkFor("west", true, DrainNote{By: "second", At: 200, Reason: reason})
		if mark.Note.By != wantBy || isNew != (wantBy == "second") {
			t.Errorf("with the reason %q, the mark is %+v and new is %v", reason, mark.Drain, isNew)
		}
	}
}

func TestANoteIsCutAtAWholeCharacterAndStaysOnOneLine(t *testing.T) {
	t.Parallel()
	long := DrainNote{Reason: "x" + strings.Repeat("é", MaxNoteBytes)}.Clipped()
	if want := "x" + strings.Repeat("é", MaxNoteBytes/2-1); long.Reason != want {
		t.Errorf("a long reason is cut to %q", long.Reason)
	}
	for note, want := range map[DrainNote]string{
		{}: "by an unknown user",
		{By: "admin", At: 86400, Reason: "a\n\"b\" %s"}: `by admin at 1970-01-02T00:00:00Z, with the reason "a\n\"b\" %s"`,
	} {
		if note.String() != want {
			t.Errorf("got %s, want %s", note, want)
		}
	}
}
