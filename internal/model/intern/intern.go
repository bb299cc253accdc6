// Package intern lets equal lists use one copy, which package unique can do only for comparable values.
// It keeps a bounded number of short lists alive, so a list may miss an earlier equal one.
package intern

import (
	"slices"
	"sync/atomic"
)

// MaxLength bounds what a Lists keeps alive. Longer lists seldom repeat.
const MaxLength = 8

// Lists remembers one recent list for each of a few hashes. The zero Lists is ready for any goroutine to use.
type Lists[T any] struct {
	recent [256]atomic.Pointer[[]T]
}

// Intern returns the list, or an equal one that it was given earlier. Neither may be changed afterwards.
func (l *Lists[T]) Intern(list []T, hash uint64, equal func(a, b T) bool) []T {
	if len(list) > MaxLength {
		return list
	}
	slot := &l.recent[hash%uint64(len(l.recent))]
	earlier := slot.Load()
	if earlier != nil && slices.EqualFunc(*earlier, list, equal) {
		return *earlier
	}
	list = slices.Clip(list)
	slot.Store(&list)
	return list
}
