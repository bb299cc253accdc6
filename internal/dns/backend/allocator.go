package backend

import (
	"context"
	"time"

	"github.com/clusterset/clusterset/allocator"
	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/dns/jobs"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
)

// These registries hold the whole process's allocation jobs.
var (
	leases      jobs.Registry[*runningSource, *allocator.Lease]
	ledgerFiles jobs.Registry[ledgerFileKey, *ledger.File]
	ledgerUsers jobs.Registry[*runningSource, struct{}]
	allocators  jobs.Registry[allocatorKey, struct{}]
)

// allocationKey holds a block's allocation settings in a comparable form.
type allocationKey struct {
	pool, filter, clusterID string
	optIn, route            bool
	quarantine              time.Duration
	hub                     kube.Target
	ledgerDir               string
}

func allocationKeyOf(settings *config.Config) allocationKey {
	key := allocationKey{
		pool:       settings.Pool.String(),
		filter:     settings.Filter.String(),
		clusterID:  settings.ClusterID,
		optIn:      settings.OptIn,
		route:      settings.Route,
		quarantine: settings.Quarantine,
		hub:        settings.Hub,
	}
	if len(settings.Manifests) > 0 {
		key.ledgerDir = settings.StateDir
	}
	return key
}

type allocatorKey struct {
	source   *runningSource
	hub      *kube.Client
	settings allocationKey
}

// ledgerFileKey identifies a ledger file by its folder, so that the ledger outlives a change of manifest paths.
// A ledger that is only in memory has no folder, and is identified by its source.
type ledgerFileKey struct {
	dir    string
	source *runningSource
}

func (b *Backend) startAllocator(settings *config.Config, from *runningSource) error {
	// The claims go stale once no allocator watches the ledger, so the last allocator to stop removes them from the store.
	ledgerUsers.Hold(&b.holder, from, func() jobs.Job[struct{}] {
		return jobs.Job[struct{}]{Close: func() { from.store.ReplaceClaims(nil) }}
	})
	if from.cluster == nil {
		return b.allocateFromFile(settings, from)
	}
	return b.allocateInCluster(settings, from)
}

func (b *Backend) allocateInCluster(settings *config.Config, from *runningSource) (err error) {
	key := allocatorKey{source: from, settings: allocationKeyOf(settings)}
	if settings.Hub.Kubeconfig != "" {
		key.hub, err = b.connect(settings.Hub)
		if err != nil {
			return settings.Errorf("hub", "%w", err)
		}
	}
	lease := leases.Hold(&b.holder, from, func() jobs.Job[*allocator.Lease] {
		lease := allocator.NewLease(from.cluster, b.log)
		return jobs.Job[*allocator.Lease]{Value: lease, Run: lease.Run}
	})
	allocators.Hold(&b.holder, key, func() jobs.Job[struct{}] {
		allocate := func(ctx context.Context, hub *kube.Client) {
			options := allocatorOptions(settings)
			if settings.ReadsID() {
				// If ctx has ended, the ID does not matter, because Run returns at once.
				options.ClusterID, _ = from.store.AwaitClusterID(ctx)
			}
			allocator.New(options, from.store, from.cluster, hub, lease, b.log).Run(ctx)
		}
		if key.hub == nil {
			return inTurn(from, func(ctx context.Context) { allocate(ctx, nil) })
		}
		member := credential.Member{ID: settings.ClusterID, Cluster: from.cluster, Log: b.log}
		return inTurn(from, func(ctx context.Context) { member.Following(ctx, key.hub, allocate) })
	})
	return nil
}

func (b *Backend) allocateFromFile(settings *config.Config, from *runningSource) error {
	fileKey := ledgerFileKey{dir: settings.StateDir}
	if settings.StateDir == "" {
		fileKey.source = from
	}
	file, err := ledgerFiles.TryHold(&b.holder, fileKey, func() (jobs.Job[*ledger.File], error) {
		file, err := ledger.OpenFile(settings.StateDir)
		return jobs.Job[*ledger.File]{Value: file, Close: func() { file.Close() }}, err
	})
	if err != nil {
		return settings.Errorf("state", "%w", err)
	}
	allocators.Hold(&b.holder, allocatorKey{source: from, settings: allocationKeyOf(settings)}, func() jobs.Job[struct{}] {
		return inTurn(from, allocator.NewStandalone(allocatorOptions(settings), from.store, file, b.log).Run)
	})
	return nil
}

// inTurn returns a job that waits until the source's previous allocator has stopped, and then allocates.
func inTurn(from *runningSource, allocate func(context.Context)) jobs.Job[struct{}] {
	return jobs.Job[struct{}]{Run: func(ctx context.Context) { from.allocator.Do(ctx, allocate) }}
}

func allocatorOptions(settings *config.Config) allocator.Options {
	return allocator.Options{
		Pool:       settings.Pool,
		OptIn:      settings.OptIn,
		Route:      settings.Route,
		Quarantine: settings.Quarantine,
		ClusterID:  settings.ClusterID,
		Filter:     settings.Filter,
		TTL:        time.Duration(settings.TTL) * time.Second,
	}
}
