package imported

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/traffic"
)

const choiceFormat = 1

// Choice is the annotation in which an import records which clusters get its traffic, since when, and why that last changed.
// It is a record for people. Nothing routes by it, and it outlasts the Events, which an API server keeps for an hour.
type Choice struct {
	Format   int      `json:"format"`
	Clusters []string `json:"clusters"`
	// Since is zero if the choice was made before any controller recorded it.
	Since time.Time `json:"since,omitzero"`
	// Previous and Cause describe the latest move. Cause is "" if the traffic has never moved.
	Previous []string `json:"previous,omitempty"`
	Cause    string   `json:"cause,omitempty"`
}

// ChoiceOf reads an import's Choice. It reports false if the import is nil, or has none that can be read.
func ChoiceOf(imp *kube.ServiceImport) (choice Choice, isRecorded bool) {
	if imp == nil || json.Unmarshal([]byte(imp.Annotations[marks.Choice]), &choice) != nil || choice.Format != choiceFormat {
		return Choice{}, false
	}
	return choice, true
}

// NextChoice returns the Choice for an import once a decision has been made for it. The existing import is nil if it is about to be
// created. exporters lists the clusters that export the service now.
func NextChoice(existing *kube.ServiceImport, decision traffic.Decision, exporters []string, now time.Time) Choice {
	next := Choice{Format: choiceFormat, Clusters: decision.Clusters(), Since: now.UTC().Truncate(time.Second)}
	if existing == nil {
		return next
	}
	previous, isRecorded := ChoiceOf(existing)
	if !isRecorded {
		// An import has no record while it has no order and a single exporter, which then has had all of its traffic.
		earlier := MemoryOf(existing).Members
		if len(earlier) != 1 || existing.Annotations[marks.Prefer] != "" {
			return Choice{Format: choiceFormat, Clusters: next.Clusters}
		}
		previous = Choice{Format: choiceFormat, Clusters: []string{earlier[0].ID}, Since: existing.CreationTimestamp.UTC()}
	}
	if slices.Equal(previous.Clusters, next.Clusters) {
		return previous
	}
	next.Previous, next.Cause = previous.Clusters, decision.WhyMoved(previous.Clusters, exporters)
	return next
}

// NeedsChoice reports whether an import that is about to be written should have a Choice.
// One that has no order, and has only ever had a single exporter, is spared the writes.
func NeedsChoice(existing, next *kube.ServiceImport, exporters []string) bool {
	if len(exporters) > 1 || next.Annotations[marks.Prefer] != "" || (existing != nil && existing.Annotations[marks.Choice] != "") {
		return true
	}
	hasLeft := func(earlier rememberedMember) bool { return !slices.Contains(exporters, earlier.ID) }
	return slices.ContainsFunc(MemoryOf(existing).Members, hasLeft)
}

// Move describes the latest move, as in "from west to east, because west is unreachable".
func (c Choice) Move() string {
	return fmt.Sprintf("from %s to %s, because %s", traffic.JoinClusters(c.Previous), traffic.JoinClusters(c.Clusters), c.Cause)
}

func (c Choice) String() string {
	encoded, _ := json.Marshal(c) // Encoding plain values cannot fail.
	return string(encoded)
}
