package hubpool

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model/marks"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const checkRivalEvery = 2 * time.Second

// rivalCheck keeps the plugin off the hub for as long as our controller stays off it, having seen another cluster use the ID.
// Two clusters with one ID would release each other's holds.
type rivalCheck struct {
	cluster   *kube.Client
	clusterID string

	checked, hasRival atomic.Bool
}

// run takes a Lease that is missing, or that the plugin may not read, for a cluster without our controller.
func (r *rivalCheck) run(ctx context.Context) {
	for ok := true; ok; ok = run.Sleep(ctx, checkRivalEvery) {
		readCtx, cancel := context.WithTimeout(ctx, kube.AwaitTimeout)
		lease, err := r.cluster.CoordinationV1().Leases(r.cluster.Namespace).Get(readCtx, marks.ControllerLease, metav1.GetOptions{})
		cancel()
		if err == nil || kube.Gone(err) || kube.Denied(err) {
			r.hasRival.Store(err == nil && hub.HasRival(lease.Annotations[marks.Handover], r.clusterID))
			r.checked.Store(true)
		}
	}
}

// err says why this member must not write to the hub, or is nil.
func (r *rivalCheck) err() error {
	switch {
	case !r.checked.Load():
		return kube.ErrNotSynced
	case r.hasRival.Load():
		what, fix := credential.IDTaken.Explain()
		return reconcile.Problemf(outcome.ReasonSameID, "%s, and assigns no address: %s", what, fix)
	}
	return nil
}
