package reconcile

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const (
	// ReasonNoNamespace is the reason of the Problem that the Lease's namespace does not exist.
	ReasonNoNamespace = "LeaseNamespaceMissing"

	leaseTimeout = 3 * time.Second // for one request, so that a hung one does not outlast the Lease
)

// leaseLock is client-go's lock on a Lease, with three additions: it notices denied access, which the elector would
// only log; it passes the Lease from a blocked replica to one that can work; and it reads in place of most renewals.
type leaseLock struct {
	leases  coordinationclient.LeaseInterface
	key     model.Key
	elector *Elector

	lease   *coordinationv1.Lease // as last read or written
	sent    renewal               // the latest that was stored
	problem atomic.Pointer[Problem]
}

// renewal is one write of the Lease.
type renewal struct {
	lease *coordinationv1.Lease
	gist  string // of its handover
	at    time.Time
}

func (l *leaseLock) Identity() string { return l.elector.identity }

func (l *leaseLock) Describe() string { return l.key.String() }

func (l *leaseLock) RecordEvent(string) {}

func (l *leaseLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	lease, err := l.leases.Get(ctx, l.key.Name, metav1.GetOptions{})
	if kube.Denied(err) {
		l.note(err)
	}
	if err != nil {
		return nil, nil, err
	}
	record := resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec)
	l.observe(lease, record)
	l.lease = lease
	if l.mayTakeOver(lease, record.HolderIdentity) {
		record.HolderIdentity = "" // so that client-go takes the Lease for free
	}
	raw, err := json.Marshal(record)
	return record, raw, err
}

// observe acts on who holds the Lease.
func (l *leaseLock) observe(lease *coordinationv1.Lease, record *resourcelock.LeaderElectionRecord) {
	held := record.HolderIdentity != ""
	ours := record.HolderIdentity == l.Identity()
	if !ours && l.elector.Handover != nil {
		l.elector.Handover.Load(lease.Annotations[marks.Handover], !held)
	}
	// Reading proves nothing about writing, but a Lease that someone keeps renewing needs no write from us.
	renewed := l.lease != nil && l.lease.ResourceVersion != lease.ResourceVersion
	if held && renewed {
		l.note(nil)
	}
	if held && !ours {
		l.elector.deposed()
	}
}

// mayTakeOver reports whether another replica holds the Lease and cannot work, while this one can.
func (l *leaseLock) mayTakeOver(lease *coordinationv1.Lease, holder string) bool {
	able, _ := l.elector.ability()
	return able && holder != l.Identity() && lease.Annotations[marks.BlockedLeader] == holder
}

func (l *leaseLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: l.key.Namespace, Name: l.key.Name}}
	return l.send(ctx, l.renewalOf(lease, record))
}

func (l *leaseLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if l.lease == nil {
		return errors.New("the Lease has not been read")
	}
	// When it gives the Lease up, client-go does not look at who holds it now.
	holder := resourcelock.LeaseSpecToLeaderElectionRecord(&l.lease.Spec).HolderIdentity
	if record.HolderIdentity == "" && holder != l.Identity() {
		return nil
	}
	next := l.renewalOf(l.lease.DeepCopy(), record)
	if holder == l.Identity() && l.canWait(next) {
		return l.confirm(ctx)
	}
	return l.send(ctx, next)
}

// canWait reports whether a renewal is early, and has no news.
func (l *leaseLock) canWait(next renewal) bool {
	if next.at.Sub(l.sent.at) > renewEvery-readEvery/2 || next.gist != l.sent.gist {
		return false
	}
	// Others write on the Lease too, so the rest is compared with what it has now.
	stored := l.lease.DeepCopy()
	stored.Spec.RenewTime = next.lease.Spec.RenewTime
	if stored.Annotations[marks.Handover] == l.sent.lease.Annotations[marks.Handover] {
		setHandover(stored, next.lease.Annotations[marks.Handover])
	}
	return equality.Semantic.DeepEqual(stored, next.lease)
}

// confirm stands in for a renewal. It reads what others have written, and fails if the Lease is no longer this replica's.
func (l *leaseLock) confirm(ctx context.Context) error {
	record, _, err := l.Get(ctx)
	if err == nil && record.HolderIdentity != l.Identity() {
		return errors.New("the Lease has another holder")
	}
	return err
}

func (l *leaseLock) renewalOf(lease *coordinationv1.Lease, record resourcelock.LeaderElectionRecord) renewal {
	next := renewal{lease: lease, at: time.Now()}
	// The server keeps microseconds, and client-go's own copy of the time has more.
	record.AcquireTime.Time = record.AcquireTime.Truncate(time.Microsecond)
	lease.Spec = resourcelock.LeaderElectionRecordToLeaseSpec(&record)
	for key, value := range marks.Labels() {
		metav1.SetMetaDataLabel(&lease.ObjectMeta, key, value)
	}
	if l.elector.Handover != nil {
		var state string
		state, next.gist = l.elector.Handover.Save()
		setHandover(lease, state)
	}
	delete(lease.Annotations, marks.BlockedLeader)
	_, yielding := l.elector.ability()
	if yielding {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, marks.BlockedLeader, l.Identity())
	}
	return next
}

func setHandover(lease *coordinationv1.Lease, state string) {
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, marks.Handover, state)
	if state == "" {
		delete(lease.Annotations, marks.Handover)
	}
}

func (l *leaseLock) send(ctx context.Context, next renewal) error {
	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	stored, err := kube.Save(ctx, l.leases, next.lease)
	if err == nil {
		l.lease = stored
		l.sent = next
	}
	l.note(err)
	return err
}

func (l *leaseLock) note(err error) {
	switch {
	case kube.OverQuota(err):
		l.problem.Store(Problemf(ReasonOverQuota, "%v; raise that ResourceQuota", err))
	case kube.Denied(err):
		l.problem.Store(Problemf(ReasonAccessDenied, "%v; grant get, create and update on the Lease %s", err, l.key))
	case kube.Gone(err) && strings.HasPrefix(err.Error(), "namespaces "):
		const fix = "create the namespace, or name another in the kubeconfig context"
		l.problem.Store(Problemf(ReasonNoNamespace, "cannot create the Lease %s: %v; %s", l.key, err, fix))
	default:
		l.problem.Store(nil)
	}
}

// err says what keeps every replica from leading, or is nil.
func (l *leaseLock) err() error {
	problem := l.problem.Load()
	if problem == nil {
		return nil
	}
	return problem
}
