package export

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/controller/members"
	"github.com/clusterset/clusterset/internal/controller/merge"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ReasonFailed is the reason of the Problem that a service's objects cannot be put on the hub.
const ReasonFailed = "ExportFailed"

// publishTimeout leaves a sync the time to say in the export's status that the hub does not answer.
const publishTimeout = 8 * time.Second

// Exporter syncs one service at a time to the hub.
type Exporter struct {
	local     *Local
	view      *members.View
	heartbeat *members.Heartbeat
	conflicts func(model.Key) []merge.Conflict
	clock     clock
}

// NewExporter returns an exporter. conflicts gives those of a service's merged exports.
func NewExporter(local *Local, view *members.View, heartbeat *members.Heartbeat, conflicts func(model.Key) []merge.Conflict) *Exporter {
	return &Exporter{local: local, view: view, heartbeat: heartbeat, conflicts: conflicts}
}

// Keys lists the services that the cluster exports, or has objects on the hub for.
func (e *Exporter) Keys() []model.Key {
	keys := e.local.Exports.Keys()
	for _, object := range e.view.OfMember(e.local.ClusterID) {
		keys = append(keys, object.Service)
	}
	return keys
}

// Sync makes the hub say what the cluster exports for a service, and the ServiceExport's status say how that went.
func (e *Exporter) Sync(ctx context.Context, key model.Key) error {
	export := e.local.Exports.Get(key)
	offer, invalid := e.local.offerFor(export)
	hubErr := e.heartbeat.HubErr()
	var err error
	if hubErr == nil {
		err = e.publish(ctx, key, offer)
	}
	if export == nil || kube.Outdated(err) || errors.Is(err, reconcile.ErrMore) {
		return err
	}
	conditions := conditionsFor(offer, invalid, hubErr, err, e.conflicts(key))
	return errors.Join(err, e.writeStatus(ctx, export, conditions))
}

// difference is the writes that would make the hub right for one service.
type difference struct {
	write  []*hub.Object // the export comes after its slices, so that it lists none that is not there yet
	delete []*hub.Object
	stored map[string]*hub.Object // by name
	source string                 // the latest among the slices that would be replaced or deleted
}

func (e *Exporter) differenceFor(key model.Key, offer *Offer) difference {
	d := difference{stored: map[string]*hub.Object{}}
	wanted := map[string]bool{}
	if offer != nil {
		for _, object := range append(slices.Clip(offer.Slices), offer.Export) {
			name := object.Name()
			wanted[name] = true
			d.stored[name] = e.view.Objects.Get(e.view.Key(name))
			if !object.Says(d.stored[name]) {
				d.write = append(d.write, object)
				d.noteReplaced(d.stored[name])
			}
		}
	}
	for _, object := range e.view.OfService(key) {
		if object.Member == e.local.ClusterID && !wanted[object.Name()] && !object.LaterFormat {
			d.delete = append(d.delete, object)
			d.noteReplaced(object)
		}
	}
	return d
}

func (d *difference) noteReplaced(stored *hub.Object) {
	if stored != nil {
		d.source = kube.Latest(d.source, stored.Source)
	}
}

// confirm makes sure that the difference does not come from caches that are behind.
func (e *Exporter) confirm(ctx context.Context, key model.Key, offer *Offer, d difference) error {
	switch {
	case offer != nil:
		return e.local.ConfirmSlices(ctx, offer, d.source)
	case len(d.delete) > 0 && model.IsLabel(key.Name) && model.IsLabel(key.Namespace):
		return e.local.ConfirmNoOffer(ctx, key)
	}
	return nil
}

func (e *Exporter) publish(ctx context.Context, key model.Key, offer *Offer) (problems error) {
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	d := e.differenceFor(key, offer)
	if err := e.confirm(ctx, key, offer, d); err != nil {
		return err
	}
	var batch reconcile.Batch
	for _, object := range d.write {
		if batch.Full() {
			return batch.Finish(ctx, reconcile.ErrMore)
		}
		err := e.write(ctx, &batch, object, d.stored[object.Name()])
		if !reconcile.OnlyProblems(err) && !kube.Refused(err) {
			return batch.Finish(ctx, err)
		}
		problems = errors.Join(problems, err) // one record that cannot be written holds up no other
	}
	for _, object := range d.delete {
		if batch.Full() {
			return batch.Finish(ctx, reconcile.ErrMore)
		}
		err := e.delete(ctx, &batch, object)
		if err != nil && !kube.Refused(err) {
			return batch.Finish(ctx, err)
		}
		problems = errors.Join(problems, err)
	}
	err := batch.Finish(ctx, problems)
	if offer == nil && len(d.delete) > 0 {
		e.heartbeat.Announce()
	}
	return err
}

// write creates an object, or replaces the stored one.
func (e *Exporter) write(ctx context.Context, batch *reconcile.Batch, object, stored *hub.Object) error {
	if stored != nil && stored.LaterFormat {
		return reconcile.Lastingf(ReasonFailed, "the hub's ConfigMap %s is left alone, as %v: upgrade this controller, or delete it",
			stored.Name(), stored.Damage)
	}
	configMap, err := object.ConfigMap(e.clock.next())
	if err != nil {
		return reconcile.Lastingf(ReasonFailed, "%v", err)
	}
	configMaps := e.view.Hub.CoreV1().ConfigMaps(e.view.Hub.Namespace)
	key := e.view.Key(configMap.Name)
	if stored == nil {
		_, err = configMaps.Create(ctx, configMap, metav1.CreateOptions{})
	} else {
		configMap.ResourceVersion = stored.Version
		_, err = configMaps.Update(ctx, configMap, metav1.UpdateOptions{})
	}
	if apierrors.IsAlreadyExists(err) && e.view.Objects.Lacks(ctx, key) {
		return reconcile.Problemf(ReasonFailed, "the hub's ConfigMap %s has lost its labels: delete it", key)
	}
	if err != nil {
		return fmt.Errorf("on the hub: %w", err)
	}
	reconcile.ExpectChange(batch, e.view.Objects, key, stored)
	return nil
}

func (e *Exporter) delete(ctx context.Context, batch *reconcile.Batch, stored *hub.Object) error {
	configMaps := e.view.Hub.CoreV1().ConfigMaps(e.view.Hub.Namespace)
	if err := configMaps.Delete(ctx, stored.Name(), kube.IfUnchanged(stored.UID, stored.Version)); err != nil {
		return fmt.Errorf("on the hub: %w", err)
	}
	reconcile.ExpectChange(batch, e.view.Objects, e.view.Key(stored.Name()), stored)
	return nil
}
