package logs

import "sync/atomic"

// Trouble returns a function to tell how each try at something went. Of a run of failures it logs the first.
func (l Logger) Trouble(what string) func(error) {
	var failing atomic.Bool
	return func(err error) {
		wasFailing := failing.Swap(err != nil)
		if err != nil && !wasFailing {
			l.Warningf("%s: %v", what, err)
		}
	}
}
