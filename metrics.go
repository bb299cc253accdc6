package clusterset

import (
	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/dns/answer"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/coredns/coredns/plugin"
	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const metricPrefix = plugin.Namespace + "_" + pluginName + "_"

type result uint8

const (
	resultAnswer result = iota
	resultNoData
	resultNXDomain
	resultServFail
	resultRefused
)

var results = [...]string{"answer", "nodata", "nxdomain", "servfail", "refused"}

// answers holds the counter for every kind and result, so that counting a query is one atomic add.
var answers = func() (counters [len(answer.Kinds)][len(results)]prometheus.Counter) {
	vector := promauto.NewCounterVec(prometheus.CounterOpts{
		Name: metricPrefix + "answers_total", Help: "Replies, by the kind of name asked for and the result.",
	}, []string{"kind", "result"})
	for i, kind := range answer.Kinds {
		for j, result := range results {
			counters[i][j] = vector.WithLabelValues(kind, result)
		}
	}
	return counters
}()

func countAnswer(kind answer.Kind, result result) { answers[kind][result].Inc() }

func resultOf(reply *dns.Msg) result {
	switch {
	case reply.Rcode == dns.RcodeServerFailure:
		return resultServFail
	case reply.Rcode == dns.RcodeNameError:
		return resultNXDomain
	case len(reply.Ns) > 0:
		return resultNoData
	}
	return resultAnswer
}

var (
	importsGauge   = describe("imports", "Imports being served, by type.", "type")
	endpointsGauge = describe("endpoints", "Endpoint addresses of those imports, by state.", "state")
	droppedGauge   = describe("dropped_parts", "Parts of those imports and their slices that are unusable, by reason.", "reason")
	syncedGauge    = describe("synced", "1 once the source has been read whole; 0 before, and while answering from saved state.")
	sourceUpGauge  = describe("source_up", "1 while the API server can be watched, or every manifest can be read.")
	dataAgeGauge   = describe("data_age_seconds", "Time since the data was last known to be current; 0 while it is.")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(metricPrefix+name, help, labels, nil)
}

// viewCollector reads the gauges off the snapshots when scraped. Over several views it sums the counts and gives the worst state.
type viewCollector struct{}

func init() { prometheus.MustRegister(viewCollector{}) }

func (viewCollector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{importsGauge, endpointsGauge, droppedGauge, syncedGauge, sourceUpGauge, dataAgeGauge} {
		descriptions <- description
	}
}

func (viewCollector) Collect(metrics chan<- prometheus.Metric) {
	in := serving.Load()
	if in == nil {
		return
	}
	views := in.backend.Views()
	gauge := func(description *prometheus.Desc, value float64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, labels...)
	}
	sum := func(description *prometheus.Desc, label string, count func(*cache.Totals) int) {
		total := 0
		for _, v := range views {
			total += count(&v.Load().Totals)
		}
		gauge(description, float64(total), label)
	}
	sum(importsGauge, "clustersetip", func(t *cache.Totals) int { return t.ClusterSetIP })
	sum(importsGauge, "headless", func(t *cache.Totals) int { return t.Headless })
	sum(endpointsGauge, "ready", func(t *cache.Totals) int { return t.Ready })
	sum(endpointsGauge, "unready", func(t *cache.Totals) int { return t.Unready })
	for i, reason := range model.DropReasons {
		sum(droppedGauge, string(reason), func(t *cache.Totals) int { return t.Dropped[i] })
	}

	synced, up, age := 1.0, 1.0, 0.0
	for _, v := range views {
		if v.Load().Phase != model.Live {
			synced = 0
		}
		if !v.Current() {
			up = 0
		}
		age = max(age, v.Age().Seconds())
	}
	gauge(syncedGauge, synced)
	gauge(sourceUpGauge, up)
	gauge(dataAgeGauge, age)
}
