// Package figures prints what benchmarks measure, each beside its goal, and fails a run in which one has got worse.
package figures

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// slack is how far past its goal a figure may be before that fails the run. Machines differ by about as much.
const slack = 1.25

// Bar is what a figure is held to. Lower is better.
type Bar struct {
	// Goal is printed as met or missed.
	Goal float64
	// Guard fails the run if a figure is past it by more than the figure's error.
	Guard float64
}

// Goal returns the bar for a figure that usually meets its goal.
func Goal(goal float64) Bar { return Bar{Goal: goal, Guard: slack * goal} }

// worse is kept for the end, since a benchmark that fails prints the output of all its servers.
var worse []string

// Judge returns a table's cell for a figure, and notes it if it is past its guard.
func (b Bar) Judge(what string, figure Estimate) string {
	switch {
	case b.isBrokenBy(figure):
		worse = append(worse, fmt.Sprintf("%s: %s, against a guard of %.4g", what, figure, b.Guard))
		return "**worse than its guard**"
	case figure.Value > b.Goal:
		return "**missed**"
	}
	return "met"
}

// isBrokenBy is true for a figure that is not a number, as when nothing was measured.
func (b Bar) isBrokenBy(figure Estimate) bool {
	holds := figure.Value-figure.Error <= b.Guard
	return !holds
}

// Run runs a package's tests and benchmarks, and returns its exit code.
func Run(m *testing.M) int {
	code := m.Run()
	if len(worse) > 0 {
		fmt.Fprintf(os.Stderr, "\nWorse than their guards:\n- %s\n", strings.Join(worse, "\n- "))
		return 1
	}
	return code
}

// Table prints figures, each beside the one that it is measured against.
type Table struct{}

// NewTable prints the heading.
func NewTable() Table {
	fmt.Println("\n| figure | ours | against | ratio | guard | goal | |\n|---|---|---|---|---|---|---|")
	return Table{}
}

// Ratio holds one figure divided by another to the bar.
func (t Table) Ratio(what, unit string, got, against float64, bar Bar) {
	t.row(what, unit, got, against, Estimate{Value: got / against}, bar)
}

// Means compares the first of two contenders with the second.
func (t Table) Means(what, unit string, both []Samples, bar Bar) {
	t.row(what, unit, both[0].Mean(), both[1].Mean(), both[0].Over(both[1]), bar)
}

func (Table) row(what, unit string, got, against float64, ratio Estimate, bar Bar) {
	fmt.Printf("| %s | %.4g %s | %.4g %s | %s | %.2f | %.2f | %s |\n",
		what, got, unit, against, unit, ratio, bar.Guard, bar.Goal, bar.Judge(what, ratio))
}

// Absolute is for a figure whose bar is in its own unit.
func (Table) Absolute(what, unit string, got float64, bar Bar) {
	fmt.Printf("| %s | %.4g %s | | | %.4g | %.4g | %s |\n", what, got, unit, bar.Guard, bar.Goal, bar.Judge(what, Estimate{Value: got}))
}
