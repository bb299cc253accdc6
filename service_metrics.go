package clusterset

import (
	"slices"

	"github.com/clusterset/clusterset/internal/dns/backend"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/prometheus/client_golang/prometheus"
)

// serviceLabels avoid the names "namespace" and "service", which the Prometheus Operator gives to labels of the scraped pod.
var serviceLabels = []string{"service_namespace", "service_name"}

var (
	lookupsCounter = describe("service_lookups_total", "Queries for a service's names, with the option service_metrics.", serviceLabels...)
	noBackendGauge = describe("no_backend", "1 for a service that has no ready endpoint in any cluster that it can use.", serviceLabels...)
)

// maxWithoutBackend bounds the series that a fault of many services makes, since no option has asked for those.
const maxWithoutBackend = 100

// serviceCollector has the metrics that name services. It reads them off the snapshots, so a series ends when its import does.
type serviceCollector struct{}

func init() { prometheus.MustRegister(serviceCollector{}) }

func (serviceCollector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- lookupsCounter
	descriptions <- noBackendGauge
}

func (serviceCollector) Collect(metrics chan<- prometheus.Metric) {
	in := serving.Load()
	if in == nil {
		return
	}
	for service, count := range in.lookups() {
		metrics <- prometheus.MustNewConstMetric(lookupsCounter, prometheus.CounterValue, float64(count), service.Namespace, service.Name)
	}
	for _, service := range in.withoutBackend() {
		metrics <- prometheus.MustNewConstMetric(noBackendGauge, prometheus.GaugeValue, 1, service.Namespace, service.Name)
	}
}

// withoutBackend lists the first services that have no backend. It sorts them, so that every scrape of every replica has the same ones.
func (in *instance) withoutBackend() (services []model.Key) {
	for _, view := range in.backend.Views() {
		for service := range view.Load().All() {
			if service.NoBackend {
				services = append(services, service.Key)
			}
		}
	}
	slices.SortFunc(services, model.Key.Compare)
	services = slices.Compact(services)
	return services[:min(len(services), maxWithoutBackend)]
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
