package members

import (
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"

	"k8s.io/utils/ptr"
)

const (
	// renewalSlack is how late a live member's renewal may be.
	renewalSlack = 2 * time.Second
	// rivalTimeout is how long a copy of this cluster must be silent to count as gone. It outlasts a crash of its controller.
	rivalTimeout = hub.DefaultTimeout
)

// errUndecided keeps a new leader from writing until it knows that its predecessor has stopped.
var errUndecided = fmt.Errorf("another process may still be renewing the Lease: %w", kube.ErrNotSynced)

// identity decides whether this process may write to the hub under its cluster's ID.
//
// Another cluster is known by its UID. A cluster that was restored from this one's backup has the same UID, the same
// credential and the same history, and only one thing gives it away: somebody goes on renewing the hub's Lease although this
// replica has won its own cluster's election. So a leader writes only once that Lease is quiet, or its writer has resigned.
type identity struct {
	instance string // this process

	mu          sync.Mutex
	predecessor *string   // the instance whose Lease may be taken at once, as it has resigned
	written     time.Time // when this process last wrote the Lease
	seen        time.Time // the renewTime in another process's Lease
	quietSince  time.Time // when that last changed, or could not be watched
	leadsSince  time.Time // zero unless this replica leads
	rival       bool      // a copy of the cluster has been seen alive
	takenAt     time.Time // when another cluster last had the ID
}

func newIdentity() *identity { return &identity{instance: rand.Text(), quietSince: time.Now()} }

// sighting is what a replica knows at one moment.
type sighting struct {
	lease      *hub.MemberLease // under this cluster's ID, or nil
	current    bool             // the watch is
	clusterUID string           // its own, or ""
	leading    bool
	interval   time.Duration // between a member's renewals
	timeout    time.Duration // for a member's silence
}

// check returns nil if the process may write.
func (i *identity) check(now sighting) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.observe(now)
	switch lease := now.lease; {
	case lease == nil && time.Since(i.takenAt) < now.timeout: // the hub may have lost it, and its owner will put it back
		return credential.ErrIDTaken
	case lease == nil || lease.Departed || lease.Instance == i.instance:
		i.rival = false
		return nil
	case lease.ClusterUID != "" && now.clusterUID != "" && lease.ClusterUID != now.clusterUID:
		i.takenAt = time.Now()
		return credential.ErrIDTaken
	case !now.leading:
		return nil
	}
	return i.checkCopy(now)
}

func (i *identity) observe(now sighting) {
	if !now.leading {
		i.leadsSince = time.Time{}
	} else if i.leadsSince.IsZero() || !now.current {
		i.leadsSince = time.Now()
	}
	if now.lease != nil && !now.lease.Renewed.Equal(i.seen) {
		i.seen = now.lease.Renewed
		i.quietSince = time.Now()
	}
	if !now.current {
		i.quietSince = time.Now()
	}
}

// checkCopy judges a Lease that another process of this cluster, or of a copy of it, has written.
func (i *identity) checkCopy(now sighting) error {
	resigned := i.predecessor != nil && *i.predecessor == now.lease.Instance
	restored := now.lease.Renewed.Before(i.written) // with the hub, from before this process's last renewal
	if !i.rival && (resigned || restored) {
		return nil
	}
	quietTime := now.interval + renewalSlack
	i.rival = i.rival || i.quietSince.Sub(i.leadsSince) > quietTime
	switch {
	case i.rival && time.Since(i.quietSince) < rivalTimeout:
		i.takenAt = time.Now()
		return credential.ErrIDTaken
	case time.Since(i.quietSince) < quietTime:
		return errUndecided
	}
	return nil
}

// noteRenewal hears how a write of the Lease went. A hub that takes no writes would keep a rival quiet too.
func (i *identity) noteRenewal(err error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if err == nil {
		i.written = time.Now()
		i.predecessor = nil
	} else if i.rival {
		i.quietSince = time.Now()
	}
}

// writer returns the instance that wrote the hub's Lease last, as far as this cluster knows.
func (i *identity) writer() string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return ptr.Deref(i.predecessor, i.instance)
}

// adopt takes what another replica has left on the cluster's own Lease.
func (i *identity) adopt(left Handover, resigned bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.rival = left.Fault == credential.IDTaken
	i.predecessor = nil
	if resigned && !i.rival {
		i.predecessor = &left.Instance
	}
}
