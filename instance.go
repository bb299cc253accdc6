package clusterset

import (
	"bytes"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/source"

	"github.com/coredns/caddy"
	"github.com/coredns/caddy/caddyfile"
	"github.com/coredns/coredns/plugin"
)

// instance is the plugin's part in one load of the Corefile. It owns every start and stop.
type instance struct {
	handlers         []*handler
	views            []*view
	allocates        map[*origin]bool // every source that it uses
	besideKubernetes bool
	reloading        bool
	wired            atomic.Bool // the handlers have their data; the ready plugin may ask before
	started          time.Time
	ready            atomic.Bool
}

// instanceKey finds an instance in its Caddy instance's storage.
type instanceKey struct{}

// serving is the instance whose state the metrics show: the newest that has started and not failed.
var serving atomic.Pointer[instance]

func instanceOf(c *caddy.Controller) *instance {
	in, known := c.Get(instanceKey{}).(*instance)
	if !known {
		in = &instance{started: time.Now(), allocates: map[*origin]bool{}}
		c.Set(instanceKey{}, in)
		in.meetOthers()
		c.OnStartup(in.start)
		c.OnShutdown(in.stop)
		c.OnRestartFailed(sweep)
	}
	return in
}

// add refuses a block that would fight an earlier one over a ledger or a folder.
func (in *instance) add(h *handler) error {
	for _, earlier := range in.handlers {
		ours, theirs := h.settings, earlier.settings
		sameSource := sourceKey(ours) == sourceKey(theirs)
		if sameSource && ours.Allocate && theirs.Allocate && allocationKey(ours) != allocationKey(theirs) {
			return ours.Errorf("allocate", "another server block allocates for the same source with other settings or filters: keep allocate in one block")
		}
		if !sameSource && ours.StateDir != "" && ours.StateDir == theirs.StateDir {
			return ours.Errorf("state", "another server block keeps a different source's state in this folder: give each its own")
		}
	}
	h.instance, in.handlers = in, append(in.handlers, h)
	return nil
}

func (in *instance) start() error {
	if !in.reloading {
		warnIfShadowed()
	}
	for _, h := range in.handlers {
		for _, warning := range h.settings.Warnings() {
			log.Warningf("%v", h.settings.Errorf(pluginName, "%s", warning))
		}
		v, err := in.wire(h)
		if err != nil {
			return plugin.Error(pluginName, err)
		}
		h.data, h.responder.NameServers = v, nameServers(h.server.ListenHosts)
		if !slices.Contains(in.views, v) {
			in.views = append(in.views, v)
		}
	}
	in.wired.Store(true)
	if in.reloading {
		in.awaitSync()
	}
	serving.Store(in)
	return nil
}

// meetOthers learns what only Caddy's own instances can tell.
func (in *instance) meetOthers() {
	for _, other := range caddy.Instances() {
		switch theirs := storedIn(other); {
		case theirs == in:
			in.besideKubernetes = hasDirective(other.Caddyfile(), "kubernetes")
		case theirs != nil:
			in.reloading, in.started = true, theirs.started
			in.ready.Store(theirs.ready.Load())
		default:
			// The Corefile being replaced lacks the plugin, so nothing of ours would hear if this one failed.
			in.reloading, other.OnRestartFailed = true, append(other.OnRestartFailed, sweep)
			in.ready.Store(true)
		}
	}
}

// awaitSync lets the old instance answer while a new source or filter catches up, unless that is known to be stuck.
func (in *instance) awaitSync() {
	began := time.Now()
	for _, h := range in.handlers {
		for h.data.Load().Phase == model.Unsynced && h.data.Obstacle() <= source.Connecting && time.Since(began) < h.settings.StartupTimeout {
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// stop leaves the snapshots in place: queries keep coming for the lameduck period.
func (in *instance) stop() error {
	jobs.release(func(holder *instance) bool { return holder == in })
	serving.CompareAndSwap(in, nil)
	withdrawClaims()
	return nil
}

// sweep cleans up after an instance that failed to start. Caddy tells only the instance that it was to replace.
func sweep() error {
	var alive []*instance
	serving.Store(nil)
	for _, other := range caddy.Instances() {
		if in := storedIn(other); in != nil {
			alive = append(alive, in)
			serving.Store(in)
		}
	}
	jobs.release(func(holder *instance) bool { return !slices.Contains(alive, holder) })
	withdrawClaims()
	return nil
}

// withdrawClaims stops answering from a ledger that no allocator watches any longer.
func withdrawClaims() {
	if in := serving.Load(); in != nil {
		for from, allocates := range in.allocates {
			if !allocates {
				from.store.ReplaceClaims(nil)
			}
		}
	}
}

func servingViews() []*view {
	if in := serving.Load(); in != nil {
		return in.views
	}
	return nil
}

func storedIn(other *caddy.Instance) *instance {
	other.StorageMu.RLock()
	defer other.StorageMu.RUnlock()
	in, _ := other.Storage[instanceKey{}].(*instance)
	return in
}

// hasDirective looks in every server block, which a plugin's own configuration does not show.
func hasDirective(corefile caddy.Input, directive string) bool {
	blocks, _ := caddyfile.Parse(corefile.Path(), bytes.NewReader(corefile.Body()), nil) // it has just been parsed without error
	return slices.ContainsFunc(blocks, func(block caddyfile.ServerBlock) bool { return len(block.Tokens[directive]) > 0 })
}

// nameServers returns the addresses that a server block can be reached at.
func nameServers(listenHosts []string) (addrs []netip.Addr) {
	for _, host := range listenHosts {
		if addr, err := netip.ParseAddr(host); err == nil && !addr.IsUnspecified() {
			addrs = append(addrs, addr.Unmap().WithZone(""))
		}
	}
	if len(addrs) > 0 {
		return addrs
	}
	interfaces, _ := net.InterfaceAddrs() // without them the name has no records, which nothing depends on
	for _, address := range interfaces {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && model.CheckAddr(prefix.Addr()) == nil {
			addrs = append(addrs, prefix.Addr())
		}
	}
	return addrs
}
