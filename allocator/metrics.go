package allocator

import (
	"github.com/clusterset/clusterset/internal/ledger"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/pool"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const metricPrefix = "coredns_clusterset_"

const (
	outcomeAssigned = "assigned"
	outcomeRestored = "restored"
	outcomeAdopted  = "adopted"
	outcomeReleased = "released"
	outcomeConflict = "conflict"
)

var outcomeOfReason = map[string]string{
	reasonPoolFull: "pool_full", reasonNoFamily: "no_family", reasonDenied: "denied", reasonReplaced: "replaced",
	reasonOverlap: "error", reasonNoLedger: "error", reasonHubDown: "error", reasonHubPool: "error",
	reasonHubRecord: "error", reasonNameTaken: "error", reasonAssignmentError: "error",
}

var (
	outcomes = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: metricPrefix + "allocations_total", Help: "Allocation steps and failures, by outcome.",
	}, []string{"outcome"})
	assignSeconds = promauto.NewHistogram(prometheus.HistogramOpts{
		Name: metricPrefix + "allocation_duration_seconds", Help: "Time from seeing an import without an address to storing one.",
		Buckets: prometheus.ExponentialBuckets(0.005, 2.5, 12),
	})
	leader = promauto.NewGauge(prometheus.GaugeOpts{
		Name: metricPrefix + "allocator_leader", Help: "1 while this replica holds the allocator's Lease.",
	})
	poolSize        = poolGauge("pool_size", "Addresses that the pool can give.")
	poolUsed        = poolGauge("pool_used", "Addresses of the pool that are in use.")
	poolQuarantined = poolGauge("pool_quarantined", "Addresses of the pool that are resting.")
)

func poolGauge(name, help string) *prometheus.GaugeVec {
	return promauto.NewGaugeVec(prometheus.GaugeOpts{Name: metricPrefix + name, Help: help}, []string{"family"})
}

// exposeOutcomes starts each counter at zero, so that a rate sees its first step.
func exposeOutcomes() {
	for _, outcome := range []string{outcomeAssigned, outcomeRestored, outcomeAdopted, outcomeReleased, outcomeConflict} {
		outcomes.WithLabelValues(outcome)
	}
	for _, outcome := range outcomeOfReason {
		outcomes.WithLabelValues(outcome)
	}
}

// poolMeter adds one allocator's share to the pool gauges, which sum over all in the process.
type poolMeter struct{ pool pool.Pool }

// size counts the pool in (sign 1) or out (sign -1).
func (m poolMeter) size(sign float64) {
	for _, family := range model.Families {
		if ranges := m.pool.Of(family); len(ranges) > 0 {
			poolSize.WithLabelValues(family.String()).Add(sign * ranges.Size())
			poolUsed.WithLabelValues(family.String())
			poolQuarantined.WithLabelValues(family.String())
		}
	}
}

// claim counts a claim, which may be nil, in or out.
func (m poolMeter) claim(claim *ledger.Claim, sign float64) {
	if claim == nil || !m.pool.Contains(claim.Addr) {
		return
	}
	gauge := poolUsed
	if claim.State == ledger.Resting {
		gauge = poolQuarantined
	}
	gauge.WithLabelValues(model.FamilyOf(claim.Addr).String()).Add(sign)
}
