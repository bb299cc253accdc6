package allocator

import (
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/model"
)

const (
	freeRestores = 3 // in a row, before any pause
	firstPause   = 5 * time.Second
	longestPause = 5 * time.Minute
	wipeMemory   = time.Minute // beyond the pause; a wipe later than this starts a new row
)

// wipeGuard keeps the allocator out of a write war with a controller that keeps erasing spec.ips.
type wipeGuard struct {
	mu     sync.Mutex
	counts map[model.Key]wipeCount
}

type wipeCount struct {
	uid      string
	restores int
	next     time.Time // of the earliest next restore
}

func newWipeGuard() *wipeGuard { return &wipeGuard{counts: map[model.Key]wipeCount{}} }

// note counts a restore.
func (g *wipeGuard) note(t *tenant) {
	g.mu.Lock()
	defer g.mu.Unlock()
	count := g.counts[t.key]
	if count.uid != t.imp.UID || time.Since(count.next) > wipeMemory {
		count = wipeCount{uid: t.imp.UID}
	}
	count.restores++
	count.next = time.Now()
	if excess := count.restores - freeRestores; excess >= 0 {
		count.next = count.next.Add(min(firstPause<<min(excess, 10), longestPause))
	}
	g.counts[t.key] = count
}

// check returns a problem while the tenant's next restore must wait.
func (g *wipeGuard) check(t *tenant) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	count := g.counts[t.key]
	if t.imp == nil || count.uid != t.imp.UID || !time.Now().Before(count.next) {
		return nil
	}
	return problemf(reasonWiped, "another controller has erased the address %d times in a row, so it is restored less and less often; "+
		"make that controller keep spec.ips and our annotations", count.restores+1)
}

func (g *wipeGuard) forget(key model.Key) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.counts, key)
}
