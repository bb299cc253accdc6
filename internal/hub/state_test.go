package hub

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// exampleState has east and west live, north silent, and south departed. West is drained, and has an export and a hold.
func exampleState(t *testing.T) *State {
	t.Helper()
	// Planning sends no request, so the address is never used.
	client, err := kube.Dial(&rest.Config{Host: "127.0.0.1:0"}, "hub")
	if err != nil {
		t.Fatal(err)
	}
	now := time.Unix(1000, 0)
	heard := func(ago time.Duration) kube.Renewal { return kube.Renewal{At: now.Add(-ago)} }
	web := model.Key{Namespace: "shop", Name: "web"}
	drain := Drain{Drained: true, Stamp: 5}
	return &State{
		Client: client,
		Now:    now,
		Members: map[string]*MemberLease{
			"east":  {ID: "east", Renewal: heard(0), Status: Status{Timeout: metav1.Duration{Duration: 20 * time.Second}}},
			"west":  {ID: "west", Renewal: heard(20 * time.Second), Status: Status{Drains: map[DrainScope]Drain{"west": drain}}},
			"north": {ID: "north", Renewal: heard(21 * time.Second), Renewed: now.Add(time.Hour)},
			"south": {ID: "south", Renewal: heard(0), Inventory: &Inventory{Stamp: 9}, Status: Status{Departed: true}},
		},
		Drains:      map[DrainScope]*DrainMark{"west": {Scope: "west", Drain: drain}},
		Objects:     []*Object{NewExport("west", web, &Export{})},
		Records:     []*Record{{Service: web, Holds: map[string]Hold{"west": {Families: []model.Family{model.IPv4}}}}},
		Quarantines: map[string]*Quarantine{"west": {Member: "west"}},
	}
}

func TestStandingGoesByTheHubsClockAndTheShortestTimeout(t *testing.T) {
	t.Parallel()
	state := exampleState(t)
	for id, want := range map[string]string{"east": "live", "west": "drained", "north": "silent", "south": "silent", "none": "silent"} {
		if got := state.HealthOf(id).String(); got != want {
			t.Errorf("%s is %s, want %s", id, got, want)
		}
	}
	live, silent := state.Lagging(state.MarkOf("west").AppliedBy)
	if !slices.Equal(live, []string{"east"}) || !slices.Equal(silent, []string{"north"}) {
		t.Errorf("the drain waits for %q, and not for %q", live, silent)
	}
}

func TestAMarkIsWrittenOnlyIfTheHubLacksTheOrder(t *testing.T) {
	t.Parallel()
	state := exampleState(t)
	if _, isNew := state.MarkFor("west", true, DrainNote{}); isNew {
		t.Error("a repeated drain writes a mark")
	}
	if _, isNew := state.MarkFor("east", false, DrainNote{}); isNew {
		t.Error("undraining a member that was never drained writes a mark")
	}
	delete(state.Drains, "west")
	state.Now = time.UnixMicro(1)
	for _, drained := range []bool{true, false} {
		mark, isNew := state.MarkFor("west", drained, DrainNote{})
		if !isNew || mark.Drain != (Drain{Drained: drained, Stamp: 6}) {
			t.Errorf("after the hub has lost the mark and its clock is set back: got %+v, %t", mark.Drain, isNew)
		}
	}
}

func TestPlanDeparture(t *testing.T) {
	t.Parallel()
	const release, withdrawal = "drop hold, delete ConfigMap", "delete export, update Lease"
	for _, test := range []struct {
		departure Departure
		want      string
	}{
		{Departure{ID: "west"}, release + ", delete Lease, " + withdrawal + ", delete Lease"},
		{Departure{ID: "west", KeepLeases: true}, release + ", " + withdrawal},
		{Departure{ID: "east"}, "update Lease, delete Lease"},
		{Departure{ID: "south"}, "delete Lease"},
		{Departure{ID: "south", KeepLeases: true}, ""},
		{Departure{ID: "unknown"}, ""},
		{Departure{ID: "unknown", Imported: true}, "update Lease, delete Lease"},
	} {
		var got []string
		for _, change := range exampleState(t).PlanDeparture(test.departure) {
			got = append(got, change.Action+" "+strings.Fields(strings.TrimPrefix(change.Object, "the hub's "))[0])
		}
		if strings.Join(got, ", ") != test.want {
			t.Errorf("%+v: got %q", test.departure, got)
		}
	}
}
