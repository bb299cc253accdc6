package export

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/controller/health"
	"github.com/clusterset/clusterset/internal/controller/hubaccess"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/merge"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
)

// ReasonFailed is the reason of the Problem that a service's objects cannot be put on the hub.
const ReasonFailed = "ExportFailed"

// publishTimeout leaves a sync the time to say in the export's status that the hub does not answer.
const publishTimeout = 8 * time.Second

// Exporter syncs one service at a time to the hub.
type Exporter struct {
	// Withdrew runs after an export has been deleted from the hub. The other members remove it only once an inventory confirms that.
	Withdrew run.Hooks

	local     *Local
	members   *health.Members
	access    *hubaccess.Access
	conflicts func(model.Key) []merge.Conflict
	clock     clock
	refusals  refusals
}

// NewExporter returns an exporter. conflicts returns what the members' exports of a service disagree on.
func NewExporter(local *Local, members *health.Members, access *hubaccess.Access, conflicts func(model.Key) []merge.Conflict) *Exporter {
	e := &Exporter{local: local, members: members, access: access, conflicts: conflicts}
	e.refusals.messages = map[model.Key]string{}
	// Another replica, whose clock may be ahead of this one's, may have stamped the member's objects.
	local.Hub.OwnObjectChanged.Add(func(object *hub.Object) { e.clock.observe(object.Stamp) })
	return e
}

// Keys lists the services that the cluster exports, or has objects on the hub for.
func (e *Exporter) Keys() []model.Key {
	keys := e.local.Exports.Keys()
	for _, object := range e.local.Hub.OwnObjects.List() {
		keys = append(keys, object.Service)
	}
	return keys
}

// Sync publishes what the cluster exports for a service, and reports the result in the ServiceExport's status.
func (e *Exporter) Sync(ctx context.Context, key model.Key) error {
	export := e.local.Exports.Get(key)
	offer, invalid := e.local.offerFor(export)
	hubErr := e.access.Err()
	// The export is queued again as soon as the hub may be written to, or the load balancer's name has been looked up.
	if errors.Is(hubErr, kube.ErrNotSynced) || (offer != nil && offer.Resolving) {
		return nil
	}
	var err error
	if hubErr == nil {
		err = e.publish(ctx, key, offer)
	}
	if export == nil {
		e.refusals.note(key, nil)
	}
	if export == nil || kube.Outdated(err) || errors.Is(err, reconcile.ErrMore) {
		return err
	}
	conditions := conditionsFor(export, attempt{offer, invalid, hubErr, err}, e.conflicts(key))
	conditions = append(conditions, e.ignoredCondition(export)...)
	statusErr := e.writeStatus(ctx, export, e.refusals.yield(export, conditions))
	if statusErr == nil {
		e.refusals.note(key, invalid)
	}
	return errors.Join(err, statusErr)
}

// publish makes the member's objects on the hub equal to its offer for a service. A nil offer withdraws them.
func (e *Exporter) publish(ctx context.Context, key model.Key, offer *Offer) error {
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	offered := map[string]*hub.Object{}
	var wanted []wantedObject
	for _, object := range offer.objects() {
		offered[object.Name()] = object
		wanted = append(wanted, wantedObject{
			Key:    e.local.Hub.Key(object.Name()),
			Index:  object == offer.Export,
			Build:  func(stored *hub.Object) (*corev1.ConfigMap, error) { return e.configMapFor(object, stored) },
			Urgent: func(stored *hub.Object) bool { return stored.Ready > object.Ready },
		})
	}
	stored := e.storedFor(key, offered)
	if err := e.confirm(ctx, key, offer, offered, stored); err != nil {
		return err
	}
	err := e.writer().Apply(ctx, wanted, stored)
	isWithdrawn := func(object *hub.Object) bool {
		return offer == nil || (object.Kind == hub.KindExport && offered[object.Name()] == nil)
	}
	if slices.ContainsFunc(stored, isWithdrawn) && !errors.Is(err, reconcile.ErrMore) {
		e.Withdrew.Notify()
	}
	return onTheHub(err)
}

// storedFor returns the member's objects that an offer replaces. It also looks by name, as a damaged object may not name its service.
func (e *Exporter) storedFor(key model.Key, offered map[string]*hub.Object) (stored []*hub.Object) {
	for name := range offered {
		stored = append(stored, kube.Present(nil, e.local.Hub.OwnObjects.Get(e.local.Hub.Key(name)))...)
	}
	for _, object := range e.local.Hub.OwnObjectsOf(key) {
		if offered[object.Name()] == nil && !object.LaterFormat {
			stored = append(stored, object)
		}
	}
	return stored
}

// confirm makes sure that nothing is replaced or deleted because the cluster's caches are behind.
func (e *Exporter) confirm(ctx context.Context, key model.Key, offer *Offer, offered map[string]*hub.Object, stored []*hub.Object) error {
	if offer == nil && len(stored) > 0 && model.IsLabel(key.Name) && model.IsLabel(key.Namespace) {
		return e.local.ConfirmNoOffer(ctx, key)
	}
	if offer == nil {
		return nil
	}
	latestReplaced := ""
	for _, object := range stored {
		next := offered[object.Name()]
		if next == nil || !next.HasSameContent(object) {
			latestReplaced = kube.Latest(latestReplaced, object.Source)
		}
	}
	return e.local.ConfirmSlices(ctx, offer, latestReplaced)
}

func (e *Exporter) configMapFor(object, stored *hub.Object) (*corev1.ConfigMap, error) {
	if object.HasSameContent(stored) {
		return nil, reconcile.ErrUpToDate
	}
	if stored != nil && stored.LaterFormat {
		return nil, reconcile.Lastingf(ReasonFailed, "the hub's ConfigMap %s is left alone, as %v: upgrade this controller, or delete it",
			stored.Name(), stored.Damage)
	}
	configMap, err := object.ConfigMap(e.clock.next())
	if err != nil {
		return nil, reconcile.Lastingf(ReasonFailed, "%v", err)
	}
	return configMap, nil
}

type (
	objectWriter = reconcile.SliceWriter[*corev1.ConfigMap, hub.Object]
	wantedObject = reconcile.Wanted[*corev1.ConfigMap, hub.Object]
)

func (e *Exporter) writer() objectWriter {
	return objectWriter{
		API:   func(string) kube.API[*corev1.ConfigMap] { return hub.ConfigMaps(e.local.Hub.Client) },
		Cache: e.local.Hub.OwnObjects,
		RefOf: func(o *hub.Object) kube.Ref {
			return kube.Ref{Key: e.local.Hub.Key(o.Name()), UID: o.UID, Version: o.Version}
		},
		Unwatched: func(ctx context.Context, wanted *corev1.ConfigMap) error {
			if err := hub.Exports(e.local.Hub.Client).CheckUnwatched(ctx, wanted.Name); err != nil {
				return err
			}
			return reconcile.Problemf(ReasonFailed, "the hub's ConfigMap %s has lost its labels: delete it", e.local.Hub.Key(wanted.Name))
		},
	}
}

// onTheHub marks each failed request as one to the hub, so that users do not look for the cause in their own cluster.
func onTheHub(err error) (named error) {
	for _, one := range reconcile.Split(err) {
		if reconcile.ReasonOf(one) == "" {
			one = fmt.Errorf("on the hub: %w", one)
		}
		named = errors.Join(named, one)
	}
	return named
}
