package imported

import (
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/traffic"
)

// The stored values are those of version 1 of the format.
func TestAChoiceKeepsItsTimeUntilItChanges(t *testing.T) {
	t.Parallel()
	const (
		onWest   = `{"format":1,"clusters":["west"],"since":"2026-01-02T03:12:00Z","previous":["east"],"cause":"east is drained"}`
		onEast   = `{"format":1,"clusters":["east"],"since":"2026-01-01T00:00:00Z"}`
		soleEast = `{"format":1,"members":[{"id":"east"}]}`
		both     = `{"format":1,"members":[{"id":"east"},{"id":"west"}]}`
		moved    = `{"format":1,"clusters":["west"],"since":"2026-06-01T00:00:00Z","previous":["east"],"cause":"east has no ready endpoint"}`
	)
	service := Outline(&model.Import{Headless: true}, []*Slice{{Member: "east"}, {Member: "west", Ready: 1}})
	for _, test := range []struct{ name, exports, stored, want string }{
		{"no change", both, onWest, onWest},
		{"a move", both, onEast, moved},
		{"a move away from the only exporter", soleEast, "", moved},
		{"an import from an earlier release", both, "", `{"format":1,"clusters":["west"]}`},
		{"a damaged record", both, "{", `{"format":1,"clusters":["west"]}`},
	} {
		existing := &kube.ServiceImport{}
		existing.Annotations = map[string]string{marks.Exports: test.exports, marks.Choice: test.stored}
		got := NextChoice(existing, traffic.Decide(service, "east"), []string{"east", "west"}, time.Date(2026, 6, 1, 0, 0, 0, 5, time.UTC))
		if got.String() != test.want {
			t.Errorf("%s: got %s", test.name, got)
		}
	}
}

func TestAStandbyThatExportsFirstIsNotSaidToHaveHadTheTraffic(t *testing.T) {
	t.Parallel()
	existing := &kube.ServiceImport{}
	existing.Annotations = map[string]string{marks.Exports: `{"format":1,"members":[{"id":"east"}]}`, marks.Prefer: "cluster=west"}
	decision := traffic.Decide(Outline(&model.Import{Headless: true}, []*Slice{{Member: "west", Ready: 1}}), "east")
	if got := NextChoice(existing, decision, []string{"east", "west"}, time.Now()); got.Cause != "" {
		t.Errorf("got %s", got)
	}
	if !NeedsChoice(nil, existing, []string{"east"}) || NeedsChoice(nil, &kube.ServiceImport{}, []string{"east"}) {
		t.Error("a sole exporter's import should have a record if, and only if, it has an order")
	}
}
