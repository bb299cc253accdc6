// Package controller is KEP-1645's mcs-controller. It carries a cluster's exports to a hub, and makes imports from every member's exports.
//
// New builds the parts in the order in which data flows, and each part knows only those before it:
//
//	namespaces, importcache ─> hubcache ─> health, checks, hubaccess, export.Local ─> extend ─> imports
//	─> export.Exporter, state ─> heartbeat, history
//
// Every replica runs all the watches, and only the leader writes. Exporting, importing and extending each have a loop,
// so that a hub that hangs cannot hold up the cluster's own imports. docs/controller.md lists the promises that it keeps.
package controller

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/clusterset/clusterset/internal/controller/checks"
	"github.com/clusterset/clusterset/internal/controller/export"
	"github.com/clusterset/clusterset/internal/controller/extend"
	"github.com/clusterset/clusterset/internal/controller/health"
	"github.com/clusterset/clusterset/internal/controller/heartbeat"
	"github.com/clusterset/clusterset/internal/controller/history"
	"github.com/clusterset/clusterset/internal/controller/hubaccess"
	"github.com/clusterset/clusterset/internal/controller/hubcache"
	"github.com/clusterset/clusterset/internal/controller/importcache"
	"github.com/clusterset/clusterset/internal/controller/imports"
	"github.com/clusterset/clusterset/internal/controller/namespaces"
	"github.com/clusterset/clusterset/internal/controller/probes"
	"github.com/clusterset/clusterset/internal/controller/state"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
)

// Options say which cluster a controller is for, and what its operator has set.
type Options struct {
	ClusterID    string
	Cluster, Hub *kube.Client
	Namespaces   namespaces.Policy
	Properties   map[string]string
	// Families may be empty, and is then found from the cluster's Service ranges.
	Families []model.Family

	MemberTimeout time.Duration
	MemberLimit   int
	Probes        probes.Options
	// Checks is false if no service may have its endpoints checked from this cluster.
	Checks bool
	// ExtendServices lets a Service ask for the other clusters' endpoints.
	ExtendServices bool
	// Lookup resolves the host names of load balancers.
	Lookup export.Lookup
	Log    logs.Logger
}

// Controller is one replica.
type Controller struct {
	Options
	watches *kube.Health
	elector *reconcile.Elector
	stored  *reconcile.StateMap
	events  *reconcile.Events

	namespaces *namespaces.Cache
	current    *importcache.Cache
	hubCache   *hubcache.Cache
	members    *health.Members
	checker    *checks.Checker
	access     *hubaccess.Access
	local      *export.Local
	extender   *extend.Extender
	importer   *imports.Importer
	exporter   *export.Exporter
	keeper     *state.Keeper
	heartbeat  *heartbeat.Heartbeat
	history    *history.Recorder
	metrics    *metrics

	exportQueue, importQueue, extendQueue *reconcile.Queue
}

// New returns a controller that does nothing until it is run.
func New(options Options) *Controller {
	c := &Controller{Options: options}
	c.exportQueue, c.importQueue, c.extendQueue = reconcile.NewBatchingQueue(), reconcile.NewBatchingQueue(), reconcile.NewBatchingQueue()
	c.watches = kube.NewHealth(c.Log, kube.Effects{Unsynced: "nothing is exported or imported", Stale: "exports and imports may be stale"})
	lease := model.Key{Namespace: c.Cluster.Namespace, Name: marks.ControllerLease}
	c.elector = reconcile.NewElector(c.Cluster.CoordinationV1(), lease, c.leadershipChanged)
	c.stored = reconcile.NewStateMap(c.Cluster, c.elector, marks.ClusterState, c.Log)
	c.events = reconcile.NewEvents(c.Cluster.CoreV1(), c.elector.Identity(), c.Log)

	c.namespaces = namespaces.New(c.Namespaces)
	c.current = importcache.New(c.MemberLimit)
	own := hubcache.Options{ClusterID: c.ClusterID, MemberLimit: c.MemberLimit, Properties: c.Properties, Log: c.Log}
	c.hubCache = hubcache.New(c.Hub, c.namespaces, c.current.Usage, own)
	c.members = health.New(c.hubCache, c.current, c.MemberTimeout, c.Probes)
	c.checker = checks.New(c.current, c.Probes, c.Checks)
	c.access = hubaccess.New(c.hubCache, c.namespaces, c.stored, c.MemberTimeout, c.Log)
	c.local = export.NewLocal(
		export.Sources{Cluster: c.Cluster, Namespaces: c.namespaces, Current: c.current, Hub: c.hubCache},
		c.Lookup,
		c.Log,
	)
	c.extender = extend.New(
		extend.Sources{ClusterID: c.ClusterID, Cluster: c.Cluster, Local: c.local, Current: c.current, Members: c.members},
		c.ExtendServices,
		c.extendQueue,
	)
	c.importer = imports.NewImporter(imports.Sources{
		Cluster:    c.Cluster,
		Namespaces: c.namespaces,
		Current:    c.current,
		Hub:        c.hubCache,
		Members:    c.members,
		Checks:     c.checker,
		Offers:     c.local,
		Extender:   c.extender,
	}, c.importQueue, c.Families, c.Log)
	c.exporter = export.NewExporter(c.local, c.members, c.access, c.importer.Conflicts)
	c.keeper = state.NewKeeper(c.stored, c.members, c.checker, c.access, c.extender, c.importer, c.Probes.Address)
	c.heartbeat = heartbeat.New(heartbeat.Sources{
		Namespaces: c.namespaces,
		Hub:        c.hubCache,
		Members:    c.members,
		Access:     c.access,
		Progress:   c.importer.Progress,
		Exporter:   c.exporter,
		ProbeAddrs: c.probeAddrs,
	}, c.Log)
	c.history = history.New(c.members, c.current, c.stored, c.events, c.Log)
	c.keeper.Loaded.Add(c.history.Adopt)
	c.keeper.Saving.Add(c.history.Report)
	c.metrics = newMetrics(c)
	c.addTriggers()
	return c
}

// Run works until ctx ends. It gives up the Lease last, so that the next leader finds the cluster state as this one left it.
func (c *Controller) Run(ctx context.Context) {
	election, resign := context.WithCancel(context.WithoutCancel(ctx))
	run.Together(election, c.elector.Run, func(context.Context) {
		defer resign()
		c.work(ctx)
	})
}

func (c *Controller) work(ctx context.Context) {
	run.Together(ctx,
		c.namespaces.Follow(c.Cluster, c.watches),
		func(ctx context.Context) { c.current.Run(ctx, c.Cluster, c.watches) },
		func(ctx context.Context) { c.hubCache.Own.Run(ctx, c.Cluster, c.Log) },
		c.hubCache.Run,
		func(ctx context.Context) { c.members.Run(ctx, c.stored.Leading, c.working) },
		func(ctx context.Context) { c.checker.Run(ctx, c.stored.Leading) },
		func(ctx context.Context) { c.local.Run(ctx, c.watches) },
		func(ctx context.Context) { c.extender.Run(ctx, c.watches) },
		reconcile.NewLoop(c.extendQueue, leadership{c}, c.extendStage()).Run,
		c.importer.Run,
		reconcile.NewLoop(c.importQueue, leadership{c}, c.importStage()).Run,
		reconcile.NewLoop(c.exportQueue, leadership{c}, c.exportStage()).Run,
		func(ctx context.Context) { c.keeper.Run(ctx, c.working) },
		func(ctx context.Context) { c.stored.Run(ctx, c.keeper, c.watches) },
		func(ctx context.Context) { c.heartbeat.Run(ctx, c.working) },
		c.events.Run,
	)
}

// Err says why the controller cannot work, or is nil. It can work without the hub, once it has tried to reach it.
func (c *Controller) Err() error {
	err := c.clusterErr()
	if err == nil && errors.Is(c.hubCache.Err(), kube.ErrNotSynced) {
		return kube.ErrNotSynced
	}
	return err
}

func (c *Controller) clusterErr() error {
	return cmp.Or(c.local.Err(), c.namespaces.Err(), c.current.Err(), c.extender.Err(), c.importer.Err(), c.hubCache.Own.Err(), c.stored.Err())
}

// working reports whether this replica leads, and its caches of its own cluster are current.
func (c *Controller) working() bool { return c.stored.Leading() && c.clusterErr() == nil }

func (c *Controller) leadershipChanged(leading bool) {
	if leading {
		c.Log.Infof("This replica, %s, now exports and imports", c.elector.Identity())
	} else {
		c.Log.Infof("This replica no longer exports and imports")
	}
}

// probeAddrs returns where other members can probe this one: at the replicas, or by way of --probe-service.
func (c *Controller) probeAddrs() (addrs []string) {
	if c.Probes.Service == "" {
		return c.keeper.Replicas.Addrs()
	}
	var earlier []netip.AddrPort
	for _, text := range cmp.Or(c.hubCache.LeaseOf(c.ClusterID), &hub.MemberLease{}).Probes {
		if published, err := probes.ParseAddr(text); err == nil {
			earlier = append(earlier, published)
		}
	}
	for _, addr := range c.local.ProbeAddrs(model.Key{Namespace: c.Cluster.Namespace, Name: c.Probes.Service}, earlier) {
		addrs = append(addrs, addr.String())
	}
	return addrs
}

// leadership counts a replica that cannot use the hub as blocked, so that one which can takes the Lease over.
// The blocked replica goes on importing until then.
type leadership struct{ *Controller }

func (l leadership) Term() (context.Context, error) { return l.stored.Term() }

func (l leadership) SetBlocked(blocked bool) { l.stored.SetBlocked(blocked || l.hubCache.Err() != nil) }
