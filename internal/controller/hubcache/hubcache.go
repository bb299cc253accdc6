// Package hubcache watches the hub for one member: every member's exports, slices and Lease, and the drain marks.
//
// It holds all of the hub's objects, so nothing that changes in this cluster needs another request to the hub. The other members'
// objects are kept compressed, and are decoded only while this cluster imports them. What one member can make it hold is bounded.
//
// An object that is missing from the hub proves nothing, since the hub may have been emptied or restored.
// Only a [ConfirmedInventory] says that a member has withdrawn something. The package writes nothing, and judges no member's health.
package hubcache

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/clusterset/clusterset/internal/controller/importcache"
	"github.com/clusterset/clusterset/internal/controller/namespaces"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
)

var (
	byService     = kube.Index[hub.Object]{Name: "service", Values: func(o *hub.Object) []string { return []string{o.Service.String()} }}
	marksByMember = kube.Index[hub.DrainMark]{Name: "member", Values: func(m *hub.DrainMark) []string { return []string{m.Scope.Member()} }}
)

// Options say which member the cache is for.
type Options struct {
	ClusterID string
	// MemberLimit bounds the size of one other member's decoded objects.
	MemberLimit int
	// Properties are those of this cluster that the operator has given as flags.
	Properties map[string]string
	Log        logs.Logger
}

// RecordChange says that another member's export or slice has been added, changed or deleted.
type RecordChange struct {
	*Record
	// MayRemove is true if the change may take an endpoint away, which makes it urgent.
	MayRemove bool
}

// Cache is the watch caches of the hub.
type Cache struct {
	ClusterID string
	Client    *kube.Client
	// OwnObjects has this member's exports and slices. One watch brings the other members' too, so its error also stands for theirs.
	OwnObjects *kube.Cache[hub.Object]
	Leases     *kube.Cache[hub.MemberLease]
	Drains     *kube.Cache[hub.DrainMark]
	Own        *OwnProperties

	// OwnObjectChanged is told of both the old and the new version of one of this member's objects.
	OwnObjectChanged run.Handlers[*hub.Object]
	RecordChanged    run.Handlers[RecordChange]
	// LeaseStored and DrainStored are told of each Lease and mark that is added or changed. A deletion is no news, so they miss it.
	LeaseStored run.Handlers[*hub.MemberLease]
	DrainStored run.Handlers[*hub.DrainMark]
	// LeasesListed runs once, after the first list of Leases and before Err can be nil. Its handlers may make a request.
	LeasesListed       run.Handlers[context.Context]
	InventoryConfirmed run.Hooks
	// PropertiesChanged runs when the properties on some member's Lease may have changed.
	PropertiesChanged run.Hooks
	// AvailabilityChanged runs when Err becomes nil, and when it stops being nil.
	AvailabilityChanged run.Hooks

	namespaces *namespaces.Cache
	usage      *importcache.Usage
	health     *kube.Health
	log        logs.Logger
	shutOut    atomic.Bool
	archive    *archive
	confirmDue run.Signal

	mu sync.Mutex
	// toConfirm has the members whose Lease or objects have changed since their inventory was last compared.
	toConfirm map[string]bool
	confirmed map[string]*ConfirmedInventory
}

// New returns a cache that is empty until it is run. The namespaces and the usage tell it which objects the cluster has a use for.
func New(hubClient *kube.Client, own *namespaces.Cache, usage *importcache.Usage, options Options) *Cache {
	effects := kube.Effects{Unsynced: "nothing passes to or from the hub", Stale: "imports from the hub may be stale"}
	c := &Cache{
		ClusterID:  options.ClusterID,
		Client:     hubClient,
		Own:        &OwnProperties{given: options.Properties},
		namespaces: own,
		usage:      usage,
		health:     kube.NewHealth(options.Log, effects),
		log:        options.Log,
		archive:    newArchive(options.MemberLimit),
		confirmDue: run.NewSignal(),
		toConfirm:  map[string]bool{},
		confirmed:  map[string]*ConfirmedInventory{},
	}
	c.OwnObjects = kube.NewCache(c.ownObjectChanged, byService)
	c.Leases = kube.NewCache(c.leaseChanged)
	c.Drains = kube.NewCache(func(_, next *hub.DrainMark) {
		if next != nil {
			c.DrainStored.Notify(next)
		}
	}, marksByMember)
	return c
}

// Run watches the hub until ctx ends.
func (c *Cache) Run(ctx context.Context) {
	exports, leases, drains := hub.Exports(c.Client), hub.Members(c.Client), hub.DrainMarks(c.Client)
	notifyOnce := sync.OnceFunc(func() { c.LeasesListed.Notify(ctx) })
	reportLeases := func(err error) {
		if err == nil {
			notifyOnce()
		}
		c.Leases.Report(err)
	}
	run.Together(ctx,
		func(ctx context.Context) { kube.Watch(ctx, exports, intake{c}, c.reporter(exports, c.reportObjects)) },
		kube.Inform(leases, hub.ReadMember).Into(c.Leases, c.reporter(leases, reportLeases)),
		kube.Inform(drains, hub.ReadDrainMark).Into(c.Drains, c.reporter(drains, c.Drains.Report)),
		c.confirmInventories,
	)
}

func (c *Cache) reporter(collection kube.Collection, toCache func(error)) func(error) {
	toHealth := c.health.Track(collection, "configmaps and leases in the hub's namespace, "+c.Client.Namespace)
	return func(err error) {
		wasCurrent := c.Err() == nil
		toCache(err)
		toHealth(err)
		if wasCurrent != (c.Err() == nil) {
			c.AvailabilityChanged.Notify()
		}
	}
}

func (c *Cache) reportObjects(err error) {
	if err == nil || kube.Denied(err) {
		c.shutOut.Store(err != nil)
	}
	c.OwnObjects.Report(err)
}

// ShutOut reports whether the hub has refused this member's credential, and has not accepted it since.
func (c *Cache) ShutOut() bool { return c.shutOut.Load() }

// Err says why the cache is not current, or is nil.
func (c *Cache) Err() error { return cmp.Or(c.OwnObjects.Err(), c.Leases.Err(), c.Drains.Err()) }

// LeaseOf returns a member's Lease, or nil.
func (c *Cache) LeaseOf(member string) *hub.MemberLease {
	return c.Leases.Get(c.Key(hub.MemberName(member)))
}

// HasDeparted reports whether `leave` or `forget` has removed a member.
func (c *Cache) HasDeparted(member string) bool { return c.LeaseOf(member).Departure() != 0 }

// MarkOf returns the drain mark of a member or of one of its services, or nil.
func (c *Cache) MarkOf(scope hub.DrainScope) *hub.DrainMark {
	return c.Drains.Get(c.Key(hub.DrainName(scope)))
}

// MarksOf returns the drain marks of a member and of all its services.
func (c *Cache) MarksOf(member string) []*hub.DrainMark {
	return c.Drains.ByIndex(marksByMember, member)
}

// Knows reports whether the hub has a Lease, a drain mark, an export or a slice of a member's.
func (c *Cache) Knows(member string) bool {
	return c.LeaseOf(member) != nil || len(c.MarksOf(member)) > 0 || c.archive.has(member)
}

// OwnObjectsOf returns this member's export and slices of a service, as the hub has them.
func (c *Cache) OwnObjectsOf(service model.Key) []*hub.Object {
	return c.OwnObjects.ByIndex(byService, service.String())
}

// OwnExport returns this member's export of a service as the hub has it, or nil.
func (c *Cache) OwnExport(service model.Key) *hub.Export {
	for _, name := range hub.ExportNames(c.ClusterID, service) {
		object := c.OwnObjects.Get(c.Key(name))
		if object != nil && object.Export != nil {
			return object.Export
		}
	}
	return nil
}

// Key returns the key of one of the hub's objects.
func (c *Cache) Key(name string) model.Key {
	return model.Key{Namespace: c.Client.Namespace, Name: name}
}

func (c *Cache) ownObjectChanged(old, next *hub.Object) {
	if next != nil && next.Damage != nil && (old == nil || old.Version != next.Version) {
		c.warnOfDamage(next)
	}
	for _, object := range kube.Present(old, next) {
		c.OwnObjectChanged.Notify(object)
	}
}

func (c *Cache) warnOfDamage(object *hub.Object) {
	c.log.Warningf("Ignoring the hub's ConfigMap %s, from %s for %s: %v", object.Name(), object.Member, object.Service, object.Damage)
}

func (c *Cache) leaseChanged(old, next *hub.MemberLease) {
	if next != nil && next.LaterFormat && (old == nil || !old.LaterFormat) {
		c.log.Warningf("Ignoring the hub's Lease %s, which is of a later format: upgrade this controller", hub.MemberName(next.ID))
	}
	if next != nil {
		c.LeaseStored.Notify(next)
	}
	if old == nil || next == nil || old.Departed != next.Departed || !maps.Equal(old.Properties, next.Properties) {
		c.PropertiesChanged.Notify()
	}
	c.queueConfirmation(cmp.Or(next, old).ID)
}

func (c *Cache) queueConfirmation(member string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.toConfirm[member] = true
	c.confirmDue.Raise()
}
