package survey

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model/marks"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
)

// Controller is what our controller's Lease says of it.
type Controller struct {
	HasRun     bool // it has a Lease here
	Namespace  string
	Leader     string
	Seen       clusterstate.State // by its latest leader
	DrainsHere clusterstate.DrainsHere
	Version    string // of the Lease
}

// ReadController reads that Lease.
func ReadController(ctx context.Context, s install.Target) (Controller, error) {
	leases, err := leasesIfAllowed(ctx, s, marks.ControllerLease)
	if len(leases) == 0 {
		return Controller{}, err
	}
	leader, err := s.Cluster.LeaderOf(ctx, leases)
	lease := leases[0]
	return Controller{
		HasRun:     true,
		Namespace:  lease.Namespace,
		Leader:     leader,
		Seen:       clusterstate.ParseState(lease.Annotations[marks.Handover]),
		DrainsHere: clusterstate.ParseDrainsHere(lease.Annotations[marks.DrainsHere]),
		Version:    lease.ResourceVersion,
	}, err
}

// AllocatorLeader returns the replica of the plugin that assigns addresses, or "".
func AllocatorLeader(ctx context.Context, s install.Target) (string, error) {
	leases, err := leasesIfAllowed(ctx, s, marks.Lease)
	if err != nil {
		return "", err
	}
	return s.Cluster.LeaderOf(ctx, leases)
}

func leasesIfAllowed(ctx context.Context, s install.Target, name string) ([]*coordinationv1.Lease, error) {
	leases, err := s.Leases(ctx, name)
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	return leases, err
}

const (
	takeoverTime = 2500 * time.Millisecond // enough to see a follower take over a Lease that is free
	expiryTime   = 15 * time.Second        // enough for the Lease of a leader that has just died to lapse
)

// ErrStillRuns says that a replica would undo a removal.
var ErrStillRuns = errors.New("an allocator still runs, or the controller does")

// AwaitStopped returns some leader-election Leases once no replica holds or takes one, and ErrStillRuns if one is renewed.
// It waits for a Lease to lapse, since a leader whose access was removed first cannot give its own up.
func AwaitStopped(ctx context.Context, cluster *kube.Client, names ...string) ([]*coordinationv1.Lease, error) {
	var earlier []*coordinationv1.Lease
	for began := time.Now(); ; {
		leases, err := kube.List[*coordinationv1.Lease](ctx, cluster.Leases(marks.Ours))
		leases = slices.DeleteFunc(leases, func(lease *coordinationv1.Lease) bool { return !slices.Contains(names, lease.Name) })
		if err != nil || len(leases) == 0 {
			return nil, err
		}
		leader, err := cluster.LeaderOf(ctx, leases)
		renewed := slices.ContainsFunc(leases, func(lease *coordinationv1.Lease) bool { return isRenewal(lease, earlier) })
		earlier = leases
		switch {
		case err != nil:
			return nil, err
		case leader != "" && (renewed || time.Since(began) > expiryTime):
			return leases, fmt.Errorf("%w (%s), and would put everything back: first `helm uninstall` it or, if it runs in the "+
				"cluster's own CoreDNS, use --corefile-only; then wait until it has stopped", ErrStillRuns, leader)
		case leader == "" && time.Since(began) > takeoverTime:
			return leases, nil
		case !run.Sleep(ctx, takeoverTime/5):
			return nil, ctx.Err()
		}
	}
}

func isRenewal(lease *coordinationv1.Lease, earlier []*coordinationv1.Lease) bool {
	return ptr.Deref(lease.Spec.HolderIdentity, "") != "" && slices.ContainsFunc(earlier, func(before *coordinationv1.Lease) bool {
		return before.UID == lease.UID && before.ResourceVersion != lease.ResourceVersion
	})
}
