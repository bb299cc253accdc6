// Package controller is KEP-1645's mcs-controller. It carries a cluster's exports to a hub, and makes imports from every member's.
//
// Exporting and importing each have a loop, so that a hub that hangs cannot hold up the cluster's own imports.
package controller

import (
	"cmp"
	"context"
	"errors"

	"github.com/clusterset/clusterset/internal/controller/export"
	"github.com/clusterset/clusterset/internal/controller/imports"
	"github.com/clusterset/clusterset/internal/controller/members"
	"github.com/clusterset/clusterset/internal/hub/merge"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
)

// Options say which cluster a controller is for.
type Options struct {
	members.Settings
	Cluster, Hub *kube.Client
	Namespaces   export.NamespacePolicy
	Families     []model.Family // the cluster's; without them its Service ranges tell
	Lookup       export.Lookup  // for load balancers' names
	Log          logs.Logger
}

// Controller is one replica.
type Controller struct {
	Options
	health    *kube.Health
	elector   *reconcile.Elector
	events    *reconcile.Events
	local     *export.Local
	hubCache  *members.HubCache
	board     *members.Board
	heartbeat *members.Heartbeat
	exporter  *export.Exporter
	importer  *imports.Importer
	metrics   *metrics

	exportQueue, importQueue *reconcile.Queue
}

// New returns a controller. It must be run.
func New(options Options) *Controller {
	c := &Controller{Options: options, exportQueue: reconcile.NewBatchingQueue(), importQueue: reconcile.NewBatchingQueue()}
	c.health = kube.NewHealth(c.Log, kube.Effects{Unsynced: "nothing is exported or imported", Stale: "exports and imports may be stale"})
	lease := model.Key{Namespace: c.Cluster.Namespace, Name: marks.ControllerLease}
	c.elector = reconcile.NewElector(c.Cluster.CoordinationV1(), lease, c.leadershipChanged)
	c.events = reconcile.NewEvents(c.Cluster.CoreV1(), c.elector.Identity(), c.Log)
	c.hubCache = members.NewHubCache(c.Hub, c.Settings, demand{c}, triggers{c}, c.Log)
	own := export.Options{ClusterID: c.ClusterID, Cluster: c.Cluster, Namespaces: c.Namespaces, Lookup: c.Lookup, Log: c.Log}
	own.Imported = func(service model.Key) *merge.Export { return c.importer.OwnExport(service) }
	c.local = export.NewLocal(own, c.hubCache, triggers{c})
	c.importer = imports.NewImporter(
		c.local,
		c.hubCache,
		c.importQueue,
		triggers{c}.conflictsChanged,
		imports.Options{Families: c.Families, MemberLimit: c.MemberLimit, Log: c.Log},
	)
	c.board = members.NewBoard(c.Probes.Address, c.hubCache)
	c.heartbeat = members.NewHeartbeat(c.hubCache, c.board, ownCluster{c})
	c.elector.Board = c.board
	c.elector.Handover = c.heartbeat
	c.exporter = export.NewExporter(c.local, c.hubCache, c.heartbeat, c.importer.Conflicts)
	c.metrics = newMetrics(c)
	return c
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	run.Together(ctx,
		func(ctx context.Context) { c.local.Run(ctx, c.health) },
		func(ctx context.Context) { c.importer.Run(ctx, c.health) },
		func(ctx context.Context) { c.hubCache.Prober.Run(ctx, c.leading) },
		func(ctx context.Context) { c.hubCache.Own.Run(ctx, c.Cluster, c.Log) },
		c.heartbeat.Run,
		c.hubCache.Run,
		c.elector.Run,
		c.events.Run,
		reconcile.NewLoop(c.exportQueue, leadership{c}, c.exportStage()).Run,
		reconcile.NewLoop(c.importQueue, leadership{c}, c.importStage()).Run,
	)
}

// Err says why the controller cannot work, or is nil. It can work without the hub, once it has tried it.
func (c *Controller) Err() error {
	err := c.clusterErr()
	if err == nil && errors.Is(c.hubCache.Err(), kube.ErrNotSynced) {
		return kube.ErrNotSynced
	}
	return err
}

func (c *Controller) clusterErr() error {
	return cmp.Or(c.local.Err(), c.importer.Err(), c.hubCache.Own.Err())
}

func (c *Controller) leadershipChanged(leading bool) {
	if leading {
		c.Log.Infof("This replica, %s, now exports and imports", c.elector.Identity())
	} else {
		c.Log.Infof("This replica no longer exports and imports")
	}
}

func (c *Controller) leading() bool {
	term, _ := c.elector.Term()
	return term != nil
}

// leadership counts a replica that cannot use the hub as blocked, so one that can takes the Lease over. Until then it works on.
type leadership struct{ *Controller }

func (l leadership) Term() (context.Context, error) { return l.elector.Term() }

func (l leadership) SetBlocked(blocked bool) {
	l.elector.SetBlocked(blocked || l.hubCache.Err() != nil)
}
