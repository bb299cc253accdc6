package figures

import (
	"fmt"
	"math"
	"slices"
)

// Samples has one figure for each round.
type Samples []float64

// Median suits delays.
func (s Samples) Median() float64 { return slices.Sorted(slices.Values(s))[len(s)/2] }

// Mean suits CPU time, of which a garbage collection falls in one round and belongs to many.
func (s Samples) Mean() (mean float64) {
	for _, value := range s {
		mean += value / float64(len(s))
	}
	return mean
}

// Estimate is a figure with twice its standard error, or with 0 if it was measured once.
type Estimate struct{ Value, Error float64 }

// Over returns the ratio of two contenders' means. It pairs the rounds, so that a slow spell that hit both adds nothing to the error.
func (s Samples) Over(other Samples) Estimate {
	value := s.Mean() / other.Mean()
	squares := 0.0
	for i := range s {
		residual := s[i] - value*other[i]
		squares += residual * residual
	}
	rounds := float64(len(s))
	return Estimate{value, 2 * math.Sqrt(squares/(rounds-1)/rounds) / other.Mean()}
}

func (e Estimate) String() string {
	if e.Error == 0 {
		return fmt.Sprintf("%.2f", e.Value)
	}
	return fmt.Sprintf("%.2f ± %.2f", e.Value, e.Error)
}
