// Package checks connects to the other clusters' endpoints of the services that ask for it, and says which of them fail.
//
// It takes the endpoints from the imported slices that name a port to check. Those slices also list the endpoints that fail, so a new
// leader goes on from its predecessor's findings, with or without the hub. It writes nothing: the importer shows the findings.
package checks

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/controller/importcache"
	"github.com/clusterset/clusterset/internal/controller/probes"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
)

const (
	// MaxEndpoints is how many endpoints are checked. If the services have more, the largest services are not checked at all.
	MaxEndpoints = 2000
	// At most perTick connections begin at each tick, which makes 1,000 a second.
	tick    = 100 * time.Millisecond
	perTick = 100

	interval = 5 * time.Second
	// connectTimeout leaves time to send a lost packet again.
	connectTimeout = 1500 * time.Millisecond
	// An endpoint fails after two failed connections, of which the second is made at once. Three in a row that succeed take 10 s.
	failuresToFail    = 2
	successesToReturn = 3
)

// Checker checks endpoints while its replica leads.
type Checker struct {
	// Changed is told of each service whose findings have changed.
	Changed run.Handlers[model.Key]

	// dial is nil if checks are turned off.
	dial probes.Dial
	wake run.Signal

	mu sync.Mutex
	// slices has the imported slices that name a port to check. isPlanned is false if they have changed since plan last read them.
	slices    map[model.Key]*imported.Slice
	isPlanned bool
	endpoints map[netip.AddrPort]*endpoint
	// unchecked has the number of endpoints of each service that is past the limit.
	unchecked map[model.Key]int
}

// endpoint is one address and port, which several services may share.
type endpoint struct {
	services []model.Key
	failing  bool
	// contrary counts the latest results in a row that contradict failing.
	contrary   int
	due        time.Time
	connecting bool
}

// New returns a checker of the cache's slices. It makes no checks unless isOn is true and the options allow connections to pods.
func New(imports *importcache.Cache, options probes.Options, isOn bool) *Checker {
	c := &Checker{wake: run.NewSignal(), slices: map[model.Key]*imported.Slice{}}
	if isOn && !options.Address.Addr().IsLoopback() {
		c.dial = options.Dial
		imports.SliceChanged.Add(c.sliceChanged)
	}
	return c
}

// IsOn reports whether this replica makes checks when it leads.
func (c *Checker) IsOn() bool { return c.dial != nil }

func (c *Checker) sliceChanged(change importcache.SliceChange) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := cmp.Or(change.Next, change.Old).Key
	switch {
	case change.Next != nil && len(change.Next.Checked) > 0:
		c.slices[key] = change.Next
	case c.slices[key] != nil:
		delete(c.slices, key)
	default:
		return
	}
	c.isPlanned = false
	c.wake.Raise()
}

// Failing returns those of a service's addresses that fail on a port.
// An address that this replica has yet to check fails if it is among those that the slice has listed earlier.
func (c *Checker) Failing(service model.Key, addrs []netip.Addr, port uint16, earlier []netip.Addr) (failing []netip.Addr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unchecked[service] > 0 {
		return nil
	}
	for _, addr := range addrs {
		e := c.endpoints[netip.AddrPortFrom(addr, port)]
		if (e != nil && e.failing) || (e == nil && slices.Contains(earlier, addr)) {
			failing = append(failing, addr)
		}
	}
	return failing
}

// IsPastLimit reports whether a service asks for checks, and gets none because there are too many endpoints.
func (c *Checker) IsPastLimit(service model.Key) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.unchecked[service] > 0
}

// PastLimit lists all such services, in order.
func (c *Checker) PastLimit() []model.Key {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.SortedFunc(maps.Keys(c.unchecked), model.Key.Compare)
}

// Counts returns how many endpoints are "passing", "failing" and "unchecked".
func (c *Checker) Counts() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	var failing, unchecked int
	for _, e := range c.endpoints {
		if e.failing {
			failing++
		}
	}
	for _, count := range c.unchecked {
		unchecked += count
	}
	return map[string]int{"passing": len(c.endpoints) - failing, "failing": failing, "unchecked": unchecked}
}

// Run checks whenever this replica leads, until ctx ends.
func (c *Checker) Run(ctx context.Context, leading func() bool) {
	var connections sync.WaitGroup
	defer connections.Wait()
	for c.awaitWork(ctx) && run.Sleep(ctx, tick) {
		if !leading() {
			c.forgetFindings()
			continue
		}
		c.notify(c.plan())
		for addr, e := range c.takeDue() {
			connections.Go(func() { c.check(ctx, addr, e) })
		}
	}
}

// awaitWork waits for as long as no service asks for checks. It reports false if ctx has ended.
func (c *Checker) awaitWork(ctx context.Context) bool {
	c.mu.Lock()
	isIdle := len(c.slices)+len(c.endpoints)+len(c.unchecked) == 0
	c.mu.Unlock()
	return !isIdle || c.wake.Await(ctx)
}

func (c *Checker) forgetFindings() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endpoints, c.unchecked, c.isPlanned = nil, nil, false
}

func (c *Checker) notify(services []model.Key) {
	for _, service := range services {
		c.Changed.Notify(service)
	}
}

// plan chooses the endpoints to check, and returns the services that have come within the limit or gone past it.
// It takes the smallest services first, so that one large service cannot end the checks of many others.
func (c *Checker) plan() (changed []model.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isPlanned {
		return nil
	}
	sizes := map[model.Key]int{}
	for _, slice := range c.slices {
		sizes[slice.Service] += len(slice.Checked)
	}
	bySize := func(a, b model.Key) int { return cmp.Or(cmp.Compare(sizes[a], sizes[b]), a.Compare(b)) }
	unchecked, total := map[model.Key]int{}, 0
	for _, service := range slices.SortedFunc(maps.Keys(sizes), bySize) {
		if total += sizes[service]; total > MaxEndpoints {
			unchecked[service] = sizes[service]
		}
		if (unchecked[service] > 0) != (c.unchecked[service] > 0) {
			changed = append(changed, service)
		}
	}
	earlier := c.endpoints
	c.endpoints, c.unchecked, c.isPlanned = map[netip.AddrPort]*endpoint{}, unchecked, true
	for _, slice := range c.slices {
		if unchecked[slice.Service] == 0 {
			changed = append(changed, c.addEndpoints(slice, earlier)...)
		}
	}
	return changed
}

// addEndpoints has a slice's endpoints checked, and keeps any earlier findings on them. The caller holds the mutex.
// It returns the slice's service if the slice does not show those findings, as when another service has the same endpoint.
func (c *Checker) addEndpoints(slice *imported.Slice, earlier map[netip.AddrPort]*endpoint) (changed []model.Key) {
	for _, addr := range slice.Checked {
		key, isListed := netip.AddrPortFrom(addr, slice.CheckPort), slices.Contains(slice.Failing.Addrs, addr)
		if c.endpoints[key] == nil {
			c.endpoints[key] = cmp.Or(earlier[key], &endpoint{failing: isListed})
			c.endpoints[key].services = nil
		}
		e := c.endpoints[key]
		e.services = append(e.services, slice.Service)
		if e.failing != isListed {
			changed = []model.Key{slice.Service}
		}
	}
	return changed
}

func (c *Checker) takeDue() map[netip.AddrPort]*endpoint {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, due := time.Now(), map[netip.AddrPort]*endpoint{}
	for addr, e := range c.endpoints {
		if len(due) < perTick && !e.connecting && !now.Before(e.due) {
			e.connecting, e.due = true, now.Add(interval)
			due[addr] = e
		}
	}
	return due
}

func (c *Checker) check(ctx context.Context, addr netip.AddrPort, e *endpoint) {
	connecting, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := c.dial(connecting, "tcp", addr.String())
	if err == nil {
		_ = conn.Close()
	}
	// A connection that the shutdown has cut off says nothing of the endpoint.
	if ctx.Err() == nil {
		c.notify(c.note(e, err != nil))
	}
}

// note takes the result of one connection, and returns the services whose findings that changes.
func (c *Checker) note(e *endpoint, failed bool) (changed []model.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.connecting = false
	e.contrary++
	switch {
	case failed == e.failing:
		e.contrary = 0
	case (failed && e.contrary == failuresToFail) || e.contrary == successesToReturn:
		e.failing, e.contrary = failed, 0
		return e.services
	case failed:
		e.due = time.Time{}
	}
	return nil
}
