package survey

import (
	"context"
	"time"

	"github.com/clusterset/clusterset/internal/controller/members"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
)

// Controller is what our controller's Lease says of it.
type Controller struct {
	HasRun    bool // it has a Lease here
	Namespace string
	Leader    string
	Seen      members.Handover // by its latest leader
}

// ReadController reads that Lease.
func ReadController(ctx context.Context, cluster *kube.Client) (Controller, error) {
	leases, err := Leases(ctx, cluster, marks.ControllerLease)
	if len(leases) == 0 {
		return Controller{}, err
	}
	seen := members.ReadHandover(leases[0].Annotations[marks.Handover])
	return Controller{HasRun: true, Namespace: leases[0].Namespace, Leader: LeaderOf(leases), Seen: seen}, nil
}

// Leases returns the Leases of ours that have the name, in any namespace.
func Leases(ctx context.Context, cluster *kube.Client, name string) ([]*coordinationv1.Lease, error) {
	return kube.ListIfAllowed[*coordinationv1.Lease](ctx, cluster.Leases(marks.Ours).Named(name))
}

// LeaderOf returns the holder of the first of the Leases that has not run out, or "".
func LeaderOf(leases []*coordinationv1.Lease) string {
	for _, lease := range leases {
		spec := lease.Spec
		life := time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0)) * time.Second
		holder := ptr.Deref(spec.HolderIdentity, "")
		if holder != "" && spec.RenewTime != nil && time.Since(spec.RenewTime.Time) < life {
			return lease.Namespace + "/" + holder
		}
	}
	return ""
}
