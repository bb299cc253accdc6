//go:build linux

package bench

import (
	"os"
	"testing"

	"github.com/clusterset/clusterset/test/figures"
)

func TestMain(m *testing.M) { os.Exit(figures.Run(m)) }

// inTurn measures each contender once per round, and lets each go first in turn.
func inTurn(rounds, contenders int, measure func(who contender) float64) []figures.Samples {
	all := make([]figures.Samples, contenders)
	for round := range rounds {
		for i := range contenders {
			who := (round + i) % contenders
			all[who] = append(all[who], measure(contender(who)))
		}
	}
	return all
}

// warmed is inTurn after some rounds that do not count.
func warmed(rounds, contenders int, measure func(who contender) float64) []figures.Samples {
	const warmUp = 3
	inTurn(warmUp, contenders, measure)
	return inTurn(rounds, contenders, measure)
}
