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

// The process's jobs for allocation.
var (
	leases      jobs.Registry[*runningSource, *allocator.Lease]
	ledgerFiles jobs.Registry[ledgerFileKey, *ledger.File]
	ledgerUsers jobs.Registry[*runningSource, struct{}]
	allocators  jobs.Registry[allocatorKey, struct{}]
)

// allocationKey is the settings for allocation, in a form that can be compared.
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

// ledgerFileKey has the folder, so that a ledger outlives a change of manifest paths. A ledger in memory belongs to its source.
type ledgerFileKey struct {
	dir    string
	source *runningSource
}

func (b *Backend) startAllocator(settings *config.Config, from *runningSource) error {
	// DNS answers from the ledger only while some allocator watches it.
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
				options.ClusterID, _ = from.store.AwaitClusterID(ctx) // Run returns at once if ctx has ended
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

// inTurn runs one allocator at a time for a source.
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
