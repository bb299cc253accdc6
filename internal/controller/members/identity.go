package members

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"

	"k8s.io/utils/ptr"
)

// renewalSlack is how late a live member's renewal may be.
const renewalSlack = 2 * time.Second

// errUndecided keeps a new leader from writing until it knows that its predecessor has stopped.
var errUndecided = fmt.Errorf("another process may still be renewing the Lease: %w", kube.ErrNotSynced)

// identity decides whether this process may write to the hub under its cluster's ID.
//
// Another cluster is known by its UID. A cluster that was restored from this one's backup has the same UID, the same
// credential and the same history, and only one thing gives it away: somebody goes on renewing the hub's Lease although this
// replica has won its own cluster's election. So a leader writes only once that Lease is quiet, or its writer has resigned.
//
// Once a rival has been seen, its silence proves nothing: it may be the original in an outage. Only the operator can end the stop.
type identity struct {
	instance string // this process

	mu          sync.Mutex
	predecessor *string          // the instance whose Lease may be taken at once, as it has resigned
	written     time.Time        // when this process last wrote the Lease
	seen        *hub.MemberLease // seen is the Lease as it was at its latest renewal, or nil.
	quietSince  time.Time        // when that last changed, or could not be watched
	leadsSince  time.Time        // zero unless this replica leads
	rival       *hub.Rival       // rival stays until this cluster has taken the ID over, and has renewed the Lease.
	order       string           // order is the token of the rival that the operator has said to take over from.
}

func newIdentity() *identity { return &identity{instance: rand.Text(), quietSince: time.Now()} }

// sighting is what a replica knows at one moment.
type sighting struct {
	lease      *hub.MemberLease // under this cluster's ID, or nil
	current    bool             // the watch is
	clusterUID string           // its own, or ""
	leading    bool
	interval   time.Duration // between a member's renewals
}

// check returns nil if the process may write.
func (i *identity) check(now sighting) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	copyHasRenewed := i.observe(now)
	switch lease := now.lease; {
	case lease == nil:
	case lease.Departed || lease.ClusterUID == "": // The operator has freed the ID, by `leave`, `forget` or `invite --replace`.
		if i.rival != nil && !i.rival.IsCopy {
			i.rival = nil
		}
	case now.clusterUID != "" && lease.ClusterUID != now.clusterUID:
		i.stop(false)
	case copyHasRenewed:
		i.stop(true)
	}
	switch lease := now.lease; {
	case i.isStopped():
		return credential.ErrIDTaken
	case lease == nil || lease.Departed || lease.Instance == i.instance || !now.leading:
		return nil
	}
	resigned := i.predecessor != nil && *i.predecessor == now.lease.Instance
	restored := now.lease.Renewed.Before(i.written) // with the hub, from before this process's last renewal
	if !resigned && !restored && time.Since(i.quietSince) < now.quietTime() {
		return errUndecided
	}
	return nil
}

// quietTime is how long a Lease must go without a renewal for its writer to count as stopped.
func (s sighting) quietTime() time.Duration { return s.interval + renewalSlack }

func (i *identity) isStopped() bool { return i.rival != nil && i.rival.Token != i.order }

func (i *identity) stop(isCopy bool) {
	if !i.isStopped() {
		i.rival = &hub.Rival{Token: rand.Text(), IsCopy: isCopy}
	}
}

// observe reports whether another process has just renewed the Lease once more, too long after the election for a deposed leader.
// One change is not enough, as a hub that is restored also brings back another process's Lease.
func (i *identity) observe(now sighting) (copyHasRenewed bool) {
	if !now.leading {
		i.leadsSince = time.Time{}
	} else if i.leadsSince.IsZero() || !now.current {
		i.leadsSince = time.Now()
	}
	if !now.current {
		i.quietSince = time.Now()
	}
	earlier := cmp.Or(i.seen, &hub.MemberLease{})
	if now.lease == nil || now.lease.Renewed.Equal(earlier.Renewed) {
		return false
	}
	i.seen, i.quietSince = now.lease, time.Now()
	renewedAgain := now.lease.Instance == earlier.Instance && now.lease.Renewed.After(earlier.Renewed)
	return renewedAgain && now.lease.Instance != i.instance && now.leading && time.Since(i.leadsSince) > now.quietTime()
}

// noteRenewal hears that this process has written the Lease.
func (i *identity) noteRenewal() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.written, i.predecessor = time.Now(), nil
	if !i.isStopped() {
		i.rival = nil
	}
}

// takeOver hears of the operator's order, which may be "" or an old one.
func (i *identity) takeOver(token string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.order = token
}

// knownRival returns nil if there is none.
func (i *identity) knownRival() *hub.Rival {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.rival
}

// writer returns the instance that wrote the hub's Lease last, as far as this cluster knows.
func (i *identity) writer() string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return ptr.Deref(i.predecessor, i.instance)
}

// adopt takes what another replica has left on the cluster's own Lease.
func (i *identity) adopt(left clusterstate.State, resigned bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.rival, i.predecessor = left.Rival, nil
	if resigned && i.rival == nil {
		i.predecessor = &left.Instance
	}
}
