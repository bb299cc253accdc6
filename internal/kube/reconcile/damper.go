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
	damperMemory       = time.Minute // how long after its pause a write still counts as part of a row
)

// Damper keeps a controller out of a write war: it spaces out a write that succeeds, but that another party keeps undoing.
type Damper struct{ rows *cache.Expiring }

type write struct {
	key     model.Key
	subject string
}

// row is the repeats of one write.
type row struct {
	writes int
	latest time.Time
	pause  time.Duration // after the latest
}

// NewDamper returns a damper that has seen no write.
func NewDamper() *Damper { return &Damper{cache.NewExpiring()} }

// Note counts a write. Writes about different subjects of one key are counted apart.
func (d *Damper) Note(key model.Key, subject string) {
	r := d.rowOf(write{key, subject})
	r.writes++
	r.latest = time.Now()
	if r.writes >= 3 {
		r.pause = min(max(FirstDamperPause, 2*r.pause), longestDamperPause)
	}
	d.rows.Set(write{key, subject}, r, r.pause+damperMemory)
}

// Pause returns how long the next such write must wait.
func (d *Damper) Pause(key model.Key, subject string) time.Duration {
	r := d.rowOf(write{key, subject})
	return max(0, r.pause-time.Since(r.latest))
}

func (d *Damper) rowOf(w write) row {
	stored, _ := d.rows.Get(w)
	r, _ := stored.(row)
	return r
}
