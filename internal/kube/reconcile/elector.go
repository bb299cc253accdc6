package reconcile

import (
	"context"
	"crypto/rand"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/model"

	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
)

const (
	leaseDuration = 10 * time.Second
	renewDeadline = 6 * time.Second
	// Every replica reads the Lease each readEvery. The leader writes it each renewEvery, or as soon as it has news.
	readEvery  = time.Second
	renewEvery = leaseDuration / 2
	// yieldAfter is how long a leader may be blocked before it offers its Lease. It covers a start or a reload.
	yieldAfter = 3 * time.Second
)

// Elector is one replica's candidacy for a Lease. The Lease only saves wasted work: nothing stops a leader
// that has lost it from writing, so each write must be conditional on what its writer read.
//
// A leader that cannot work says so on the Lease, and any replica that can then takes it over.
// If none can, the leader stays, so that one replica tells users what is wrong.
type Elector struct {
	// These may be set before Run.
	Handover LeaseHandover

	identity string
	lease    model.Key
	lock     *leaseLock
	onChange func(leading bool)

	mu           sync.Mutex
	term         context.Context    // nil before the first
	endCampaign  context.CancelFunc // ends the term too
	blockedSince time.Time          // zero while this replica can work
}

// LeaseHandover is a little state that travels on the Lease. Whoever takes the Lease has read it first.
type LeaseHandover interface {
	// Save returns the state, and the gist of it. A change to the rest waits for the next renewal.
	Save() (state, gist string)
	// Load is given what another replica, or an earlier process, has saved. resigned says that it has given the Lease up.
	Load(saved string, resigned bool)
}

// NewElector returns a candidate for the Lease. onChange hears when it starts and stops leading.
func NewElector(client coordinationclient.LeasesGetter, lease model.Key, onChange func(leading bool)) *Elector {
	host, _ := os.Hostname() // only for people to read; the random part tells replicas apart
	e := &Elector{identity: host + "_" + strings.ToLower(rand.Text()[:8]), lease: lease, onChange: onChange, blockedSince: time.Now()}
	e.lock = &leaseLock{leases: client.Leases(lease.Namespace), key: lease, elector: e}
	return e
}

// Identity names this replica.
func (e *Elector) Identity() string { return e.identity }

// Run stands for election until ctx ends, and then gives the Lease up.
func (e *Elector) Run(ctx context.Context) {
	for ctx.Err() == nil {
		e.campaign(ctx)
	}
}

// campaign waits to be elected, and returns when the term is over.
func (e *Elector) campaign(ctx context.Context) {
	ctx, end := context.WithCancel(ctx)
	defer end()
	e.mu.Lock()
	e.endCampaign = end
	e.mu.Unlock()
	leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
		Lock:            e.lock,
		LeaseDuration:   leaseDuration,
		RenewDeadline:   renewDeadline,
		RetryPeriod:     readEvery,
		ReleaseOnCancel: true,
		Callbacks:       leaderelection.LeaderCallbacks{OnStartedLeading: e.lead, OnStoppedLeading: func() {}},
	})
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
	if e.leading() {
		return e.term, nil
	}
	return nil, e.lock.err()
}

func (e *Elector) leading() bool { return e.term != nil && e.term.Err() == nil }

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

// deposed ends the term at once. client-go would go on leading until its renewal deadline.
func (e *Elector) deposed() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.leading() {
		e.endCampaign()
	}
}
