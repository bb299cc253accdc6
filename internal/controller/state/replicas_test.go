package state

import (
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAReplicaThatStartsClearsTheDeadFromTheListAndTheLivingStayPublished(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		start := func(addr string) *Replicas { return newReplicas(netip.MustParseAddrPort(addr)) }
		list := ""
		pass := func(rounds int, replicas ...*Replicas) {
			for range rounds {
				for _, replica := range replicas {
					_ = replica.sync(list, func(wanted string) error {
						list = wanted
						return nil
					})
				}
				time.Sleep(time.Second)
			}
		}
		leader, dying, newcomer := start("10.0.0.1:1"), start("10.0.0.2:1"), start("10.0.0.3:1")
		expect := func(want string) {
			t.Helper()
			if got := strings.Join(leader.Addrs(), " "); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		pass(2, leader, dying)
		expect("10.0.0.1:1 10.0.0.2:1")
		if len(strings.Fields(list)) != 2 {
			t.Errorf("two replicas that started together have left the list %q", list)
		}
		pass(1, newcomer, leader)
		expect("10.0.0.1:1 10.0.0.2:1 10.0.0.3:1")
		pass(12, newcomer, leader)
		expect("10.0.0.1:1 10.0.0.3:1")
	})
}
