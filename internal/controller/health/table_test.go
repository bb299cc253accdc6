package health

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
	stored, err := os.ReadFile("../../hub/clusterstate/testdata/state-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	handover := clusterstate.ParseState(string(stored))
	members := newTable(handover.ClusterID, hub.DefaultTimeout, func(string) {})
	members.adopt(handover.Members)
	members.observeLease(&hub.MemberLease{ID: "west", Renewed: handover.Members["west"].Renewed}, true)
	if members.state("west") != model.MemberSilent || members.state("north") != model.MemberDrained ||
		handover.Fault != credential.Unreachable {
		t.Errorf("got %+v", members.all())
	}
}

func TestASilentMemberReturnsOnlyByRenewing(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		members := newTable("east", hub.DefaultTimeout, func(string) {})
		last := time.Now()
		expect := func(what string, renewed time.Time, want model.MemberState) {
			t.Helper()
			members.observeLease(&hub.MemberLease{ID: "west", Renewed: renewed}, true)
			if members.state("west") != want {
				t.Errorf("%s: it is %s", what, members.state("west"))
			}
		}
		expect("at first", last, model.MemberLive)
		for range 9 {
			members.observeLease(&hub.MemberLease{ID: "east", Renewed: time.Now()}, true)
			time.Sleep(hub.RenewalInterval(hub.DefaultTimeout))
		}
		expect("listed again", last, model.MemberSilent)
		expect("restored from a backup", last.Add(-time.Hour), model.MemberSilent)
		expect("renewed by a clock that was set back", last.Add(-time.Hour+time.Second), model.MemberLive)
	})
}

func TestAMemberOnAnotherHubIsSparedUntilItRenewsOnThisOne(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		members := newTable("east", hub.DefaultTimeout, func(string) {})
		expect := func(what, want string) {
			t.Helper()
			for range 9 {
				members.observeLease(&hub.MemberLease{ID: "east", Renewed: time.Now()}, true)
				time.Sleep(hub.RenewalInterval(hub.DefaultTimeout))
			}
			if got := members.all()["west"].String(); got != want {
				t.Errorf("%s: it is %s", what, got)
			}
		}
		left := clusterstate.State{ClusterID: "east", Hub: "the old one", Members: map[string]hub.Health{"east": {}, "west": {}}}
		members.adopt(asSeenFrom(&kube.Client{}, left))
		expect("left behind", "other-hub")
		members.observeLease(&hub.MemberLease{ID: "west", Renewed: time.Now()}, true)
		expect("with a Lease from a backup", "other-hub")
		members.observeLease(&hub.MemberLease{ID: "west", Renewed: time.Now()}, true)
		expect("after a renewal", "silent")
		members.observeLease(&hub.MemberLease{ID: "west", Renewed: time.Now(), Status: hub.Status{Moved: true}}, true)
		expect("gone ahead", "other-hub")
		members.observeReach("west", model.Unreachable)
		expect("dead", "other-hub,unreachable")
	})
}

func TestALeadersWordFromARestoredHubRevivesNobody(t *testing.T) {
	t.Parallel()
	members := newTable("east", hub.DefaultTimeout, func(string) {})
	last := time.Now()
	for _, renewed := range []time.Time{last, last.Add(-time.Minute)} {
		members.adopt(map[string]hub.Health{"west": {Silent: true, Renewed: renewed}})
		if members.state("west") != model.MemberSilent {
			t.Errorf("west is %s", members.state("west"))
		}
	}
}
