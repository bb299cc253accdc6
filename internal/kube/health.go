package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/internal/kube/logs"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// remindEvery is how often the log says that the data is going stale.
const remindEvery = time.Minute

// Obstacle is what keeps a source of data from being current.
type Obstacle uint32

// These are the obstacles, from least to most specific. If there are several at once, the latest in this list is reported.
const (
	Clear Obstacle = iota
	Connecting
	Unreachable
	AccessDenied
	CRDMissing
)

// Effects say what an obstacle means to the user, to complete "Cannot watch X, so ...".
type Effects struct {
	// Unsynced applies before there is any data.
	Unsynced string
	// Stale applies once there is data, which is now getting old.
	Stale string
}

// Health tracks a set of informers, and logs each obstacle once, with its fix.
type Health struct {
	log     logs.Logger
	effects Effects
	// worst is atomic because the query path reads it.
	worst atomic.Uint32

	mu sync.Mutex
	// obstacles has an entry for each tracked collection.
	obstacles map[string]Obstacle
	// current is when all the data was last known to be current, or zero if it never was.
	current time.Time
	// reminded is when an obstacle was last logged, or zero if there is none now.
	reminded time.Time
}

// NewHealth returns a Health that tracks nothing yet.
func NewHealth(log logs.Logger, effects Effects) *Health {
	return &Health{log: log, effects: effects, obstacles: map[string]Obstacle{}}
}

// Obstacle returns the most specific of the tracked collections' obstacles. It takes no lock.
func (h *Health) Obstacle() Obstacle { return Obstacle(h.worst.Load()) }

// Age returns how long ago the data was last known to be current. It returns 0 while the data is current, and before there is any.
func (h *Health) Age() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.current.IsZero() || h.Obstacle() == Clear {
		return 0
	}
	return time.Since(h.current)
}

// Track returns the function to which an informer on the collection should report. access lists the resources that the log asks the user to
// grant if access is denied.
func (h *Health) Track(collection Collection, access string) func(error) {
	h.Set(collection.name(), Connecting)
	return func(err error) {
		obstacle, fix := diagnose(err, collection, access)
		h.mu.Lock()
		defer h.mu.Unlock()
		known := slices.Contains(slices.Collect(maps.Values(h.obstacles)), obstacle)
		h.set(collection.name(), obstacle)
		reminderDue := !h.current.IsZero() && time.Since(h.reminded) > remindEvery
		switch {
		case h.Obstacle() == Clear && !h.reminded.IsZero():
			h.reminded = time.Time{}
			h.log.Infof("The API server answers again; the data is current")
		case err != nil && (!known || reminderDue):
			h.reminded = time.Now()
			h.log.Warningf("Cannot watch %s, so %s: %v%s", collection.Resource, h.effect(), err, fix)
		}
	}
}

// Follow returns a job that keeps a cache current with an informer, and tells both the cache and health how that goes.
func Follow[O metav1.Object, M any](
	c Collection,
	transform func(O) *M,
	into *Cache[M],
	health *Health,
	access string,
) func(context.Context) {
	toHealth := health.Track(c, access)
	return Inform(c, transform).Into(into, func(err error) {
		into.Report(err)
		toHealth(err)
	})
}

func (h *Health) effect() string {
	if h.current.IsZero() {
		return h.effects.Unsynced
	}
	return fmt.Sprintf("%s, from data %s old", h.effects.Stale, time.Since(h.current).Round(time.Second))
}

func diagnose(err error, collection Collection, access string) (_ Obstacle, fix string) {
	switch {
	case err == nil:
		return Clear, ""
	case NotServed(err) && collection.customKind != "":
		const where = "install it from sigs.k8s.io/mcs-api (config/crd), at v1beta1 or v1alpha1"
		return CRDMissing, ". The " + collection.customKind + " CRD is missing: " + where
	case apierrors.IsUnauthorized(err):
		return AccessDenied, ". The API server rejects the credentials: renew them"
	case Denied(err):
		return AccessDenied, ". Access is denied: grant list and watch on " + access
	}
	return Unreachable, ""
}

// Set records a resource's obstacle without logging it.
func (h *Health) Set(resource string, obstacle Obstacle) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.set(resource, obstacle)
}

func (h *Health) set(resource string, obstacle Obstacle) {
	wasCurrent := len(h.obstacles) > 0 && h.Obstacle() == Clear
	h.obstacles[resource] = obstacle
	worst := slices.Max(slices.Collect(maps.Values(h.obstacles)))
	h.worst.Store(uint32(worst))
	if wasCurrent || worst == Clear {
		h.current = time.Now()
	}
}

// Restored records when data that was loaded from saved state was last current.
func (h *Health) Restored(saved time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.current.IsZero() {
		h.current = saved
	}
}
