package survey

import (
	"cmp"
	"fmt"
	"time"

	"github.com/clusterset/clusterset/internal/model"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Probe is the result of this cluster's probes of another member. Why is set unless the member's controllers are reachable.
type Probe struct {
	Reach     model.Reachability `json:"reach"`
	RoundTrip metav1.Duration    `json:"roundTrip,omitzero"`
	Why       string             `json:"why,omitempty"`
	// OnlyPods is true if the member is reachable because its pods answer, while its controllers do not.
	OnlyPods bool `json:"onlyPods,omitempty"`
	// ReturnsIn is how much longer an unreachable member that answers again is held back.
	ReturnsIn metav1.Duration `json:"returnsIn,omitzero"`
}

// Probes returns the result for each other member. There are none while the controller has no leader to keep them up to date.
func (c Controller) Probes() map[string]Probe {
	found := map[string]Probe{}
	for id := range c.Seen.Members {
		if c.Leader != "" && id != c.Seen.ClusterID {
			found[id] = c.probeOf(id)
		}
	}
	return found
}

func (c Controller) probeOf(id string) Probe {
	record := c.Seen.Probes[id]
	switch {
	case !c.Seen.Probing:
		return Probe{Reach: model.Unprobed, Why: "this cluster's controller makes no probes"}
	case record.Reach == model.Reachable && record.OnlyPods:
		why := "its pods answer, and its controllers do not: " + cmp.Or(record.Failure, "they are shutting down")
		return Probe{Reach: record.Reach, OnlyPods: true, Why: why}
	case record.Reach == model.Reachable:
		return Probe{Reach: record.Reach, RoundTrip: metav1.Duration{Duration: record.RoundTrip}}
	case record.Reach == model.Unreachable && record.ReturnsIn > 0:
		left := max(record.ReturnsIn.Round(time.Second), time.Second)
		why := fmt.Sprintf("it answers again, and gets its traffic back in %s if it keeps doing so", left)
		return Probe{Reach: record.Reach, ReturnsIn: metav1.Duration{Duration: left}, Why: why}
	case record.Reach == model.Unreachable:
		return Probe{Reach: record.Reach, Why: cmp.Or(record.Failure, "no reply")}
	case len(record.Addrs) == 0:
		return Probe{Reach: model.Unprobed, Why: "it publishes no address for probes"}
	}
	return Probe{Reach: model.Unprobed, Why: cmp.Or(record.Failure, "no probe has been answered yet")}
}

// String gives a table's cell, which for a reachable member is the round-trip time.
func (p Probe) String() string {
	switch {
	case p.OnlyPods:
		return "pods only"
	case p.ReturnsIn.Duration > 0:
		return "back in " + p.ReturnsIn.Duration.String()
	case p.Reach == model.Reachable:
		return fmt.Sprintf("%.1fms", p.RoundTrip.Seconds()*1000)
	}
	return string(p.Reach)
}

// Describe gives a phrase such as "reachable in 1.2ms".
func (p Probe) Describe() string {
	if p.Why == "" {
		return "reachable in " + p.String()
	}
	return fmt.Sprintf("%s (%s)", p.Reach, p.Why)
}

// ProbeFix is the advice for a member that does not answer.
const ProbeFix = "check that its controller runs, and that the network and any NetworkPolicy let our controller reach that address"
