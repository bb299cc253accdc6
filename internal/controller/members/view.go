// Package members is one member's view of the hub: what each member has put there, and how far that can be taken as its word.
package members

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
)

const confirmEvery = 50 * time.Millisecond

var (
	byService = kube.Index[hub.Object]{Name: "service", Values: func(o *hub.Object) []string { return []string{o.Service.String()} }}
	byMember  = kube.Index[hub.Object]{Name: "member", Values: func(o *hub.Object) []string { return []string{o.Member} }}

	byNamespace = kube.ByNamespace(func(o *hub.Object) model.Key { return o.Service })
)

// Handlers hear of changes to a View.
type Handlers struct {
	ObjectChanged func(old, next *hub.Object)
	Confirmed     func(member string)
	HealthChanged func()
	StateChanged  func(member string)
}

// View is watch caches of the hub's exports, slices, member Leases and drain marks.
type View struct {
	Hub     *kube.Client
	Objects *kube.Cache[hub.Object]
	Leases  *kube.Cache[hub.Member]
	Drains  *kube.Cache[hub.DrainMark]
	Roster  *Roster

	self     string
	timeout  time.Duration
	handlers Handlers
	health   *kube.Health
	log      logs.Logger
	relist   chan struct{}
	shutOut  atomic.Bool

	mu        sync.Mutex
	changed   map[string]bool // the members whose inventories are worth another look
	confirmed map[string]*Word
}

// NewView returns a view that is empty until it is run.
func NewView(hubClient *kube.Client, self string, timeout time.Duration, handlers Handlers, log logs.Logger) *View {
	effects := kube.Effects{Unsynced: "nothing passes to or from the hub", Stale: "imports from the hub may be stale"}
	v := &View{
		Hub:       hubClient,
		Roster:    NewRoster(self, timeout, handlers.StateChanged),
		self:      self,
		timeout:   timeout,
		handlers:  handlers,
		health:    kube.NewHealth(log, effects),
		log:       log,
		relist:    make(chan struct{}, 1),
		changed:   map[string]bool{},
		confirmed: map[string]*Word{},
	}
	v.Objects = kube.NewCache(v.objectChanged, byService, byMember, byNamespace)
	v.Leases = kube.NewCache(v.leaseChanged)
	v.Drains = kube.NewCache(v.drainChanged)
	return v
}

// Run watches the hub until ctx ends.
func (v *View) Run(ctx context.Context) {
	exports, leases, drains := hub.Exports(v.Hub), hub.Members(v.Hub), hub.DrainMarks(v.Hub)
	exports.RelistAfterBreak = true
	leases.RelistAfterBreak = true
	drains.RelistAfterBreak = true
	for ctx.Err() == nil {
		watching, stop := context.WithCancel(ctx)
		run.Together(watching,
			kube.Inform(exports, v.readObject).Into(v.Objects, v.reporter(exports, v.reportObjects)),
			kube.Inform(leases, hub.ReadMember).Into(v.Leases, v.reporter(leases, v.Leases.Report)),
			kube.Inform(drains, hub.ReadDrainMark).Into(v.Drains, v.reporter(drains, v.Drains.Report)),
			v.confirmInventories,
			func(ctx context.Context) {
				defer stop()
				select {
				case <-v.relist:
				case <-ctx.Done():
				}
			},
		)
	}
}

// readObject keeps only the sum of this member's own endpoints, which it never takes from the hub.
func (v *View) readObject(configMap *corev1.ConfigMap) *hub.Object {
	object := hub.ReadObject(configMap)
	if object != nil && object.Member == v.self && object.Slice != nil {
		object.Slice.Endpoints = nil
	}
	return object
}

// Relist starts the informers afresh. A watch that was resumed on a restored hub looks healthy, but stays silent.
func (v *View) Relist() {
	select {
	case v.relist <- struct{}{}:
	default:
	}
}

func (v *View) reporter(collection kube.Collection, toCache func(error)) func(error) {
	toHealth := v.health.Track(collection, "configmaps and leases in the hub's namespace, "+v.Hub.Namespace)
	return func(err error) {
		wasCurrent := v.Err() == nil
		toCache(err)
		toHealth(err)
		if wasCurrent != (v.Err() == nil) {
			v.handlers.HealthChanged()
		}
	}
}

func (v *View) reportObjects(err error) {
	if err == nil || kube.Denied(err) {
		v.shutOut.Store(err != nil)
	}
	v.Objects.Report(err)
}

// ShutOut reports whether the hub has refused this member, and has not let it in since.
func (v *View) ShutOut() bool { return v.shutOut.Load() }

// Err says why the view is not current, or is nil.
func (v *View) Err() error { return cmp.Or(v.Objects.Err(), v.Leases.Err(), v.Drains.Err()) }

// LeaseOf returns a member's Lease, or nil.
func (v *View) LeaseOf(member string) *hub.Member { return v.Leases.Get(v.Key(hub.MemberName(member))) }

func (v *View) markOf(member string) *hub.DrainMark {
	return v.Drains.Get(v.Key(hub.DrainName(member)))
}

// StateOf returns a member's state. One that has departed is not put back on the roster for being asked about.
func (v *View) StateOf(member string) model.MemberState {
	if member != v.self && v.LeaseOf(member).Departure() != 0 {
		return model.MemberSilent
	}
	return v.Roster.State(member)
}

// OfService returns every member's objects for a service.
func (v *View) OfService(service model.Key) []*hub.Object {
	return v.Objects.ByIndex(byService, service.String())
}

// OfMember returns all of a member's objects.
func (v *View) OfMember(member string) []*hub.Object { return v.Objects.ByIndex(byMember, member) }

// OfNamespace returns every member's objects for the services of a namespace.
func (v *View) OfNamespace(namespace string) []*hub.Object {
	return v.Objects.ByIndex(byNamespace, namespace)
}

// Services lists the services that any member has objects for.
func (v *View) Services() []model.Key { return v.Objects.IndexedKeys(byService) }

// Key returns the key of one of the hub's objects.
func (v *View) Key(name string) model.Key { return model.Key{Namespace: v.Hub.Namespace, Name: name} }

func (v *View) objectChanged(old, next *hub.Object) {
	if next != nil && next.Damage != nil && (old == nil || old.Version != next.Version) {
		v.log.Warningf("Ignoring the hub's ConfigMap %s, from %s for %s: %v", next.Name(), next.Member, next.Service, next.Damage)
	}
	v.markChanged(cmp.Or(next, old).Member)
	v.handlers.ObjectChanged(old, next)
}

func (v *View) leaseChanged(old, next *hub.Member) {
	if next != nil && next.LaterFormat && (old == nil || !old.LaterFormat) {
		v.log.Warningf("Ignoring the hub's Lease %s, which is of a later format: upgrade this controller", hub.MemberName(next.ID))
	}
	if next != nil {
		v.Roster.observeLease(next, v.Err() == nil)
	}
	if next != nil && !next.Departed { // its mark may have outlasted an uninstall
		v.drainChanged(nil, v.markOf(next.ID))
	}
	v.markChanged(cmp.Or(next, old).ID)
}

func (v *View) drainChanged(_, next *hub.DrainMark) {
	if next != nil {
		v.Roster.observeDrain(next)
	}
}

func (v *View) markChanged(member string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.changed[member] = true
}
