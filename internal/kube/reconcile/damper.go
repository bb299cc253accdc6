package reconcile

import (
	"time"

	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/apimachinery/pkg/util/cache"
)

const (
	// FirstDamperPause comes after the third write in a row, and each later pause is twice the one before.
	FirstDamperPause   = 5 * time.Second
	longestDamperPause = 5 * time.Minute
	// damperMemory is how long after its pause a write still counts as a repeat.
	damperMemory = time.Minute
)

// Damper keeps a controller out of a write war: it spaces out a write that succeeds, but that another party keeps undoing.
type Damper struct{ rows *cache.Expiring }

type write struct {
	key   model.Key
	topic string
}

// row counts the repeats of one write. The pause runs from the latest.
type row struct {
	writes int
	latest time.Time
	pause  time.Duration
}

// NewDamper returns a damper that has seen no write.
func NewDamper() *Damper { return &Damper{cache.NewExpiring()} }

// Note counts a write to a key. Writes on different topics are counted apart.
func (d *Damper) Note(key model.Key, topic string) {
	r := d.rowOf(write{key, topic})
	r.writes++
	r.latest = time.Now()
	if r.writes >= 3 {
		r.pause = min(max(FirstDamperPause, 2*r.pause), longestDamperPause)
	}
	d.rows.Set(write{key, topic}, r, r.pause+damperMemory)
}

// Pause returns how long the next such write must wait.
func (d *Damper) Pause(key model.Key, topic string) time.Duration {
	r := d.rowOf(write{key, topic})
	return max(0, r.pause-time.Since(r.latest))
}

func (d *Damper) rowOf(w write) row {
	stored, _ := d.rows.Get(w)
	r, _ := stored.(row)
	return r
}
