package intern

import "testing"

func TestOnlyEqualShortListsAreShared(t *testing.T) {
	t.Parallel()
	var lists Lists[int]
	intern := func(list ...int) *int { return &lists.Intern(list, 0, func(a, b int) bool { return a == b })[0] }
	first := intern(1, 2)
	if intern(1, 2) != first {
		t.Error("an equal list is not shared")
	}
	if *intern(3, 4) != 3 {
		t.Error("a list was taken for another with its hash")
	}
	long := intern(make([]int, MaxLength+1)...)
	if intern(make([]int, MaxLength+1)...) == long {
		t.Error("a long list is kept")
	}
}
