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
	"github.com/clusterset/clusterset/internal/model/marks"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
)

// Controller is what our controller's Lease and the cluster state say of it.
type Controller struct {
	// HasRun is true if the controller has a Lease in this cluster. Leader is "" unless a replica holds that Lease now.
	HasRun    bool
	Namespace string
	Leader    string
	// Seen is what the latest leader has published.
	Seen       clusterstate.State
	DrainsHere clusterstate.DrainsHere
	// Stored is the cluster state's ConfigMap. It is nil if there is none, if the user may not read it, or if the leader does not use it.
	Stored *corev1.ConfigMap
}

// Orders lists the latest drains and undrains that bear on this cluster. It needs no hub.
func (c Controller) Orders() []clusterstate.Order {
	return clusterstate.Orders(c.Seen.HubOrders(), c.DrainsHere.Drains)
}

// ReadController reads the controller's Lease and the cluster state. It returns a zero Controller if the user may not list Leases.
func ReadController(ctx context.Context, s install.Target) (Controller, error) {
	leases, err := leasesIfAllowed(ctx, s, marks.ControllerLease)
	if len(leases) == 0 {
		return Controller{}, err
	}
	controller := Controller{HasRun: true, Namespace: leases[0].Namespace}
	stored, err := s.Cluster.CoreV1().ConfigMaps(controller.Namespace).Get(ctx, marks.ClusterState, metav1.GetOptions{})
	switch {
	case err == nil:
		controller.Stored = stored
	case apierrors.IsForbidden(err):
		s.Warn("what the controller knows of the members is not shown: %v", err)
	case !kube.Gone(err):
		return Controller{}, err
	}
	data := clusterstate.Data(leases[0], controller.Stored)
	if clusterstate.IsOnLease(leases[0]) {
		controller.Stored = nil
	}
	controller.Seen = clusterstate.ParseState(data[clusterstate.StateKey])
	controller.DrainsHere = clusterstate.ParseDrainsHere(data[clusterstate.DrainsKey])
	controller.Leader, err = s.Cluster.LeaderOf(ctx, leases)
	return controller, err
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
	// takeoverTime is long enough to see a follower take a Lease that is free.
	takeoverTime = 2500 * time.Millisecond
	// expiryTime is long enough for the Lease of a leader that has just died to lapse.
	expiryTime = 15 * time.Second
)

// ErrStillRuns says that a replica would undo a removal.
var ErrStillRuns = errors.New("an allocator still runs, or the controller does")

// AwaitStopped returns some leader-election Leases once no replica holds or takes one, and ErrStillRuns if one is renewed.
// It waits for a Lease to lapse, since a leader whose access was removed first cannot give its own up.
func AwaitStopped(ctx context.Context, cluster *kube.Client, names ...string) (leases []*coordinationv1.Lease, err error) {
	began := time.Now()
	err = wait.PollUntilContextCancel(ctx, takeoverTime/5, true, func(ctx context.Context) (stopped bool, err error) {
		earlier := leases
		leases, err = kube.List[*coordinationv1.Lease](ctx, cluster.Leases(marks.Ours))
		leases = slices.DeleteFunc(leases, func(lease *coordinationv1.Lease) bool { return !slices.Contains(names, lease.Name) })
		if err != nil || len(leases) == 0 {
			return true, err
		}
		leader, err := cluster.LeaderOf(ctx, leases)
		renewed := slices.ContainsFunc(leases, func(lease *coordinationv1.Lease) bool { return isRenewal(lease, earlier) })
		if leader != "" && (renewed || time.Since(began) > expiryTime) {
			return false, fmt.Errorf("%w (%s), and would put everything back: first `helm uninstall` it or, if it runs in the "+
				"cluster's own CoreDNS, use --corefile-only; then wait until it has stopped", ErrStillRuns, leader)
		}
		return leader == "" && time.Since(began) > takeoverTime, err
	})
	return leases, err
}

func isRenewal(lease *coordinationv1.Lease, earlier []*coordinationv1.Lease) bool {
	return ptr.Deref(lease.Spec.HolderIdentity, "") != "" && slices.ContainsFunc(earlier, func(before *coordinationv1.Lease) bool {
		return before.UID == lease.UID && before.ResourceVersion != lease.ResourceVersion
	})
}
