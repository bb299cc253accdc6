package clusterset

import (
	"github.com/clusterset/clusterset/internal/dns/backend"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/prometheus/client_golang/prometheus"
)

// serviceLabels avoid the names "namespace" and "service", which the Prometheus Operator gives to labels of the scraped pod.
var serviceLabels = []string{"service_namespace", "service_name"}

var lookupsCounter = describe("service_lookups_total", "Queries for a service's names, with the option service_metrics.", serviceLabels...)

// serviceCollector has the metrics that name services. It reads them off the snapshots, so a series ends when its import does.
type serviceCollector struct{}

func init() { prometheus.MustRegister(serviceCollector{}) }

func (serviceCollector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- lookupsCounter
}

func (serviceCollector) Collect(metrics chan<- prometheus.Metric) {
	in := serving.Load()
	if in == nil {
		return
	}
	for service, count := range in.lookups() {
		metrics <- prometheus.MustNewConstMetric(lookupsCounter, prometheus.CounterValue, float64(count), service.Namespace, service.Name)
	}
}

// lookups adds up the counts of the blocks that have service_metrics. Blocks that share a view also share its counters.
func (in *instance) lookups() map[model.Key]uint64 {
	counts, counted := map[model.Key]uint64{}, map[*backend.View]bool{}
	for _, h := range in.handlers {
		if !h.settings.ServiceMetrics || counted[h.view] {
			continue
		}
		counted[h.view] = true
		for service := range h.view.Load().All() {
			counts[service.Key] += service.Lookups().Load()
		}
	}
	return counts
}
