package hubpool

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/hub/clusterstate"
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

// run reads the cluster state until ctx ends. If that is missing or may not be read, the cluster is taken not to run our controller.
func (r *rivalCheck) run(ctx context.Context) {
	for ok := true; ok; ok = run.Sleep(ctx, checkRivalEvery) {
		readCtx, cancel := context.WithTimeout(ctx, kube.AwaitTimeout)
		stored, err := r.cluster.CoreV1().ConfigMaps(r.cluster.Namespace).Get(readCtx, marks.ClusterState, metav1.GetOptions{})
		cancel()
		if err == nil || kube.Gone(err) || kube.Denied(err) {
			var state clusterstate.State
			if err == nil {
				state = clusterstate.ParseState(stored.Data[clusterstate.StateKey])
			}
			r.hasRival.Store(state.ClusterID == r.clusterID && state.Rival != nil)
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
