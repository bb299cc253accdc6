package members

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/controller/probes"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/model/marks"
)

const (
	// rollCallTime is enough for every replica to find that its address is missing, and put it back.
	rollCallTime = 10 * time.Second
)

// Board is what others than the leader write on the controller's Lease: each replica its address, and the operator drains and take-overs.
//
// A replica that starts replaces the addresses with its own, and the others put theirs back. That is how a dead one's goes.
type Board struct {
	address       string // this replica's, or ""
	drainsChanged func(map[hub.Subject]hub.Drain)

	mu        sync.Mutex
	listed    bool                 // this replica has been
	seen      map[string]time.Time // when each address last was
	orders    string               // as the Lease has them
	takeOver  string
	drains    map[hub.Subject]hub.Drain
	fulfilled map[hub.Subject]hub.Drain
}

// NewBoard takes the address at which this replica answers probes, if it does.
func NewBoard(address netip.AddrPort, hubCache *HubCache) *Board {
	b := &Board{drainsChanged: hubCache.observeDrainsHere, seen: map[string]time.Time{}, fulfilled: map[hub.Subject]hub.Drain{}}
	if address.IsValid() {
		b.address = address.String()
	}
	return b
}

// Amend implements reconcile.Board.
func (b *Board) Amend(annotations map[string]string) map[string]string {
	b.mu.Lock()
	defer b.mu.Unlock()
	wanted := map[string]string{}
	b.takeOver = annotations[marks.TakeOver]
	orders, present := annotations[marks.DrainsHere]
	if present && orders != b.orders {
		b.orders = orders
		b.drains = clusterstate.ParseDrainsHere(orders).Drains
		b.drainsChanged(b.drains)
	} else if !present && b.orders != "" { // the Lease was deleted
		wanted[marks.DrainsHere] = b.orders
	}
	if b.address != "" {
		wanted[marks.Replicas] = strings.Join(b.answerRollCall(strings.Fields(annotations[marks.Replicas])), " ")
	}
	return wanted
}

func (b *Board) answerRollCall(addrs []string) []string {
	maps.DeleteFunc(b.seen, func(_ string, at time.Time) bool { return time.Since(at) > rollCallTime })
	now := time.Now()
	for _, addr := range addrs {
		b.seen[addr] = now
	}
	switch {
	case slices.Contains(addrs, b.address):
		b.listed = true
		return addrs
	case !b.listed:
		return []string{b.address}
	case len(addrs) >= probes.MaxAddrs:
		return addrs
	}
	return append(addrs, b.address)
}

// Replicas returns the addresses at which the replicas answer probes, in order. Of too many it keeps the latest seen.
func (b *Board) Replicas() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	addrs := slices.Sorted(maps.Keys(b.seen))
	slices.SortStableFunc(addrs, func(x, y string) int { return b.seen[y].Compare(b.seen[x]) })
	addrs = addrs[:min(len(addrs), probes.MaxAddrs)]
	slices.Sort(addrs)
	return addrs
}

func (b *Board) takeOverOrder() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.takeOver
}

// pending returns the orders that the cluster's traffic is not yet known to go by.
func (b *Board) pending() map[hub.Subject]hub.Drain {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.fulfilled, func(subject hub.Subject, drain hub.Drain) bool { return b.drains[subject] != drain })
	pending := maps.Clone(b.drains)
	maps.DeleteFunc(pending, func(subject hub.Subject, drain hub.Drain) bool { return b.fulfilled[subject] == drain })
	return pending
}

func (b *Board) fulfil(subject hub.Subject, drain hub.Drain) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fulfilled[subject] = drain
}

func (b *Board) applied() map[hub.Subject]hub.Drain {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.fulfilled)
}
