package reconcile

import (
	"context"
	"crypto/rand"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const (
	leaseDuration = 10 * time.Second
	renewDeadline = 6 * time.Second
	// A follower reads the Lease every readEvery, so that it takes a free one quickly. The leader writes it every renewEvery.
	readEvery  = time.Second
	renewEvery = leaseDuration / 4
	// yieldAfter is how long a leader may be unable to work before it offers its Lease. It is long enough for a start or a reload.
	yieldAfter = 3 * time.Second
)

// Elector is one replica's candidacy for a Lease. The Lease only saves wasted work: nothing stops a leader
// that has lost it from writing, so each write must be conditional on what its writer read.
//
// A leader that cannot work says so in a label on the Lease, and any replica that can work then takes the Lease over.
// If none can, the leader stays, so that one replica tells users what is wrong.
type Elector struct {
	identity string
	lease    model.Key
	lock     *leaseLock
	onChange func(leading bool)

	mu sync.Mutex
	// term is nil until this replica has first been elected.
	term    context.Context
	endTerm context.CancelFunc
	// blockedSince is zero while this replica can work.
	blockedSince time.Time
}

// NewElector returns a candidate for the Lease. It calls onChange when this replica starts and stops leading.
func NewElector(client coordinationclient.LeasesGetter, lease model.Key, onChange func(leading bool)) *Elector {
	// The host's name is only for people to read. The random part tells replicas apart.
	host, _ := os.Hostname()
	e := &Elector{identity: host + "_" + strings.ToLower(rand.Text()[:8]), lease: lease, onChange: onChange, blockedSince: time.Now()}
	e.lock = &leaseLock{elector: e, LeaseLock: resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: lease.Namespace, Name: lease.Name},
		Client:     client,
		LockConfig: resourcelock.ResourceLockConfig{Identity: e.identity},
	}}
	return e
}

// Identity names this replica.
func (e *Elector) Identity() string { return e.identity }

// Run stands for election until ctx ends, and then gives the Lease up.
//
// client-go has one period for both reading and renewing. So one of its electors waits for the Lease, and a slower one then keeps it.
func (e *Elector) Run(ctx context.Context) {
	for ctx.Err() == nil {
		waiting, elected := context.WithCancel(ctx)
		leaderelection.RunOrDie(waiting, e.config(readEvery, func(context.Context) { elected() }))
		elected()

		leading, endTerm := context.WithCancel(ctx)
		e.mu.Lock()
		e.endTerm = endTerm
		e.mu.Unlock()
		leaderelection.RunOrDie(leading, e.config(renewEvery, e.lead))
		endTerm()
	}
	// If this fails, the Lease lapses instead.
	_ = kube.RetryLostRaces(func() error { return kube.IgnoreGone(e.lock.release(context.WithoutCancel(ctx))) })
}

func (e *Elector) config(period time.Duration, onElected func(term context.Context)) leaderelection.LeaderElectionConfig {
	return leaderelection.LeaderElectionConfig{
		Lock:          e.lock,
		LeaseDuration: leaseDuration,
		RenewDeadline: renewDeadline,
		RetryPeriod:   period,
		Callbacks:     leaderelection.LeaderCallbacks{OnStartedLeading: onElected, OnStoppedLeading: func() {}},
	}
}

func (e *Elector) lead(term context.Context) {
	e.mu.Lock()
	e.term = term
	e.mu.Unlock()
	e.onChange(true)
	<-term.Done()
	e.onChange(false)
}

// Term implements Leadership.
func (e *Elector) Term() (context.Context, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.term != nil && e.term.Err() == nil {
		return e.term, nil
	}
	if problem := e.lock.problem.Load(); problem != nil {
		return nil, problem
	}
	return nil, nil
}

// SetBlocked implements Leadership.
func (e *Elector) SetBlocked(blocked bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !blocked {
		e.blockedSince = time.Time{}
	} else if e.blockedSince.IsZero() {
		e.blockedSince = time.Now()
	}
}

// ability reports whether this replica can work, and whether it has been unable to for long enough to offer its Lease.
func (e *Elector) ability() (able, yielding bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	able = e.blockedSince.IsZero()
	return able, !able && time.Since(e.blockedSince) > yieldAfter
}

// deposed ends this replica's term, if it has one. client-go would go on leading until its renewal deadline.
func (e *Elector) deposed() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.endTerm != nil {
		e.endTerm()
	}
}
