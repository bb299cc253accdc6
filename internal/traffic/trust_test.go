package traffic

import (
	"testing"

	"github.com/clusterset/clusterset/internal/model"
)

func TestWhichExportsReachAnImporter(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		accepts  model.AcceptFrom
		exporter string
		to       model.Audience
		want     Reason
	}{
		"by default":               {exporter: "west"},
		"its own, whatever is set": {model.AcceptNone, "east", model.Audience{"env=test"}, ""},
		"an accepted cluster's":    {"north,west", "west", nil, ""},
		"another's":                {"north", "west", model.Audience{"cluster=east"}, NotAccepted},
		"by a property":            {model.AcceptAll, "west", model.Audience{"cluster=west", "env=prod"}, ""},
		"by its ID":                {model.AcceptAll, "west", model.Audience{"cluster=east"}, ""},
		"for others":               {model.AcceptAll, "west", model.Audience{"cluster=west", "env=test"}, NotExportedHere},
		"for a property it lacks":  {model.AcceptAll, "west", model.Audience{"region", "region="}, NotExportedHere},
	} {
		east := Importer{ID: "east", Properties: map[string]string{"env": "prod"}, AcceptFrom: test.accepts}
		if got := east.Ignores(test.exporter, test.to); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
