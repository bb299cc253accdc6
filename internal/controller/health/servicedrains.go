package health

import (
	"maps"
	"slices"
	"sync"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
)

// serviceDrains has the drains and undrains of single services.
type serviceDrains struct {
	changed func(service model.Key)

	mu sync.Mutex
	// onHub has the latest order that was ever seen for each service, even if the hub has lost it since.
	onHub map[hub.DrainScope]hub.Drain
	here  map[hub.DrainScope]hub.Drain
}

func newServiceDrains(changed func(service model.Key)) *serviceDrains {
	return &serviceDrains{changed: changed, onHub: map[hub.DrainScope]hub.Drain{}}
}

func (d *serviceDrains) isDrained(member string, service model.Key) bool {
	scope := hub.ScopeOf(member, service)
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.onHub[scope].Drained || d.here[scope].Drained
}

func (d *serviceDrains) isDrainedOnHub(member string, service model.Key) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.onHub) > 0 && d.onHub[hub.ScopeOf(member, service)].Drained
}

func (d *serviceDrains) fromHub() map[hub.DrainScope]hub.Drain {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.onHub)
}

// allHere returns the orders that hold only in this cluster, also those for whole members.
func (d *serviceDrains) allHere() map[hub.DrainScope]hub.Drain {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.here)
}

func (d *serviceDrains) fromHere() map[hub.DrainScope]hub.Drain {
	drains := d.allHere()
	maps.DeleteFunc(drains, func(scope hub.DrainScope, _ hub.Drain) bool { return scope == hub.DrainScope(scope.Member()) })
	return drains
}

// observe takes an order from the hub, or from another replica. It ignores an order for a whole member.
func (d *serviceDrains) observe(scope hub.DrainScope, drain hub.Drain) {
	service, isService := scope.Service()
	if !isService {
		return
	}
	d.mu.Lock()
	before := d.onHub[scope]
	after := before.Latest(drain)
	d.onHub[scope] = after
	d.mu.Unlock()
	if after.Drained != before.Drained {
		d.changed(service)
	}
}

// observeHere replaces the orders that hold only in this cluster.
func (d *serviceDrains) observeHere(drains map[hub.DrainScope]hub.Drain) {
	d.mu.Lock()
	before := d.here
	d.here = drains
	d.mu.Unlock()
	for _, scope := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(drains))) {
		service, isService := scope.Service()
		if isService && before[scope].Drained != drains[scope].Drained {
			d.changed(service)
		}
	}
}

// forget drops those of the hub's orders for which a function is true.
func (d *serviceDrains) forget(drops func(hub.DrainScope, hub.Drain) bool) {
	for scope, drain := range d.fromHub() {
		if !drops(scope, drain) {
			continue
		}
		d.mu.Lock()
		if d.onHub[scope] == drain {
			delete(d.onHub, scope)
		}
		d.mu.Unlock()
		if drain.Drained {
			service, _ := scope.Service()
			d.changed(service)
		}
	}
}
