// Package backend starts the background work that a Corefile's blocks need, and gives each block a view to answer from.
// Each job is keyed by the settings that shape it, so blocks and successive Corefiles share it while those are the same.
package backend

import (
	"context"
	"slices"

	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/dns/jobs"
	"github.com/clusterset/clusterset/internal/kube/logs"
)

var warners jobs.Registry[*config.Config, struct{}]

// Backend holds the background jobs for one load of the Corefile.
type Backend struct {
	holder jobs.Holder
	log    logs.Logger
	views  []*View
}

// New returns a backend that has started nothing.
func New(log logs.Logger) *Backend { return &Backend{holder: jobs.Holder{Log: log}, log: log} }

// Open starts or joins a block's source, its allocator if it has one, and its view.
func (b *Backend) Open(settings *config.Config) (*View, error) {
	from, err := b.openSource(settings)
	if err != nil {
		return nil, err
	}
	b.warn(settings, from)
	if settings.Allocate {
		if err := b.startAllocator(settings, from); err != nil {
			return nil, err
		}
	}
	view := b.openView(settings, from)
	if !slices.Contains(b.views, view) {
		b.views = append(b.views, view)
	}
	return view, nil
}

// warn logs a block's warnings, once the cluster's ID is known.
func (b *Backend) warn(settings *config.Config, from *runningSource) {
	logAll := func(clusterID string) {
		for _, warning := range settings.Warnings(clusterID) {
			b.log.Warningf("%v", settings.Errorf(config.Directive, "%s", warning))
		}
	}
	if !settings.ReadsID() || len(settings.Warnings("")) == 0 {
		logAll(settings.ClusterID)
		return
	}
	warners.Hold(&b.holder, settings, func() jobs.Job[struct{}] {
		return jobs.Job[struct{}]{Run: func(ctx context.Context) {
			id, known := from.store.AwaitClusterID(ctx)
			if known {
				logAll(id)
			}
		}}
	})
}

// Views returns the different views that Open has returned.
func (b *Backend) Views() []*View { return b.views }

// Close stops the work that no other backend shares. The views keep their last snapshots.
func (b *Backend) Close() { b.holder.Release() }

// CheckCompatible refuses a block that would fight an earlier one over a ledger or a folder.
func CheckCompatible(block, earlier *config.Config) error {
	sameSource := sourceKeyOf(block) == sourceKeyOf(earlier)
	if sameSource && block.Allocate && earlier.Allocate && allocationKeyOf(block) != allocationKeyOf(earlier) {
		return block.Errorf("allocate",
			"another server block allocates for the same source with other settings or filters: keep allocate in one block")
	}
	if !sameSource && block.StateDir != "" && block.StateDir == earlier.StateDir {
		return block.Errorf("state", "another server block keeps a different source's state in this folder: give each its own")
	}
	return nil
}
