// Package mode is what the allocator and each way of giving addresses expect of one another.
// The allocator never syncs one service twice at once, and a mode's sync must be safe to repeat or to cut off at any point.
package mode

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/pool"
	"github.com/clusterset/clusterset/internal/source"
)

// Mode is one way of giving addresses to a cluster's imports.
type Mode interface {
	// Run keeps the mode's watch caches current until ctx ends.
	Run(ctx context.Context)
	// Blocked says what stops all work, if anything does. It only looks at the caches.
	Blocked() error
	// Keys lists the services that the mode has objects for.
	Keys() []model.Key
	// Sync brings one service into line, from any starting point.
	Sync(ctx context.Context, key model.Key) error
}

// Pool is a Mode that gives addresses from a pool.
type Pool interface {
	Mode
	// Assigned returns those of an import's addresses that this pool gave, according to its ledger.
	Assigned(imp *assignee.Assignee) []netip.Addr
	// TakeOver says what becomes of an address from another pool's ledger: the same one, another, or the zero Addr
	// if it must go. Until that is decided, the import keeps it and is synced as usual.
	TakeOver(imp *assignee.Assignee, addr netip.Addr) (next netip.Addr, decided bool)
}

// Scheduler is how a mode asks for a service to be synced.
type Scheduler interface {
	Add(keys ...model.Key)
	AddAfter(key model.Key, delay time.Duration)
}

// Env is what the allocator gives a mode to work with.
type Env struct {
	Pool       pool.Pool
	OptIn      bool
	Quarantine time.Duration
	ClusterID  string
	Filter     source.Filter
	TTL        time.Duration

	Imports *assignee.Imports
	// Source is told what the ledger holds, so that DNS can answer an address that was erased from its import.
	Source   *source.Store
	Schedule Scheduler
	Reporter *reconcile.Reporter
	Log      logs.Logger
}

// AfterFirstSync wraps an informer's report function so that synced is called after the first complete list.
// A mode uses that to replace the claims that the allocator of an earlier Corefile gave the source.
func AfterFirstSync(report func(error), synced func()) func(error) {
	var once sync.Once
	return func(err error) {
		report(err)
		if err == nil {
			once.Do(synced)
		}
	}
}

// NameTaken returns the error for an object that has a name which an import needs, although the watch of a collection has not
// delivered it. Either the object lacks our labels, or the watch has lost its place and is started again.
func NameTaken(ctx context.Context, watched kube.Collection, kind string, key model.Key) error {
	if err := watched.In(key.Namespace).CheckUnwatched(ctx, key.Name); err != nil {
		return err
	}
	return reconcile.Problemf(outcome.ReasonNameTaken,
		"the %s %s has the name that this import needs, and not our labels: delete it, unless something else uses it", kind, key)
}
