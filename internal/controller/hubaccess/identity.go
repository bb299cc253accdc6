package hubaccess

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
)

// renewalSlack is how late a live member's renewal may be.
const renewalSlack = 2 * time.Second

// errUndecided keeps a new leader from writing until it knows that its predecessor has stopped.
var errUndecided = fmt.Errorf("another process may still be renewing the Lease: %w", kube.ErrNotSynced)

// identity decides whether this process may write to the hub under its cluster's ID.
//
// A different cluster is recognised by its UID. A cluster that was restored from this one's backup has the same UID, the same
// credential and the same history, and only one thing gives it away: somebody goes on renewing the hub's Lease although this
// replica has won its own cluster's election. So a leader writes only once that Lease is quiet, or its writer has resigned.
//
// Once a rival has been seen, its silence proves nothing: it may be the original in an outage. Only the operator can end the stop.
type identity struct {
	// instance is a random name for this process.
	instance string

	mu sync.Mutex
	// predecessor names a process that has resigned, so the Lease that it wrote may be taken at once.
	predecessor *string
	// written is when this process last wrote the Lease.
	written time.Time
	// seen is the Lease as it was at its latest renewal, or nil.
	seen *hub.MemberLease
	// quietSince is when the Lease was last renewed, or last could not be watched.
	quietSince time.Time
	// leadsSince is zero unless this replica leads.
	leadsSince time.Time
	// rival stays set until this cluster has taken the ID over and has renewed the Lease.
	rival *clusterstate.Rival
	// takeOverToken is the token of the rival from which the operator has said to take the ID.
	takeOverToken string
}

func newIdentity() *identity { return &identity{instance: rand.Text(), quietSince: time.Now()} }

// observation is what a replica knows at one moment.
type observation struct {
	// lease is the hub's Lease under this cluster's ID, or nil.
	lease        *hub.MemberLease
	watchCurrent bool
	// clusterUID is "" until the cluster's namespaces have been listed.
	clusterUID    string
	leading       bool
	interval      time.Duration
	takeOverToken string
}

// check returns nil if the process may write.
func (i *identity) check(now observation) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.takeOverToken = now.takeOverToken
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
	// A Lease from before this process's own last renewal has come back with a restored hub.
	restored := now.lease.Renewed.Before(i.written)
	if !resigned && !restored && time.Since(i.quietSince) < now.quietTime() {
		return errUndecided
	}
	return nil
}

// quietTime is how long a Lease must go without a renewal for its writer to count as stopped.
func (s observation) quietTime() time.Duration { return s.interval + renewalSlack }

func (i *identity) isStopped() bool { return i.rival != nil && i.rival.Token != i.takeOverToken }

func (i *identity) stop(isCopy bool) {
	if !i.isStopped() {
		i.rival = &clusterstate.Rival{Token: rand.Text(), IsCopy: isCopy}
	}
}

// observe reports whether another process has renewed the Lease twice, so long after the election that it cannot be a deposed leader.
// One change is not enough, as a hub that is restored also brings back another process's Lease.
func (i *identity) observe(now observation) (copyHasRenewed bool) {
	if !now.leading {
		i.leadsSince = time.Time{}
	} else if i.leadsSince.IsZero() || !now.watchCurrent {
		i.leadsSince = time.Now()
	}
	if !now.watchCurrent {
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

// noteRenewal records that this process has written the Lease.
func (i *identity) noteRenewal() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.written, i.predecessor = time.Now(), nil
	if !i.isStopped() {
		i.rival = nil
	}
}
