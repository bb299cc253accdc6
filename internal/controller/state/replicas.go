package state

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/controller/probes"
)

// relistTime is long enough for every live replica to find that its address is missing from the list, and to put it back.
const relistTime = 10 * time.Second

// Replicas tracks the addresses at which the controller's replicas answer probes. The leader publishes them on the hub.
//
// Each replica adds its own address to a list in the cluster state. A replica that starts replaces the whole list with its own address,
// and the live ones then put theirs back. That is how a dead replica's address goes, without any write at rest.
type Replicas struct {
	// address is "" if this replica answers no probes.
	address string

	mu sync.Mutex
	// listed is true once this replica's address has appeared in the list.
	listed   bool
	lastSeen map[string]time.Time
}

func newReplicas(address netip.AddrPort) *Replicas {
	r := &Replicas{lastSeen: map[string]time.Time{}}
	if address.IsValid() {
		r.address = address.String()
	}
	return r
}

// sync takes the list as it is stored, and stores another if this replica's address is missing.
func (r *Replicas) sync(list string, store func(list string) error) error {
	wanted := r.update(list)
	if wanted == list {
		return nil
	}
	err := store(wanted)
	// The write counts as seen at once. Otherwise two replicas that start together could keep replacing each other's list.
	if err == nil {
		r.update(wanted)
	}
	return err
}

// update takes the list as it is stored, and returns the list that this replica wants there.
func (r *Replicas) update(list string) string {
	if r.address == "" {
		return list
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	addrs := strings.Fields(list)
	maps.DeleteFunc(r.lastSeen, func(_ string, at time.Time) bool { return time.Since(at) > relistTime })
	now := time.Now()
	r.lastSeen[r.address] = now
	for _, addr := range addrs {
		r.lastSeen[addr] = now
	}
	switch {
	case slices.Contains(addrs, r.address):
		r.listed = true
		return list
	case !r.listed:
		return r.address
	case len(addrs) >= probes.MaxAddrs:
		return list
	}
	return strings.Join(append(addrs, r.address), " ")
}

// Addrs returns the replicas' addresses, in order. If there are too many, it keeps those that were seen last.
func (r *Replicas) Addrs() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	addrs := slices.Sorted(maps.Keys(r.lastSeen))
	slices.SortStableFunc(addrs, func(x, y string) int { return r.lastSeen[y].Compare(r.lastSeen[x]) })
	addrs = addrs[:min(len(addrs), probes.MaxAddrs)]
	slices.Sort(addrs)
	return addrs
}
