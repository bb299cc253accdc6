package controller

import (
	"cmp"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/controller/health"
	"github.com/clusterset/clusterset/internal/controller/probes"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/exportstatus"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const metricPrefix = "clusterset_controller_"

// These are the values of the label "result" of syncs_total.
const (
	resultDone     = "done"
	resultOutdated = "outdated"
	resultFailed   = "failed"
)

type metrics struct {
	registry *prometheus.Registry
	syncs    *prometheus.CounterVec
}

// Metrics returns the controller's metrics. The gauges are read off its caches when they are scraped.
func (c *Controller) Metrics() prometheus.Gatherer { return c.metrics.registry }

func newMetrics(c *Controller) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	gauge := func(name, help string, labels prometheus.Labels, value func() float64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: metricPrefix + name, Help: help, ConstLabels: labels}, value)
	}
	gauge("leader", "1 while this replica holds the controller's Lease.", nil, func() float64 { return oneIf(c.stored.Leading()) })
	gauge("cluster_up", "1 while the cluster's own API server can be watched.", nil, func() float64 {
		return oneIf(c.clusterErr() == nil)
	})
	gauge("hub_up", "1 while the hub can be watched.", nil, func() float64 { return oneIf(c.hubCache.Err() == nil) })
	states := []string{exportstatus.StateInvalid, exportstatus.StateNotReady, exportstatus.StateConflict, exportstatus.StateReady}
	for _, state := range states {
		gauge("exports", "The cluster's ServiceExports, by state.", prometheus.Labels{"state": state}, func() float64 {
			return count(c.local.Exports, func(export *kube.ServiceExport) bool { return exportstatus.StateOf(export) == state })
		})
	}
	gauge("imports", "The ServiceImports that the controller has made.", nil, func() float64 {
		return count(c.current.Imports, func(imp *kube.ServiceImport) bool { return imported.IsOurs(imp) })
	})
	gauge("unreadable_records", "The hub's exports and slices that are damaged or of a later format.", nil, func() float64 {
		return float64(c.hubCache.Damaged())
	})
	for _, state := range []model.MemberState{model.MemberLive, model.MemberDrained, model.MemberSilent} {
		labels := prometheus.Labels{"state": state.String()}
		gauge("members", "The members that this one knows, itself included, by state on the hub.", labels, func() (total float64) {
			for _, memberHealth := range c.members.All() {
				// A member that is both drained and silent counts as silent.
				onHub := memberHealth.OnHub().State()
				total += oneIf(cmp.Or(onHub&model.MemberSilent, onHub) == state)
			}
			return total
		})
	}
	registry.MustRegister(
		credential.NewCollector(metricPrefix, c.access.State),
		probeCollector(c.members.Prober, c.stored.Leading),
		drainCollector(c.members),
		byLabel("ready_endpoints", "Imported endpoints that are ready, by source cluster.", "cluster", c.current.ReadyEndpoints),
		byLabel("checked_endpoints", "Other clusters' endpoints of the services that ask for checks, by result.", "result", c.checker.Counts),
		byLabel("excess_records", "A member's exports and slices that are left out, as it is past its limit.", "member", c.excess),
	)
	syncs := factory.NewCounterVec(prometheus.CounterOpts{
		Name: metricPrefix + "syncs_total",
		Help: "Syncs of one service, by stage and result.",
	}, []string{"stage", "result"})
	return &metrics{registry, syncs}
}

// excess has a count for every member, so that each series starts at zero.
func (c *Controller) excess() map[string]int {
	counts := map[string]int{}
	for member := range c.members.All() {
		counts[member] = 0
	}
	// Only the leader decides what is left out.
	if c.stored.Leading() {
		maps.Copy(counts, c.importer.Limits.Excess())
	}
	return counts
}

// byLabel returns a gauge with one series for each key of the counts.
func byLabel(name, help, label string, counts func() map[string]int) prometheus.CollectorFunc {
	gauge := prometheus.NewDesc(metricPrefix+name, help, []string{label}, nil)
	return func(metrics chan<- prometheus.Metric) {
		for value, count := range counts() {
			metrics <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, float64(count), value)
		}
	}
}

// probeCollector gives nothing on a replica that does not lead, as only the leader probes.
func probeCollector(prober *probes.Prober, leading func() bool) prometheus.CollectorFunc {
	reach := prometheus.NewDesc(metricPrefix+"member_reach", "1 for what the probes have found of a member.", []string{"member", "reach"}, nil)
	roundTrip := prometheus.NewDesc(
		metricPrefix+"member_round_trip_seconds",
		"Of a reachable member's latest answer.",
		[]string{"member"},
		nil,
	)
	return func(metrics chan<- prometheus.Metric) {
		if !leading() {
			return
		}
		for member, record := range prober.Records() {
			for _, finding := range []model.Reachability{model.Unprobed, model.Reachable, model.Unreachable} {
				metrics <- prometheus.MustNewConstMetric(reach, prometheus.GaugeValue, oneIf(record.Reach == finding), member, string(finding))
			}
			if record.Reach == model.Reachable {
				metrics <- prometheus.MustNewConstMetric(roundTrip, prometheus.GaugeValue, record.RoundTrip.Seconds(), member)
			}
		}
	}
}

// drainCollector gives the time at which each drain began. A drain that has no recorded time counts from the start of this replica.
func drainCollector(members *health.Members) prometheus.CollectorFunc {
	const help = "The Unix time at which a drain began. The service is empty for a whole member."
	gauge := prometheus.NewDesc(metricPrefix+"drain_start_time_seconds", help, []string{"member", "drained_service", "here"}, nil)
	started := time.Now().Unix()
	return func(metrics chan<- prometheus.Metric) {
		for _, drain := range members.Orders() {
			if !drain.Drained {
				continue
			}
			member, service, _ := strings.Cut(string(drain.Scope), "/")
			began := float64(cmp.Or(drain.Note.At, started))
			metrics <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, began, member, service, strconv.FormatBool(drain.Here))
		}
	}
}

// syncsOf returns one stage's counters. Each starts at zero, so that a rate sees its first step.
func (m *metrics) syncsOf(stage string) *prometheus.CounterVec {
	syncs := m.syncs.MustCurryWith(prometheus.Labels{"stage": stage})
	for _, result := range []string{resultDone, resultOutdated, resultFailed} {
		syncs.WithLabelValues(result)
	}
	return syncs
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func count[M any](cache *kube.Cache[M], counts func(*M) bool) (total float64) {
	for _, item := range cache.List() {
		total += oneIf(counts(item))
	}
	return total
}
