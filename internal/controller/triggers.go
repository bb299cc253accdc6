package controller

import (
	"errors"

	"github.com/clusterset/clusterset/internal/controller/members"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
)

// triggers listens to the watch caches, and queues the services that each change bears on.
type triggers struct{ *Controller }

func (t triggers) OfferChanged(key model.Key, priority reconcile.Priority) {
	t.exportQueue.AddChanged(key, priority)
	t.importQueue.AddChanged(key, priority)
}

func (t triggers) StatusChanged(key model.Key) { t.exportQueue.Add(key) }

func (t triggers) NamespaceChanged(namespace string) {
	if errors.Is(t.local.Namespaces.Err(), kube.ErrNotSynced) { // the first list is under way, and a repair follows it
		return
	}
	t.syncBoth(t.importer.KeysIn(namespace))
}

func (t triggers) OwnObjectChanged(old, next *hub.Object) {
	for _, object := range kube.Present(old, next) {
		t.exporter.Observe(object)
		t.exportQueue.Add(object.Service)
	}
}

// RecordChanged passes over a namespace that the cluster does not import into, whose services are all synced if that changes.
func (t triggers) RecordChanged(record *members.Record, withdraws bool) {
	if !t.local.IsSelected(record.Service.Namespace) {
		return
	}
	priority := reconcile.Routine
	if withdraws {
		priority = reconcile.Removal
	}
	t.importQueue.AddChanged(record.Service, priority)
	if !record.ID.IsSlice {
		t.conflictsChanged(record.Service)
	}
}

func (t triggers) InventoryConfirmed() { t.syncBoth(t.importer.Remembered()) }

// AccessChanged syncs every export, as its status says whether the hub can be used.
// It syncs every import too, as they ignore the cached hub objects for as long as the hub refuses this member.
func (t triggers) AccessChanged() {
	t.exportQueue.Add(t.exporter.Keys()...)
	t.importQueue.Add(t.importer.Keys()...)
}

func (t triggers) StateChanged(member string) {
	if t.leading() {
		t.Log.Infof("The member %s is %s", member, t.hubCache.StateOf(member))
	}
	for _, imp := range t.importer.From(member) {
		t.importQueue.AddChanged(kube.KeyOf(imp), reconcile.Failover)
	}
}

func (t triggers) ServiceDrainChanged(service model.Key) {
	t.importQueue.AddChanged(service, reconcile.Failover)
}

func (t triggers) PropertiesChanged() { t.syncBoth(t.importer.GoingByProperties()) }

// OwnPropertiesChanged syncs everything, as they say whom this cluster's exports are for, and which others' are for it.
func (t triggers) OwnPropertiesChanged() {
	t.syncBoth(t.importer.Keys())
}

// conflictsChanged hears of a change to another member's export, or to the import that remembers those.
func (t triggers) conflictsChanged(key model.Key) {
	if t.local.Exports.Get(key) != nil {
		t.exportQueue.Add(key)
	}
}

func (t triggers) syncBoth(keys []model.Key) {
	t.exportQueue.Add(keys...)
	t.importQueue.Add(keys...)
}
