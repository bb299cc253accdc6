package logs

import "sync/atomic"

// Trouble returns a function to call with the result of each attempt at something. It logs only the first of a run of failures.
func (l Logger) Trouble(what string) func(error) {
	var failing atomic.Bool
	return func(err error) {
		wasFailing := failing.Swap(err != nil)
		if err != nil && !wasFailing {
			l.Warningf("%s: %v", what, err)
		}
	}
}
