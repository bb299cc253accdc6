package source

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/logs"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// remindEvery is how often the log says that answers are going stale.
const remindEvery = time.Minute

// Obstacle is what keeps a source from being current.
type Obstacle uint32

// The obstacles. Where there are several, the last in this list is the one to tell.
const (
	Clear Obstacle = iota
	Connecting
	Unreachable
	Denied
	CRDMissing
)

// Health tracks the feeds that answers depend on, and logs each obstacle once, with its fix.
type Health struct {
	log   logs.Logger
	worst atomic.Uint32 // read on the query path

	mu       sync.Mutex
	feeds    map[string]Obstacle
	current  time.Time // when all the data was last known to be current; zero if never
	reminded time.Time // when trouble was last logged; zero if there is none
}

func newHealth(log logs.Logger) *Health { return &Health{log: log, feeds: map[string]Obstacle{}} }

// Obstacle takes no lock.
func (h *Health) Obstacle() Obstacle { return Obstacle(h.worst.Load()) }

// Age returns how long ago the data was last known to be current. It is 0 while it is, and while there is none.
func (h *Health) Age() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.current.IsZero() || h.Obstacle() == Clear {
		return 0
	}
	return time.Since(h.current)
}

// track returns the Report function for a feed of resource. access names all that the feed's option needs to read.
func (h *Health) track(resource, access string) func(error) {
	h.set(resource, Connecting)
	return func(err error) {
		obstacle, fix := diagnose(err, resource, access)
		h.mu.Lock()
		defer h.mu.Unlock()
		known := slices.Contains(slices.Collect(maps.Values(h.feeds)), obstacle)
		h.setLocked(resource, obstacle)
		stale := !h.current.IsZero()
		switch {
		case h.Obstacle() == Clear && !h.reminded.IsZero():
			h.reminded = time.Time{}
			h.log.Infof("The API server answers again; the data is current")
		case err != nil && (!known || (stale && time.Since(h.reminded) > remindEvery)):
			h.reminded = time.Now()
			effect := "queries get SERVFAIL"
			if stale {
				effect = fmt.Sprintf("answers may be stale, from data %s old", time.Since(h.current).Round(time.Second))
			}
			h.log.Warningf("Cannot watch %s, so %s: %v%s", resource, effect, err, fix)
		}
	}
}

func diagnose(err error, resource, access string) (_ Obstacle, fix string) {
	switch {
	case err == nil:
		return Clear, ""
	case kube.NotServed(err) && resource == importsResource:
		return CRDMissing, ". The ServiceImport CRD is missing: install it from sigs.k8s.io/mcs-api (config/crd), at v1beta1 or v1alpha1"
	case apierrors.IsUnauthorized(err):
		return Denied, ". The API server rejects the credentials: renew them"
	case kube.Denied(err):
		return Denied, ". Access is denied: grant list and watch on " + access
	}
	return Unreachable, ""
}

func (h *Health) set(feed string, obstacle Obstacle) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.setLocked(feed, obstacle)
}

func (h *Health) setLocked(feed string, obstacle Obstacle) {
	h.feeds[feed] = obstacle
	worst := slices.Max(slices.Collect(maps.Values(h.feeds)))
	h.worst.Store(uint32(worst))
	if worst == Clear {
		h.current = time.Now()
	}
}

// restored notes the age of data that came from saved state.
func (h *Health) restored(saved time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.current.IsZero() {
		h.current = saved
	}
}
