package clusterset

import (
	"context"
	"fmt"
	"time"

	"github.com/clusterset/clusterset/allocator"
	"github.com/clusterset/clusterset/internal/config"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/ledger"
	"github.com/clusterset/clusterset/internal/run"
	"github.com/clusterset/clusterset/internal/source"
)

// origin is a running source.
type origin struct {
	key     string
	store   *source.Store
	cluster *kube.Client // nil for manifests
	turn    run.Turn     // held by the allocator that runs, so that a reload's new one waits for the old
}

func sourceKey(settings *config.Config) string {
	return fmt.Sprintf("%q %q", settings.Cluster, settings.Manifests)
}

func allocationKey(settings *config.Config) string {
	key := fmt.Sprintf("%v %q", settings.AllocatorOptions(), settings.Hub)
	if len(settings.Manifests) > 0 {
		key += settings.StateDir
	}
	return key
}

// wire starts, or joins, each job that a block needs, and returns the view that it answers from.
func (in *instance) wire(h *handler) (*view, error) {
	settings := h.settings
	connect, allocate := in.connectCluster, in.allocateInCluster
	if len(settings.Manifests) > 0 {
		connect, allocate = in.readManifests, in.allocateStandalone
	}
	from, err := connect(settings)
	if err == nil && settings.Allocate {
		err = allocate(settings, from)
	}
	if err != nil {
		return nil, err
	}
	in.allocates[from] = in.allocates[from] || settings.Allocate
	if settings.Locality {
		h.responder.Clients = from.store.Clients
	}
	options := settings.CacheOptions()
	return share(in, fmt.Sprint("view ", from.key, settings.Filter, options), func() (*view, func(context.Context), error) {
		v := newView(from.store, settings.Filter, options)
		return v, v.run, nil
	})
}

func (in *instance) readManifests(settings *config.Config) (*origin, error) {
	key := sourceKey(settings)
	return share(in, "manifests "+key, func() (*origin, func(context.Context), error) {
		store := source.NewStore(log)
		files, err := store.ReadFiles(settings.Manifests)
		if err != nil {
			return nil, nil, settings.Errorf("manifests", "%w", err)
		}
		return &origin{key: key, store: store, turn: run.NewTurn()}, files.Follow, nil
	})
}

func (in *instance) connectCluster(settings *config.Config) (*origin, error) {
	cluster, key, err := in.connect(settings.Cluster)
	if err != nil {
		return nil, settings.Errorf("kubeconfig", "%w", err)
	}
	from, _ := share(in, "store "+key, func() (*origin, func(context.Context), error) {
		return &origin{key: key, store: source.NewStore(log), cluster: cluster, turn: run.NewTurn()}, func(context.Context) {}, nil
	})
	store := from.store
	if settings.StateDir != "" {
		_, _ = share(in, "state "+key+settings.StateDir, func() (*source.Saver, func(context.Context), error) {
			saver := store.Restore(settings.StateDir, cluster.Host)
			return saver, saver.Run, nil
		})
	}
	keep(in, "services "+key, func(ctx context.Context) { store.WatchServices(ctx, cluster) })
	if settings.Filter.NamespaceLabels != nil {
		keep(in, "namespaces "+key, func(ctx context.Context) { store.WatchNamespaces(ctx, cluster) })
	}
	if settings.Locality {
		keep(in, "clients "+key, func(ctx context.Context) { store.WatchClients(ctx, cluster) })
	}
	return from, nil
}

// connect returns a client, and a key that changes if the kubeconfig has come to name another server or namespace.
func (in *instance) connect(target kube.Target) (*kube.Client, string, error) {
	fresh, err := kube.Connect(target)
	if err != nil {
		return nil, "", err
	}
	key := fmt.Sprintf("%q %q %q", target, fresh.Host, fresh.Namespace)
	client, err := share(in, "client "+key, func() (*kube.Client, func(context.Context), error) {
		return fresh, func(ctx context.Context) {
			<-ctx.Done()
			time.AfterFunc(stopPatience, fresh.Close) // its users are still finishing
		}, nil
	})
	return client, key, err
}

func (in *instance) allocateInCluster(settings *config.Config, from *origin) (err error) {
	var hub *kube.Client
	var hubKey string
	if settings.Hub.Kubeconfig != "" {
		if hub, hubKey, err = in.connect(settings.Hub); err != nil {
			return settings.Errorf("hub", "%w", err)
		}
	}
	lease, err := share(in, "lease "+from.key, func() (*allocator.Lease, func(context.Context), error) {
		lease := allocator.NewLease(from.cluster, log)
		return lease, lease.Run, nil
	})
	in.allocate(from, allocationKey(settings)+hubKey, func() func(context.Context) {
		return allocator.New(settings.AllocatorOptions(), from.store, from.cluster, hub, lease, log).Run
	})
	return err
}

func (in *instance) allocateStandalone(settings *config.Config, from *origin) error {
	file, err := share(in, "ledger "+ledgerKey(settings), func() (*ledger.File, func(context.Context), error) {
		file, err := ledger.OpenFile(settings.StateDir)
		return file, func(ctx context.Context) {
			<-ctx.Done()
			file.Close()
		}, err
	})
	if err != nil {
		return settings.Errorf("state", "%w", err)
	}
	in.allocate(from, allocationKey(settings), func() func(context.Context) {
		return allocator.NewStandalone(settings.AllocatorOptions(), from.store, file, log).Run
	})
	return nil
}

// ledgerKey lets a ledger in a folder outlive a change of manifest paths.
func ledgerKey(settings *config.Config) string {
	if settings.StateDir != "" {
		return settings.StateDir
	}
	return sourceKey(settings)
}

// allocate runs one allocator at a time for a source.
func (in *instance) allocate(from *origin, key string, start func() func(context.Context)) {
	_, _ = share(in, "allocator "+from.key+key, func() (struct{}, func(context.Context), error) {
		work := start()
		return struct{}{}, func(ctx context.Context) { from.turn.Do(ctx, work) }, nil
	})
}
