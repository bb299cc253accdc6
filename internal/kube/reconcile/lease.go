package reconcile

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const (
	// ReasonNoNamespace is the reason of the Problem that the Lease's namespace does not exist.
	ReasonNoNamespace = "LeaseNamespaceMissing"

	// leaseTimeout bounds one request, so that a request that hangs does not outlast the Lease.
	leaseTimeout = 3 * time.Second
)

// leaseLock is client-go's LeaseLock. It also turns a refusal into a Problem, which client-go would only log,
// and lets a replica that can work take the Lease from one that cannot.
type leaseLock struct {
	resourcelock.LeaseLock
	elector *Elector
	// last is the Lease's record as it was last read or written.
	last resourcelock.LeaderElectionRecord
	// problem says what keeps every replica from leading, or is nil.
	problem atomic.Pointer[Problem]
}

func (l *leaseLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	record, raw, err := l.LeaseLock.Get(ctx)
	if kube.Denied(err) {
		l.note(err)
	}
	if err != nil {
		return nil, nil, err
	}
	wasRenewed := !l.last.RenewTime.IsZero() && !record.RenewTime.Equal(&l.last.RenewTime)
	l.last = *record
	if record.HolderIdentity == "" || record.HolderIdentity == l.Identity() {
		return record, raw, nil
	}
	l.elector.deposed()
	// A read does not show that this replica may write the Lease, but it need not while another replica renews it.
	if wasRenewed {
		l.note(nil)
	}
	// client-go takes a Lease without a holder at once. Its write still has the resourceVersion that was read here as a precondition.
	if able, _ := l.elector.ability(); able && l.isHolderBlocked(ctx) {
		record.HolderIdentity = ""
		raw, err = json.Marshal(record)
	}
	return record, raw, err
}

// isHolderBlocked reads the Lease again, since LeaseLock writes labels and does not return them.
func (l *leaseLock) isHolderBlocked(ctx context.Context) bool {
	lease, err := l.Client.Leases(l.LeaseMeta.Namespace).Get(ctx, l.LeaseMeta.Name, metav1.GetOptions{})
	return err == nil && lease.Labels[marks.BlockedLeader] == "true"
}

func (l *leaseLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.LeaseLock.Create)
}

func (l *leaseLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.LeaseLock.Update)
}

// release gives the Lease up if this replica holds it. client-go's ReleaseOnCancel would also clear the name of another holder.
func (l *leaseLock) release(ctx context.Context) error {
	if l.last.HolderIdentity != l.Identity() {
		return nil
	}
	if _, _, err := l.Get(ctx); err != nil || l.last.HolderIdentity != l.Identity() {
		return err
	}
	free := l.last
	free.HolderIdentity = ""
	return l.Update(ctx, free)
}

func (l *leaseLock) write(
	ctx context.Context,
	record resourcelock.LeaderElectionRecord,
	send func(context.Context, resourcelock.LeaderElectionRecord) error,
) error {
	// A write that was cut off could still arrive, and would make the next one fail its precondition.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseTimeout)
	defer cancel()
	_, yielding := l.elector.ability()
	l.Labels = labels.Merge(marks.Labels(), labels.Set{marks.BlockedLeader: strconv.FormatBool(yielding)})
	err := send(ctx, record)
	if err == nil {
		l.last = record
	}
	l.note(err)
	return err
}

func (l *leaseLock) note(err error) {
	switch {
	case kube.OverQuota(err):
		l.problem.Store(Problemf(ReasonOverQuota, "%v; raise that ResourceQuota", err))
	case kube.Denied(err):
		l.problem.Store(Problemf(ReasonAccessDenied, "%v; grant get, create and update on the Lease %s", err, l.Describe()))
	case kube.Gone(err) && strings.HasPrefix(err.Error(), "namespaces "):
		const fix = "create the namespace, or name another in the kubeconfig context"
		l.problem.Store(Problemf(ReasonNoNamespace, "cannot create the Lease %s: %v; %s", l.Describe(), err, fix))
	default:
		l.problem.Store(nil)
	}
}
