package controller

import (
	"cmp"
	"time"

	"github.com/clusterset/clusterset/internal/controller/export"
	"github.com/clusterset/clusterset/internal/controller/hubcache"
	"github.com/clusterset/clusterset/internal/controller/importcache"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
)

// headStartPerService is a little more than the plugin takes to fail one derived Service over, if it has the API server to itself.
// Without the head start, the controller's own writes would compete with the plugin's, and a large failover would take twice as long.
// An import does not wait for all of it: the plugin's patch of its routing status has it synced at once.
const headStartPerService = 5 * time.Millisecond

// addTriggers queues, for each kind of change, the services that it affects.
func (c *Controller) addTriggers() {
	c.namespaces.Changed.Add(func(namespace string) { c.syncBoth(c.importer.KeysIn(namespace)) })
	c.local.OfferChanged.Add(func(change export.OfferChange) {
		c.exportQueue.AddChanged(change.Service, change.Priority)
		c.importQueue.AddChanged(change.Service, change.Priority)
	})
	c.local.StatusChanged.Add(func(service model.Key) { c.exportQueue.Add(service) })
	c.current.ImportChanged.Add(func(service model.Key) {
		c.importQueue.Add(service)
		c.syncConflicts(service)
		c.syncExtended(service)
	})
	c.current.SliceChanged.Add(func(change importcache.SliceChange) { c.syncExtended(cmp.Or(change.Next, change.Old).Service) })
	c.local.ExtendedChanged.Add(func(service model.Key) { c.extendQueue.AddChanged(service, reconcile.Failover) })

	c.hubCache.OwnObjectChanged.Add(func(object *hub.Object) { c.exportQueue.Add(object.Service) })
	c.hubCache.RecordChanged.Add(c.recordChanged)
	c.hubCache.InventoryConfirmed.Add(func() { c.syncBoth(c.importer.Remembered()) })
	c.hubCache.PropertiesChanged.Add(func() { c.syncBoth(c.current.UsingProperties()) })
	// This cluster's properties decide whom its exports are for, and which of the other members' exports are for it.
	c.hubCache.Own.Changed.Add(func() { c.syncBoth(c.importer.Keys()) })
	// Each export's status says whether the hub can be used, and imports ignore the cached hub objects while the hub refuses this member.
	c.access.Changed.Add(func() {
		c.exportQueue.Add(c.exporter.Keys()...)
		c.importQueue.Add(c.importer.Keys()...)
	})

	c.members.StateChanged.Add(c.stateChanged)
	c.members.ServiceDrainChanged.Add(func(service model.Key) {
		c.stored.SaveSoon()
		c.syncExtended(service)
		c.importQueue.AddChanged(service, reconcile.Failover)
	})
	c.checker.Changed.Add(func(service model.Key) { c.importQueue.AddChanged(service, reconcile.Failover) })
}

func (c *Controller) recordChanged(change hubcache.RecordChange) {
	// If the namespace is selected later, all of its services are synced then.
	if !c.namespaces.IsSelected(change.Service.Namespace) {
		return
	}
	priority := reconcile.Routine
	if change.MayRemove {
		priority = reconcile.Removal
	}
	c.importQueue.AddChanged(change.Service, priority)
	if !change.ID.IsSlice {
		c.syncConflicts(change.Service)
	}
}

// stateChanged spreads a member's new state in the order that moves the most traffic soonest. One write of the cluster state changes
// every DNS answer. The slices behind the derived and the extended Services are rewritten next. The imports and their slices come last.
func (c *Controller) stateChanged(member string) {
	c.stored.SaveSoon()
	affected := c.current.Showing(member)
	var headStart time.Duration
	for _, imp := range affected {
		c.syncExtended(kube.KeyOf(imp))
		if imp.Annotations[marks.Routing] != "" {
			headStart += headStartPerService
		}
	}
	time.AfterFunc(headStart, func() {
		for _, imp := range affected {
			c.importQueue.AddChanged(kube.KeyOf(imp), reconcile.Failover)
		}
	})
}

// syncConflicts queues the cluster's own export of a service, if it has one, since its Conflict condition depends on the other exports.
func (c *Controller) syncConflicts(service model.Key) {
	if c.local.Exports.Get(service) != nil {
		c.exportQueue.Add(service)
	}
}

func (c *Controller) syncExtended(service model.Key) {
	if c.local.Extended(service) != nil {
		c.extendQueue.AddChanged(service, reconcile.Failover)
	}
}

func (c *Controller) syncBoth(services []model.Key) {
	c.exportQueue.Add(services...)
	c.importQueue.Add(services...)
}
