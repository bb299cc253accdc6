package kube

import (
	"slices"
	"sync"
	"time"
)

// renewEvery is a little over half a minute, so that an idle client makes at most two requests in any minute.
const renewEvery = 31 * time.Second

// openWatches tracks one client's open watches. An open watch proves little: the server checks access only at its start, and a gateway
// can answer pings for a server that hangs. So the oldest is reopened every renewEvery, which tests both.
type openWatches struct {
	mu sync.Mutex
	// renewals has the oldest watch first.
	renewals []renewal
	// timer is nil while there is no watch.
	timer *time.Timer
}

type renewal struct {
	opened time.Time
	// Closing due ends the watch.
	due chan struct{}
	// broken tells the watch's informer to treat its end as a broken connection.
	broken func()
}

// add returns a channel that is closed when the watch is due for renewal, and a function to call when it has ended.
func (w *openWatches) add(broken func()) (renew <-chan struct{}, forget func()) {
	due := make(chan struct{})
	w.mu.Lock()
	defer w.mu.Unlock()
	w.renewals = append(w.renewals, renewal{time.Now(), due, broken})
	if w.timer == nil {
		w.timer = time.AfterFunc(renewEvery, w.renewOldest)
	}
	return due, func() { w.forget(due) }
}

func (w *openWatches) forget(due chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.renewals = slices.DeleteFunc(w.renewals, func(r renewal) bool { return r.due == due })
	if len(w.renewals) == 0 && w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
}

func (w *openWatches) renewOldest() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.renewals) == 0 {
		return
	}
	close(w.renewals[0].due)
	w.renewals = w.renewals[1:]
	w.timer.Reset(renewEvery)
}

// renewOpenedBefore ends the watches that were opened before an unanswered request was made.
// It spares later ones, because otherwise the informers of a slow server would keep ending each other's watches.
func (w *openWatches) renewOpenedBefore(asked time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.renewals) > 0 && !w.renewals[0].opened.After(asked) {
		close(w.renewals[0].due)
		w.renewals = w.renewals[1:]
	}
}

// Relist has the client's informers list again, if their collections are Restorable.
// It is for watches that look healthy and stay silent, as they do behind a gateway that has outlived a restore.
func (c *Client) Relist() {
	w := c.watches
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, open := range w.renewals {
		open.broken()
		close(open.due)
	}
	w.renewals = nil
}
