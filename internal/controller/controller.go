// Package controller is KEP-1645's mcs-controller. It carries a cluster's exports to a hub, and makes imports from all the members' exports.
//
// Exporting and importing each have a loop, so that a hub that hangs cannot hold up the cluster's own imports.
package controller

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/clusterset/clusterset/internal/controller/export"
	"github.com/clusterset/clusterset/internal/controller/imports"
	"github.com/clusterset/clusterset/internal/controller/members"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	"k8s.io/apimachinery/pkg/labels"
)

// Options say which cluster a controller is for.
type Options struct {
	ClusterID     string
	Cluster, Hub  *kube.Client
	Namespaces    labels.Selector
	MemberTimeout time.Duration
	Log           logs.Logger
}

// Controller is one replica.
type Controller struct {
	Options
	health    *kube.Health
	elector   *reconcile.Elector
	events    *reconcile.Events
	local     *export.Local
	view      *members.View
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
	c.local = export.NewLocal(c.ClusterID, c.Cluster, c.Namespaces, export.Handlers{
		OfferChanged:     c.serviceChanged,
		StatusChanged:    func(key model.Key) { c.exportQueue.Add(key) },
		NamespaceChanged: c.namespaceChanged,
	})
	c.view = members.NewView(c.Hub, c.ClusterID, c.MemberTimeout, members.Handlers{
		ObjectChanged: c.hubObjectChanged,
		Confirmed:     func(string) { c.syncAgain(c.importer.Remembered()) },
		HealthChanged: c.hubHealthChanged,
		StateChanged:  c.memberStateChanged,
	}, c.Log)
	c.importer = imports.NewImporter(c.local, c.view, c.importQueue, c.importChanged, c.Log)
	c.heartbeat = members.NewHeartbeat(c.view, members.Self{
		Working:    func() bool { return c.leading() && c.clusterErr() == nil },
		ClusterUID: c.local.ClusterUID,
		Inventory:  func(previous *hub.Inventory) *hub.Inventory { return c.exporter.Inventory(previous) },
		Imports:    func(member string) bool { return len(c.importer.From(member)) > 0 },
		Applied:    c.importer.Applied,
		Changed:    c.hubHealthChanged,
	})
	c.elector.Handover = c.heartbeat
	c.exporter = export.NewExporter(c.local, c.view, c.heartbeat, c.importer.Conflicts)
	c.metrics = newMetrics(c)
	return c
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	run.Together(ctx,
		func(ctx context.Context) { c.local.Run(ctx, c.health) },
		func(ctx context.Context) { c.importer.Run(ctx, c.health) },
		func(ctx context.Context) { credential.KeepRenewed(ctx, c.Cluster, c.Hub.Target, c.Log) },
		c.heartbeat.Run,
		c.view.Run,
		c.elector.Run,
		c.events.Run,
		reconcile.NewLoop(c.exportQueue, leadership{c}, c.exportStage()).Run,
		reconcile.NewLoop(c.importQueue, leadership{c}, c.importStage()).Run,
	)
}

// Err says why the controller cannot work, or is nil. It can work without the hub, once it has tried it.
func (c *Controller) Err() error {
	if errors.Is(c.view.Err(), kube.ErrNotSynced) {
		return kube.ErrNotSynced
	}
	return c.clusterErr()
}

func (c *Controller) clusterErr() error { return cmp.Or(c.local.Err(), c.importer.Err()) }

func (c *Controller) serviceChanged(key model.Key) {
	c.exportQueue.AddChanged(key)
	c.importQueue.AddChanged(key)
}

func (c *Controller) syncAgain(keys []model.Key) {
	c.exportQueue.Add(keys...)
	c.importQueue.Add(keys...)
}

func (c *Controller) namespaceChanged(namespace string) {
	if errors.Is(c.local.Namespaces.Err(), kube.ErrNotSynced) { // the first list is under way, and a repair follows it
		return
	}
	c.syncAgain(c.importer.KeysIn(namespace))
}

// importChanged may bring a change of conflicts, since the import remembers other members' exports.
func (c *Controller) importChanged(key model.Key) {
	if c.local.Exports.Get(key) != nil {
		c.exportQueue.Add(key)
	}
}

func (c *Controller) hubObjectChanged(old, next *hub.Object) {
	for _, object := range kube.Present(old, next) {
		if object.Member == c.ClusterID {
			c.exporter.Observe(object)
			c.exportQueue.Add(object.Service)
			continue
		}
		c.importQueue.AddChanged(object.Service)
		if object.Kind == hub.KindExport {
			c.importChanged(object.Service)
		}
	}
}

// hubHealthChanged takes in the imports too, as they pass over the hub's objects while it shuts this member out.
func (c *Controller) hubHealthChanged() {
	c.exportQueue.Add(c.exporter.Keys()...)
	c.importQueue.Add(c.importer.Keys()...)
}

func (c *Controller) memberStateChanged(member string) {
	if c.leading() {
		c.Log.Infof("The member %s is %s", member, c.view.StateOf(member))
	}
	for _, imp := range c.importer.From(member) {
		c.importQueue.Add(kube.KeyOf(imp))
	}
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

// leadership offers the Lease to a replica that can reach the hub, though this one works on without it.
type leadership struct{ *Controller }

func (l leadership) Term() (context.Context, error) { return l.elector.Term() }

func (l leadership) SetBlocked(blocked bool) { l.elector.SetBlocked(blocked || l.view.Err() != nil) }
