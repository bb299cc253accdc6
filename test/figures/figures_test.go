package figures

import (
	"math"
	"testing"
)

func TestOnlyAFigurePastItsGuardByMoreThanItsErrorFails(t *testing.T) {
	for figure, want := range map[Estimate]string{
		{1, 0}:          "met",
		{1.5, 0}:        "**missed**",
		{2.3, 0.4}:      "**missed**",
		{2.3, 0.2}:      "**worse than its guard**",
		{math.NaN(), 0}: "**worse than its guard**",
	} {
		worse = nil
		got := Bar{Goal: 1, Guard: 2}.Judge("it", figure)
		if got != want || (len(worse) > 0) != (want == "**worse than its guard**") {
			t.Errorf("%v is %s, and the run notes %q", figure, got, worse)
		}
	}
}
