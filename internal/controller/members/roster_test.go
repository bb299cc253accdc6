package members

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
)

func TestVersion1Handover(t *testing.T) {
	t.Parallel()
	stored, err := os.ReadFile("testdata/handover-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	handover := clusterstate.ParseState(string(stored))
	r := NewRoster(handover.ClusterID, hub.DefaultTimeout, func(string) {})
	r.adopt(handover.Members)
	r.observeLease(&hub.MemberLease{ID: "west", Renewed: handover.Members["west"].Renewed}, true)
	if r.State("west") != model.MemberSilent || r.State("north") != model.MemberDrained || handover.Fault != credential.Unreachable {
		t.Errorf("got %+v", r.Standings())
	}
}

func TestASilentMemberReturnsOnlyByRenewing(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := NewRoster("east", hub.DefaultTimeout, func(string) {})
		last := time.Now()
		expect := func(what string, renewed time.Time, want model.MemberState) {
			t.Helper()
			r.observeLease(&hub.MemberLease{ID: "west", Renewed: renewed}, true)
			if r.State("west") != want {
				t.Errorf("%s: it is %s", what, r.State("west"))
			}
		}
		expect("at first", last, model.MemberLive)
		for range 9 {
			r.observeLease(&hub.MemberLease{ID: "east", Renewed: time.Now()}, true)
			time.Sleep(longestInterval)
		}
		expect("listed again", last, model.MemberSilent)
		expect("restored from a backup", last.Add(-time.Hour), model.MemberSilent)
		expect("renewed by a clock that was set back", last.Add(-time.Hour+time.Second), model.MemberLive)
	})
}

func TestAMemberOnAnotherHubIsSparedUntilItRenewsOnThisOne(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := NewRoster("east", hub.DefaultTimeout, func(string) {})
		expect := func(what, want string) {
			t.Helper()
			for range 9 {
				r.observeLease(&hub.MemberLease{ID: "east", Renewed: time.Now()}, true)
				time.Sleep(longestInterval)
			}
			if got := r.Standings()["west"].String(); got != want {
				t.Errorf("%s: it is %s", what, got)
			}
		}
		left := clusterstate.State{ClusterID: "east", Hub: "the old one", Members: map[string]hub.Standing{"east": {}, "west": {}}}
		r.adopt(standingsOn(left, &kube.Client{}))
		expect("left behind", "other-hub")
		r.observeLease(&hub.MemberLease{ID: "west", Renewed: time.Now()}, true)
		expect("with a Lease from a backup", "other-hub")
		r.observeLease(&hub.MemberLease{ID: "west", Renewed: time.Now()}, true)
		expect("after a renewal", "silent")
		r.observeLease(&hub.MemberLease{ID: "west", Renewed: time.Now(), Status: hub.Status{Moved: true}}, true)
		expect("gone ahead", "other-hub")
		r.observeReach("west", model.Unreachable)
		expect("dead", "other-hub,unreachable")
	})
}

func TestALeadersWordFromARestoredHubRevivesNobody(t *testing.T) {
	t.Parallel()
	roster := NewRoster("east", hub.DefaultTimeout, func(string) {})
	last := time.Now()
	for _, renewed := range []time.Time{last, last.Add(-time.Minute)} {
		roster.adopt(map[string]hub.Standing{"west": {Silent: true, Renewed: renewed}})
		if roster.State("west") != model.MemberSilent {
			t.Errorf("west is %s", roster.State("west"))
		}
	}
}
