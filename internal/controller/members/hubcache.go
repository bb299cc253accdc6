// Package members follows the hub for one member: what the others have put there, what state each is in, and its own Lease.
package members

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/internal/controller/probes"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
)

var (
	byService     = kube.Index[hub.Object]{Name: "service", Values: func(o *hub.Object) []string { return []string{o.Service.String()} }}
	marksByMember = kube.Index[hub.DrainMark]{Name: "member", Values: func(m *hub.DrainMark) []string { return []string{m.Subject.Member()} }}
)

// Listener hears of changes to a HubCache.
type Listener interface {
	OwnObjectChanged(old, next *hub.Object)
	// RecordChanged is called when another member's object has come, changed or gone. withdraws is true if that may take an endpoint away.
	RecordChanged(record *Record, withdraws bool)
	InventoryConfirmed()
	// AccessChanged is called when this member comes to be able to use the hub, or unable.
	AccessChanged()
	StateChanged(member string)
	// ServiceDrainChanged is called when some member's export of a service is drained or undrained.
	ServiceDrainChanged(service model.Key)
	// PropertiesChanged is called for any member's, and OwnPropertiesChanged for this one's.
	PropertiesChanged()
	OwnPropertiesChanged()
}

// Settings are what the operator has said of this member.
type Settings struct {
	ClusterID     string
	MemberTimeout time.Duration
	MemberLimit   int // on the size of one member's objects
	Probes        probes.Options
	Properties    map[string]string
}

// HubCache is watch caches of the hub's exports, slices, member Leases and drain marks.
type HubCache struct {
	Client  *kube.Client
	Objects *kube.Cache[hub.Object] // Objects has this member's own exports and slices. Its error also stands for the others'.
	Leases  *kube.Cache[hub.MemberLease]
	Drains  *kube.Cache[hub.DrainMark]
	Roster  *Roster
	Prober  *probes.Prober
	Own     *OwnProperties

	self          string
	timeout       time.Duration
	listener      Listener
	health        *kube.Health
	log           logs.Logger
	shutOut       atomic.Bool
	serviceDrains *serviceDrains
	archive       *archive
	demand        Demand
	confirmDue    run.Signal

	mu        sync.Mutex
	changed   map[string]bool // the members whose inventories are worth another look
	confirmed map[string]*ConfirmedInventory
}

// NewHubCache returns a cache that is empty until it is run.
func NewHubCache(hubClient *kube.Client, settings Settings, demand Demand, listener Listener, log logs.Logger) *HubCache {
	effects := kube.Effects{Unsynced: "nothing passes to or from the hub", Stale: "imports from the hub may be stale"}
	c := &HubCache{
		Client:     hubClient,
		Roster:     NewRoster(settings.ClusterID, settings.MemberTimeout, listener.StateChanged),
		Own:        NewOwnProperties(settings.Properties, listener.OwnPropertiesChanged),
		self:       settings.ClusterID,
		timeout:    settings.MemberTimeout,
		listener:   listener,
		health:     kube.NewHealth(log, effects),
		log:        log,
		archive:    newArchive(settings.MemberLimit),
		demand:     demand,
		confirmDue: run.NewSignal(),
		changed:    map[string]bool{},
		confirmed:  map[string]*ConfirmedInventory{},
	}
	c.serviceDrains = newServiceDrains(listener.ServiceDrainChanged)
	c.Prober = probes.NewProber(settings.Probes, c.Roster.observeReach)
	c.Objects = kube.NewCache(c.ownObjectChanged, byService)
	c.Leases = kube.NewCache(c.leaseChanged)
	c.Drains = kube.NewCache(c.drainChanged, marksByMember)
	return c
}

// Run watches the hub until ctx ends.
func (c *HubCache) Run(ctx context.Context) {
	leases, drains := hub.Members(c.Client), hub.DrainMarks(c.Client)
	backdateOnce := sync.OnceFunc(func() { c.backdateMembers(ctx) })
	reportLeases := func(err error) {
		if err == nil { // Nothing is imported before the first report, so no traffic goes to a member that died long ago.
			backdateOnce()
		}
		c.Leases.Report(err)
	}
	run.Together(ctx,
		c.watchObjects,
		kube.Inform(leases, hub.ReadMember).Into(c.Leases, c.reporter(leases, reportLeases)),
		kube.Inform(drains, hub.ReadDrainMark).Into(c.Drains, c.reporter(drains, c.Drains.Report)),
		c.confirmInventories,
	)
}

// backdateMembers tells the roster how old each Lease is by the hub's clock. If the hub does not say, their silence starts now.
func (c *HubCache) backdateMembers(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	now, err := c.Client.Now(ctx)
	if err != nil {
		return
	}
	leases := c.Leases.List()
	for _, lease := range leases {
		isElsewhere := slices.ContainsFunc(leases, func(other *hub.MemberLease) bool { return slices.Contains(other.Elsewhere, lease.ID) })
		if lease.ID != c.self && !lease.Departed && !lease.Renewal.At.IsZero() && !isElsewhere {
			c.Roster.backdate(lease.ID, max(0, now.Sub(lease.Renewal.At)))
		}
	}
}

func (c *HubCache) watchObjects(ctx context.Context) {
	exports := hub.Exports(c.Client)
	kube.Watch(ctx, exports, intake{c}, c.reporter(exports, c.reportObjects))
}

func (c *HubCache) reporter(collection kube.Collection, toCache func(error)) func(error) {
	toHealth := c.health.Track(collection, "configmaps and leases in the hub's namespace, "+c.Client.Namespace)
	return func(err error) {
		wasCurrent := c.Err() == nil
		toCache(err)
		toHealth(err)
		if wasCurrent != (c.Err() == nil) {
			c.listener.AccessChanged()
		}
	}
}

func (c *HubCache) reportObjects(err error) {
	if err == nil || kube.Denied(err) {
		c.shutOut.Store(err != nil)
	}
	c.Objects.Report(err)
}

// ShutOut reports whether the hub has refused this member, and has not let it in since.
func (c *HubCache) ShutOut() bool { return c.shutOut.Load() }

// Err says why the cache is not current, or is nil.
func (c *HubCache) Err() error { return cmp.Or(c.Objects.Err(), c.Leases.Err(), c.Drains.Err()) }

// LeaseOf returns a member's Lease, or nil.
func (c *HubCache) LeaseOf(member string) *hub.MemberLease {
	return c.Leases.Get(c.Key(hub.MemberName(member)))
}

func (c *HubCache) markOf(subject hub.Subject) *hub.DrainMark {
	return c.Drains.Get(c.Key(hub.DrainName(subject)))
}

// StateOf returns a member's state. One that has departed is not put back on the roster for being asked about.
func (c *HubCache) StateOf(member string) model.MemberState {
	if member != c.self && c.LeaseOf(member).Departure() != 0 {
		return model.MemberSilent
	}
	return c.Roster.State(member)
}

// StateFor returns a member's state as far as one service goes, which may be drained by itself.
func (c *HubCache) StateFor(member string, service model.Key) model.MemberState {
	state := c.StateOf(member)
	if c.serviceDrains.isDrained(member, service) {
		return state.Drained()
	}
	return state
}

// OwnObjectsOf returns what the hub has of this member's for a service.
func (c *HubCache) OwnObjectsOf(service model.Key) []*hub.Object {
	return c.Objects.ByIndex(byService, service.String())
}

// OwnExport returns what the hub has of this member's export, or nil.
func (c *HubCache) OwnExport(service model.Key) *hub.Export {
	for _, name := range hub.ExportNames(c.self, service) {
		object := c.Objects.Get(c.Key(name))
		if object != nil && object.Export != nil {
			return object.Export
		}
	}
	return nil
}

// Key returns the key of one of the hub's objects.
func (c *HubCache) Key(name string) model.Key {
	return model.Key{Namespace: c.Client.Namespace, Name: name}
}

func (c *HubCache) ownObjectChanged(old, next *hub.Object) {
	if next != nil && next.Damage != nil && (old == nil || old.Version != next.Version) {
		c.warnOfDamage(next)
	}
	c.listener.OwnObjectChanged(old, next)
}

func (c *HubCache) warnOfDamage(object *hub.Object) {
	c.log.Warningf("Ignoring the hub's ConfigMap %s, from %s for %s: %v", object.Name(), object.Member, object.Service, object.Damage)
}

func (c *HubCache) leaseChanged(old, next *hub.MemberLease) {
	if next != nil && next.LaterFormat && (old == nil || !old.LaterFormat) {
		c.log.Warningf("Ignoring the hub's Lease %s, which is of a later format: upgrade this controller", hub.MemberName(next.ID))
	}
	switch {
	case next == nil || next.ID == c.self:
	case next.Departed:
		c.Prober.Forget(next.ID)
	default:
		c.Prober.Publish(next.ID, next.Probes)
	}
	if next != nil {
		c.Roster.observeLease(next, c.Err() == nil)
	}
	if next != nil && !next.Departed { // its marks may have outlasted an uninstall
		for _, mark := range c.Drains.ByIndex(marksByMember, next.ID) {
			c.drainChanged(nil, mark)
		}
	}
	if old == nil || next == nil || old.Departed != next.Departed || !maps.Equal(old.Properties, next.Properties) {
		c.listener.PropertiesChanged()
	}
	c.markChanged(cmp.Or(next, old).ID)
}

func (c *HubCache) drainChanged(_, next *hub.DrainMark) {
	if next == nil {
		return
	}
	if _, isService := next.Subject.Service(); isService {
		c.serviceDrains.observe(next.Subject, next.Drain)
	} else {
		c.Roster.observeDrain(next)
	}
}

// observeDrainsHere takes all the orders that hold only in this cluster.
func (c *HubCache) observeDrainsHere(drains map[hub.Subject]hub.Drain) {
	c.Roster.observeDrainsHere(drains)
	c.serviceDrains.observeHere(drains)
}

func (c *HubCache) markChanged(member string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changed[member] = true
	c.confirmDue.Raise()
}
