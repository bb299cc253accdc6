package members

import (
	"fmt"
	"maps"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
)

func TestAReplicaThatStartsClearsTheDeadFromTheBoardAndTheLivingStayPublished(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		newBoard := func(addr string) *Board {
			return NewBoard(netip.MustParseAddrPort(addr), eastsCache())
		}
		lease := map[string]string{}
		pass := func(rounds int, boards ...*Board) {
			for range rounds {
				for _, board := range boards {
					maps.Copy(lease, board.Amend(lease))
					board.Amend(lease)
				}
				time.Sleep(time.Second)
			}
		}
		leader, dying, newcomer := newBoard("10.0.0.1:1"), newBoard("10.0.0.2:1"), newBoard("10.0.0.3:1")
		expect := func(want string) {
			t.Helper()
			if got := strings.Join(leader.Replicas(), " "); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		pass(2, leader, dying)
		expect("10.0.0.1:1 10.0.0.2:1")
		pass(1, newcomer, leader)
		expect("10.0.0.1:1 10.0.0.2:1 10.0.0.3:1")
		pass(12, newcomer, leader)
		expect("10.0.0.1:1 10.0.0.3:1")
	})
}

func TestVersion1OfTheDrainsHereHoldsAndOutlastsItsLease(t *testing.T) {
	t.Parallel()
	const stored = `{"format":1,"drains":{"north":{"drained":false,"stamp":2},"north/shop/web":{"drained":true,"stamp":3},"west":{"drained":true,"stamp":1}}}`
	cache := eastsCache()
	board := NewBoard(netip.AddrPort{}, cache)
	board.Amend(map[string]string{marks.DrainsHere: stored})
	got := fmt.Sprint(cache.StateOf("west"), " ", cache.StateOf("north"), " ", cache.StateFor("north", model.ParseKey("shop/web")))
	if got != "drained live drained" {
		t.Errorf("got %s", got)
	}
	if got := board.Amend(nil)[marks.DrainsHere]; got != stored || clusterstate.ParseDrainsHere(got).String() != stored {
		t.Errorf("a new Lease gets %q", got)
	}
}
