package model

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const (
	// DefaultWeight is the weight of an export that sets none, when another export of the service does.
	DefaultWeight = 100
	// MaxWeight is the highest weight that an export may have.
	MaxWeight = 1000
	// MaxWeighted is how many clusters of one ClusterSetIP service can have addresses of their own. Each costs a copy of every slice.
	MaxWeighted = 16
)

// ParseWeight reads an export's weight.
func ParseWeight(text string) (int, error) { return parseBetween(text, 0, MaxWeight) }

// ParseExportWeight reads an export's weight, which may be a number or a percentage.
// For a percentage it also returns the value in thousandths.
func ParseExportWeight(text string) (weight, permille int, err error) {
	number, isPercentage := strings.CutSuffix(strings.TrimSpace(text), "%")
	if !isPercentage {
		weight, err = ParseWeight(text)
		return weight, 0, err
	}
	percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if isInRange := percent >= 0 && percent <= 100; err != nil || !isInRange {
		return 0, 0, errors.New("it is not a percentage from 0 to 100")
	}
	if percent == 0 {
		return 0, 0, nil
	}
	return max(1, int(math.Round(percent))), max(1, int(math.Round(10*percent))), nil
}

// Weights maps an import's source clusters to their weights. It is empty unless some export sets a weight.
type Weights map[string]int

// ParseWeights reads what String writes.
func ParseWeights(text string) (Weights, error) {
	if text == "" {
		return Weights(nil), nil
	}
	weights := Weights{}
	for entry := range strings.SplitSeq(text, ",") {
		cluster, number, _ := strings.Cut(strings.TrimSpace(entry), "=")
		if !IsClusterID(cluster) || len(cluster) > maxLabel {
			return nil, fmt.Errorf("%s is no cluster ID of at most %d characters", Quote(cluster), maxLabel)
		}
		weight, err := ParseWeight(number)
		if err != nil {
			return nil, fmt.Errorf("for %s %w", cluster, err)
		}
		weights[cluster] = weight
	}
	return weights, nil
}

// String writes "east=90,west=10".
func (w Weights) String() string {
	var entries []string
	for _, cluster := range slices.Sorted(maps.Keys(w)) {
		entries = append(entries, fmt.Sprint(cluster, "=", w[cluster]))
	}
	return strings.Join(entries, ",")
}

// Of returns a cluster's weight.
func (w Weights) Of(cluster string) int {
	weight, listed := w[cluster]
	if !listed {
		return DefaultWeight
	}
	return weight
}

// WeightedAddrs maps a weighted import's source clusters to the addresses that lead to that cluster alone.
type WeightedAddrs map[string][]netip.Addr

// ParseWeightedAddrs reads what String writes, skipping whatever is not usable.
func ParseWeightedAddrs(text string) (all WeightedAddrs) {
	for entry := range strings.FieldsSeq(text) {
		cluster, list, _ := strings.Cut(entry, "=")
		addrs := SplitAddrs(list)
		if !IsClusterID(cluster) || len(addrs) == 0 || len(all) == MaxWeighted {
			continue
		}
		if all == nil {
			all = WeightedAddrs{}
		}
		all[cluster] = addrs
	}
	return all
}

// String writes "east=10.96.0.7,fd00::7 west=10.96.0.8,fd00::8".
func (w WeightedAddrs) String() string {
	var entries []string
	for _, cluster := range slices.Sorted(maps.Keys(w)) {
		entries = append(entries, cluster+"="+JoinAddrs(w[cluster]))
	}
	return strings.Join(entries, " ")
}
