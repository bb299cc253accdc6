package backend

import (
	"context"
	"errors"
	"strings"

	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/dns/jobs"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/source"
)

// These registries hold the whole process's jobs for reading sources.
var (
	clients        jobs.Registry[clientKey, *kube.Client]
	fileSources    jobs.Registry[sourceKey, *runningSource]
	clusterSources jobs.Registry[*kube.Client, *runningSource]
	savers         jobs.Registry[saverKey, struct{}]
	informers      jobs.Registry[informerKey, struct{}]
	stateWatches   jobs.Registry[stateWatchKey, struct{}]
)

// runningSource is a store that something keeps current.
type runningSource struct {
	store *source.Store
	// cluster is nil if the source is manifest files.
	cluster *kube.Client
	// allocator is held by the allocator that is running, so that after a reload the new one waits for the old.
	allocator run.Turn
}

// sourceKey is a source as the Corefile names it.
type sourceKey struct {
	cluster kube.Target
	// manifests has the paths, separated by NUL.
	manifests string
}

func sourceKeyOf(settings *config.Config) sourceKey {
	return sourceKey{settings.Cluster, strings.Join(settings.Manifests, "\x00")}
}

// clientKey includes the server and the namespace, so that a reload makes a new client if the kubeconfig now names others.
type clientKey struct {
	target          kube.Target
	host, namespace string
}

type saverKey struct {
	source *runningSource
	dir    string
}

type informerKey struct {
	source *runningSource
	group  informerGroup
}

type stateWatchKey struct {
	source    *runningSource
	namespace string
}

// informerGroup names a set of informers that start and stop together.
type informerGroup int

const (
	importsAndSlices informerGroup = iota
	namespaces
	podsAndNodes
	idProperty
	gateways
)

func (b *Backend) openSource(settings *config.Config) (*runningSource, error) {
	if len(settings.Manifests) > 0 {
		return b.openManifests(settings)
	}
	return b.openCluster(settings)
}

func (b *Backend) newSource(cluster *kube.Client) *runningSource {
	return &runningSource{store: source.NewStore(b.log), cluster: cluster, allocator: run.NewTurn()}
}

func (b *Backend) openManifests(settings *config.Config) (*runningSource, error) {
	return fileSources.TryHold(&b.holder, sourceKeyOf(settings), func() (job jobs.Job[*runningSource], _ error) {
		from := b.newSource(nil)
		files, err := from.store.ReadFiles(settings.Manifests)
		if err != nil {
			return job, settings.Errorf("manifests", "%w", err)
		}
		return jobs.Job[*runningSource]{Value: from, Run: files.Follow}, nil
	})
}

func (b *Backend) openCluster(settings *config.Config) (*runningSource, error) {
	cluster, err := b.connect(settings.Cluster)
	if errors.Is(err, kube.ErrNotInCluster) {
		return nil, settings.Errorf("kubeconfig", "%w: add `kubeconfig FILE` or `manifests PATH`", err)
	}
	if err != nil {
		return nil, settings.Errorf("kubeconfig", "%w", err)
	}
	from := clusterSources.Hold(&b.holder, cluster, func() jobs.Job[*runningSource] {
		return jobs.Job[*runningSource]{Value: b.newSource(cluster)}
	})
	if settings.StateDir != "" {
		savers.Hold(&b.holder, saverKey{from, settings.StateDir}, func() jobs.Job[struct{}] {
			saver := from.store.Restore(settings.StateDir, cluster.Host)
			return jobs.Job[struct{}]{Run: saver.Run}
		})
	}
	b.inform(from, importsAndSlices, from.store.WatchServices)
	if settings.Filter.NamespaceLabels != nil {
		b.inform(from, namespaces, from.store.WatchNamespaces)
	}
	if settings.ReadsID() {
		b.inform(from, idProperty, from.store.ReadClusterID)
	}
	if namespace := settings.StateNamespace(cluster.Namespace); namespace != "" {
		stateWatches.Hold(&b.holder, stateWatchKey{from, namespace}, func() jobs.Job[struct{}] {
			return jobs.Job[struct{}]{Run: func(ctx context.Context) { from.store.WatchClusterState(ctx, cluster, namespace) }}
		})
	}
	if settings.Filter.Tunnels {
		b.inform(from, gateways, from.store.WatchGateways)
	}
	if settings.Locality {
		b.inform(from, podsAndNodes, from.store.WatchClients)
	}
	return from, nil
}

func (b *Backend) inform(from *runningSource, group informerGroup, watch func(context.Context, *kube.Client)) {
	informers.Hold(&b.holder, informerKey{from, group}, func() jobs.Job[struct{}] {
		return jobs.Job[struct{}]{Run: func(ctx context.Context) { watch(ctx, from.cluster) }}
	})
}

func (b *Backend) connect(target kube.Target) (*kube.Client, error) {
	fresh, err := kube.Connect(target)
	if err != nil {
		return nil, err
	}
	return clients.Hold(&b.holder, clientKey{target, fresh.Host, fresh.Namespace}, func() jobs.Job[*kube.Client] {
		return jobs.Job[*kube.Client]{Value: fresh, Close: fresh.Close}
	}), nil
}
