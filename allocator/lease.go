package allocator

import (
	"context"
	"crypto/rand"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/logs"
	"github.com/clusterset/clusterset/internal/marks"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const (
	leaseDuration = 10 * time.Second
	renewDeadline = 6 * time.Second
	renewEvery    = time.Second
	leaseTimeout  = 3 * time.Second // for one request, so that a hung one does not outlast the Lease
)

// Lease elects the replica that writes. It is apart from the Allocator so that leadership can outlive a change of settings.
type Lease struct {
	identity string
	lock     *watchedLock
	log      logs.Logger
	current  atomic.Pointer[context.Context]
}

// NewLease returns a candidate for the Lease in the client's namespace.
func NewLease(cluster *kube.Client, log logs.Logger) *Lease {
	host, _ := os.Hostname() // only for people to read; the random part tells replicas apart
	identity := host + "_" + strings.ToLower(rand.Text()[:8])
	return &Lease{identity: identity, log: log, lock: &watchedLock{Interface: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: cluster.Namespace, Name: marks.Lease},
		Client:     cluster.CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
		Labels:     marks.Labels(),
	}}}
}

// Run stands for election until ctx ends, and then gives the Lease up.
func (l *Lease) Run(ctx context.Context) {
	exposeOutcomes()
	for ctx.Err() == nil {
		leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
			Lock: l.lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: renewEvery, ReleaseOnCancel: true,
			Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: l.lead, OnStoppedLeading: func() {}},
		})
	}
}

func (l *Lease) lead(term context.Context) {
	l.log.Infof("This replica, %s, now assigns addresses", l.identity)
	l.current.Store(&term)
	leader.Inc()
	<-term.Done()
	leader.Dec()
	l.log.Infof("This replica no longer assigns addresses")
}

func (l *Lease) term() (context.Context, error) {
	if term := l.current.Load(); term != nil && (*term).Err() == nil {
		return *term, nil
	}
	if denial := l.lock.denial.Load(); denial != nil {
		return nil, leaseDenied{denial}
	}
	return nil, nil // another replica leads
}

// leaseDenied is the one problem that a replica reports without leading.
type leaseDenied struct{ *problem }

func (d leaseDenied) Unwrap() error { return d.problem }

// watchedLock notices denied access, which the elector would only log, and bounds each request.
type watchedLock struct {
	resourcelock.Interface
	denial atomic.Pointer[problem]
}

func (w *watchedLock) Get(ctx context.Context) (record *resourcelock.LeaderElectionRecord, raw []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	record, raw, err = w.Interface.Get(ctx)
	// Reading proves nothing about writing, but a Lease that another replica holds needs no write from us.
	if kube.Denied(err) || (err == nil && record.HolderIdentity != "" && time.Since(record.RenewTime.Time) < leaseDuration) {
		w.note(err)
	}
	return record, raw, err
}

func (w *watchedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return w.write(ctx, record, w.Interface.Create)
}

func (w *watchedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return w.write(ctx, record, w.Interface.Update)
}

func (w *watchedLock) write(ctx context.Context, record resourcelock.LeaderElectionRecord, send func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	err := send(ctx, record)
	w.note(err)
	return err
}

func (w *watchedLock) note(err error) {
	switch {
	case kube.Denied(err):
		w.denial.Store(problemf(reasonDenied, "%v; grant get, create and update on the Lease %s", err, w.Describe()))
	case kube.Gone(err) && strings.HasPrefix(err.Error(), "namespaces "):
		w.denial.Store(problemf(reasonAssignmentError, "cannot create the Lease %s: %v; create the namespace, or name another in the kubeconfig context", w.Describe(), err))
	default:
		w.denial.Store(nil)
	}
}
