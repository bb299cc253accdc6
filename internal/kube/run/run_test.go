package run

import (
	"context"
	"regexp"
	"testing"
	"testing/synctest"
)

func TestAPanicInANestedJobStopsItsSiblingsAndRestartsThemAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		starts := 0
		var reports []string
		Restarting(t.Context(), func(ctx context.Context) {
			starts++
			if starts == 3 {
				return
			}
			broken := func(ctx context.Context) { Together(ctx, func(context.Context) { panic("bug") }) }
			Together(ctx, broken, func(ctx context.Context) { <-ctx.Done() })
		}, func(err error) { reports = append(reports, err.Error()) })
		if starts != 3 || len(reports) != 2 || !regexp.MustCompile(`(?s)^internal error: bug; .*run_test.go`).MatchString(reports[0]) {
			t.Errorf("%d starts, with the reports %q", starts, reports)
		}
	})
}

func TestATurnIsTakenByOneAndCanBeGivenUpOn(t *testing.T) {
	turn := NewTurn()
	ended, end := context.WithCancel(t.Context())
	end()
	turn.Do(t.Context(), func(context.Context) {
		if turn.Try(func() {}) {
			t.Error("two have the turn")
		}
		turn.Do(ended, func(context.Context) { t.Error("two have the turn") })
	})
	if !turn.Try(func() {}) {
		t.Error("the turn was not given back")
	}
}
