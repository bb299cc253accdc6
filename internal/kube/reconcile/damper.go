package reconcile

import (
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/client-go/util/workqueue"
)

const (
	// FirstDamperPause comes after the third write in a row, and each later pause is twice the one before.
	FirstDamperPause   = 5 * time.Second
	longestDamperPause = 5 * time.Minute
	damperMemory       = time.Minute // how long after its pause a write still counts as part of a row
)

// Damper keeps a controller out of a write war: it spaces out a write that succeeds, but that another party keeps undoing.
type Damper struct {
	pauses workqueue.TypedRateLimiter[write]

	mu     sync.Mutex
	next   map[write]time.Time // the earliest time for the next such write
	pruned time.Time
}

type write struct {
	key     model.Key
	subject string
}

// NewDamper returns a damper that has seen no write.
func NewDamper() *Damper {
	pauses := workqueue.NewTypedItemExponentialFailureRateLimiter[write](FirstDamperPause/4, longestDamperPause)
	return &Damper{pauses: pauses, next: map[write]time.Time{}}
}

// Note counts a write. Writes about different subjects of one key are counted apart.
func (d *Damper) Note(key model.Key, subject string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	noted := write{key, subject}
	d.forgetIfOver(noted)
	if time.Since(d.pruned) > damperMemory {
		d.pruned = time.Now()
		for other := range d.next {
			d.forgetIfOver(other)
		}
	}
	pause := d.pauses.When(noted)
	if pause < FirstDamperPause {
		pause = 0
	}
	d.next[noted] = time.Now().Add(pause)
}

// Pause returns how long the next such write must wait.
func (d *Damper) Pause(key model.Key, subject string) time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	return max(0, time.Until(d.next[write{key, subject}]))
}

func (d *Damper) forgetIfOver(w write) {
	if time.Since(d.next[w]) > damperMemory {
		delete(d.next, w)
		d.pauses.Forget(w)
	}
}
