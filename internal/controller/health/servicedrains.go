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
	onHub map[hub.Subject]hub.Drain
	here  map[hub.Subject]hub.Drain
}

func newServiceDrains(changed func(service model.Key)) *serviceDrains {
	return &serviceDrains{changed: changed, onHub: map[hub.Subject]hub.Drain{}}
}

func (d *serviceDrains) isDrained(member string, service model.Key) bool {
	subject := hub.SubjectOf(member, service)
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.onHub[subject].Drained || d.here[subject].Drained
}

func (d *serviceDrains) fromHub() map[hub.Subject]hub.Drain {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.onHub)
}

// observe takes an order from the hub, or from another replica. It ignores an order for a whole member.
func (d *serviceDrains) observe(subject hub.Subject, drain hub.Drain) {
	service, isService := subject.Service()
	if !isService {
		return
	}
	d.mu.Lock()
	before := d.onHub[subject]
	after := before.Latest(drain)
	d.onHub[subject] = after
	d.mu.Unlock()
	if after.Drained != before.Drained {
		d.changed(service)
	}
}

// observeHere replaces the orders that hold only in this cluster.
func (d *serviceDrains) observeHere(drains map[hub.Subject]hub.Drain) {
	d.mu.Lock()
	before := d.here
	d.here = drains
	d.mu.Unlock()
	for _, subject := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(drains))) {
		service, isService := subject.Service()
		if isService && before[subject].Drained != drains[subject].Drained {
			d.changed(service)
		}
	}
}

// forget drops those of the hub's orders for which a function is true.
func (d *serviceDrains) forget(drops func(hub.Subject, hub.Drain) bool) {
	for subject, drain := range d.fromHub() {
		if !drops(subject, drain) {
			continue
		}
		d.mu.Lock()
		if d.onHub[subject] == drain {
			delete(d.onHub, subject)
		}
		d.mu.Unlock()
		if drain.Drained {
			service, _ := subject.Service()
			d.changed(service)
		}
	}
}
