package outcome

import (
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/pool"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const metricPrefix = "coredns_clusterset_"

// Outcome is a value of the label of allocations_total.
type Outcome string

// These are the outcomes that are not failures.
const (
	Assigned Outcome = "assigned"
	Restored Outcome = "restored"
	Adopted  Outcome = "adopted"
	Released Outcome = "released"
	Conflict Outcome = "conflict"
)

// failures maps the reason of each problem that keeps an import from having its address to the outcome that counts it.
var failures = map[string]Outcome{
	ReasonPoolFull:  "pool_full",
	ReasonNoFamily:  "no_family",
	ReasonDenied:    "denied",
	ReasonOverQuota: "denied",
	ReasonReplaced:  "replaced",
	ReasonOverlap:   "error",
	ReasonNoLedger:  "error",
	ReasonHubDown:   "error",
	ReasonHubPool:   "error",
	ReasonHubRecord: "error",
	ReasonNameTaken: "error",
	ReasonFailed:    "error",
}

var (
	outcomes = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: metricPrefix + "allocations_total",
		Help: "Allocation steps and failures, by outcome.",
	}, []string{"outcome"})
	assignSeconds = promauto.NewHistogram(prometheus.HistogramOpts{
		Name:    metricPrefix + "allocation_duration_seconds",
		Help:    "Time from seeing an import without an address to storing one.",
		Buckets: prometheus.ExponentialBuckets(0.005, 2.5, 12),
	})
	// Leader counts the Leases that the process holds.
	Leader = promauto.NewGauge(prometheus.GaugeOpts{
		Name: metricPrefix + "allocator_leader",
		Help: "1 while this replica holds the allocator's Lease.",
	})
	poolSize        = poolGauge("pool_size", "Addresses that the pool can give.")
	poolUsed        = poolGauge("pool_used", "Addresses of the pool that are in use.")
	poolQuarantined = poolGauge("pool_quarantined", "Addresses of the pool that are in quarantine.")
)

func poolGauge(name, help string) *prometheus.GaugeVec {
	return promauto.NewGaugeVec(prometheus.GaugeOpts{Name: metricPrefix + name, Help: help}, []string{"family"})
}

// Count counts the outcome once.
func (o Outcome) Count() { outcomes.WithLabelValues(string(o)).Inc() }

// CountUnless counts the outcome if err is nil, and returns err.
func (o Outcome) CountUnless(err error) error {
	if err == nil {
		o.Count()
	}
	return err
}

// CountFailure counts a problem, if its reason is one that keeps an import from having its address.
func CountFailure(reason string) {
	failure, counted := failures[reason]
	if counted {
		failure.Count()
	}
}

// ObserveAssignment records how long an import has waited for its address.
func ObserveAssignment(since time.Time) { assignSeconds.Observe(time.Since(since).Seconds()) }

// Expose starts each counter at zero, so that a rate sees its first step.
func Expose() {
	for _, outcome := range []Outcome{Assigned, Restored, Adopted, Released, Conflict} {
		outcomes.WithLabelValues(string(outcome))
	}
	for _, failure := range failures {
		outcomes.WithLabelValues(string(failure))
	}
}

// MeterPool adds a pool to the gauges if sign is 1, and takes it off if sign is -1. They sum over all the allocators in the process.
func MeterPool(ranges pool.Pool, sign float64) {
	for _, family := range model.Families {
		size := ranges.Of(family).Size()
		if size > 0 {
			poolSize.WithLabelValues(family.String()).Add(sign * size)
			poolUsed.WithLabelValues(family.String())
			poolQuarantined.WithLabelValues(family.String())
		}
	}
}

// MeterClaim adds a claim, which may be nil, to the gauges if sign is 1, and takes it off if sign is -1.
func MeterClaim(ranges pool.Pool, claim *ledger.Claim, sign float64) {
	if claim == nil || !ranges.Contains(claim.Addr) {
		return
	}
	gauge := poolUsed
	if claim.State == ledger.Quarantined {
		gauge = poolQuarantined
	}
	gauge.WithLabelValues(model.FamilyOf(claim.Addr).String()).Add(sign)
}

var hubState atomic.Pointer[func() *credential.State]

func init() {
	prometheus.MustRegister(credential.NewCollector(metricPrefix, func() *credential.State {
		state := hubState.Load()
		if state == nil {
			return nil
		}
		return (*state)()
	}))
}

// MeterHub makes the hub's gauges show what state returns, until stop is called or a later call replaces the function.
func MeterHub(state func() *credential.State) (stop func()) {
	hubState.Store(&state)
	return func() { hubState.CompareAndSwap(&state, nil) }
}
