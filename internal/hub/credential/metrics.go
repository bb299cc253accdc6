package credential

import "github.com/prometheus/client_golang/prometheus"

// State is what the metrics report of a member's access to the hub.
type State struct {
	Fault  Fault
	Claims Claims
}

type collector struct {
	fault, remaining *prometheus.Desc
	state            func() *State
}

// NewCollector returns the gauges that the plugin and the controller both have. state returns nil while no hub is in use.
func NewCollector(prefix string, state func() *State) prometheus.Collector {
	return collector{
		fault: prometheus.NewDesc(prefix+"hub_fault", "1 for what keeps this replica from using the hub.", []string{"cause"}, nil),
		remaining: prometheus.NewDesc(
			prefix+"hub_credential_remaining_ratio",
			"How much is left of the life of the hub's token, from 1 to 0.",
			nil,
			nil,
		),
		state: state,
	}
}

func (c collector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- c.fault
	descriptions <- c.remaining
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	state := c.state()
	if state == nil {
		return
	}
	for _, fault := range Faults {
		value := 0.0
		if fault == state.Fault {
			value = 1
		}
		metrics <- prometheus.MustNewConstMetric(c.fault, prometheus.GaugeValue, value, string(fault))
	}
	if !state.Claims.Ends.IsZero() {
		metrics <- prometheus.MustNewConstMetric(c.remaining, prometheus.GaugeValue, state.Claims.Remaining())
	}
}
