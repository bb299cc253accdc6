package bed

import (
	"sync"
	"testing"
)

// currentSteps maps each running test to the name of the step that it has reached.
var currentSteps sync.Map

// Step starts a named part of a long test. If the test fails, its last line of output names the step.
//
// A step is not a subtest, because servers that it starts must outlive it, and a later step cannot run without the earlier ones.
func Step(tb testing.TB, name string) {
	tb.Helper()
	tb.Logf("Step: %s", name)
	if _, hasEarlierStep := currentSteps.Swap(tb, name); hasEarlierStep {
		return
	}
	tb.Cleanup(func() {
		last, _ := currentSteps.LoadAndDelete(tb)
		if tb.Failed() {
			tb.Logf("The test failed in or before this step: %s", last)
		}
	})
}
