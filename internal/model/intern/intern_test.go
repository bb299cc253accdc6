package intern

import "testing"

func TestOnlyEqualShortListsAreShared(t *testing.T) {
	t.Parallel()
	var lists Lists[int]
	share := func(list ...int) *int { return &lists.Share(list, 0, func(a, b int) bool { return a == b })[0] }
	first := share(1, 2)
	if share(1, 2) != first {
		t.Error("an equal list is not shared")
	}
	if *share(3, 4) != 3 {
		t.Error("a list was taken for another with its hash")
	}
	long := share(make([]int, MaxLength+1)...)
	if share(make([]int, MaxLength+1)...) == long {
		t.Error("a long list is kept")
	}
}
