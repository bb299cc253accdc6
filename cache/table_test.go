package cache

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestATableActsLikeAMapAndNeverChangesOldVersions(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	var current, old table[int, int]
	want := map[int]int{}
	var wantOld map[int]int
	for step := range 5000 {
		key := random.IntN(700)
		// A value of zero removes the key.
		value := random.IntN(4)
		current = current.with(key, value)
		want[key] = value
		if step == 2500 {
			old = current
			wantOld = maps.Clone(want)
		}
	}
	for key := range 700 {
		if current.get(key) != want[key] || old.get(key) != wantOld[key] {
			t.Fatalf("key %d has %d and had %d, want %d and %d", key, current.get(key), old.get(key), want[key], wantOld[key])
		}
	}
	maps.DeleteFunc(want, func(_, value int) bool { return value == 0 })
	if !slices.Equal(slices.Sorted(current.values()), slices.Sorted(maps.Values(want))) {
		t.Error("the values differ")
	}
}
