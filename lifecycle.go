package clusterset

import (
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/internal/dns/backend"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/coredns/coredns/plugin"
)

// instance is the plugin's part in one load of the Corefile. Caddy calls it in one of these orders:
//
//	start-up and shutdown:  start ... stop
//	reload:                 new.start, old.stop
//	failed reload:          new.start if it gets that far, abandonFailed
type instance struct {
	handlers         []*handler
	backend          *backend.Backend
	besideKubernetes bool      // the Corefile also has the kubernetes plugin
	reloading        bool      // it replaces a running Corefile
	processStarted   time.Time // or when the plugin was first in the Corefile

	started atomic.Bool // the handlers have their views; the ready plugin may ask before
	ready   atomic.Bool
}

var (
	// latest is the instance that began to start most recently, whether or not its reload went on to fail.
	latest atomic.Pointer[instance]
	// serving is the instance whose state the metrics show.
	serving atomic.Pointer[instance]
)

func (in *instance) start() error {
	latest.Store(in)
	if !in.reloading {
		warnIfShadowed()
	}
	for _, h := range in.handlers {
		if err := in.open(h); err != nil {
			return plugin.Error(pluginName, err)
		}
	}
	in.started.Store(true)
	if in.reloading {
		in.awaitSync()
	}
	serving.Store(in)
	return nil
}

// stop leaves the snapshots in place, as queries keep coming for the lameduck period.
func (in *instance) stop() error {
	in.backend.Close()
	serving.CompareAndSwap(in, nil)
	latest.CompareAndSwap(in, nil)
	return nil
}

// abandonFailed stops an instance whose reload has failed. Caddy tells only the instance that it was to replace.
func abandonFailed() error {
	running := runningInstance()
	failed := latest.Swap(running)
	serving.Store(running)
	if failed == nil || failed == running {
		return nil
	}
	return failed.stop()
}

// open gives a handler what it needs to answer.
func (in *instance) open(h *handler) (err error) {
	h.view, err = in.backend.Open(h.settings)
	if err != nil {
		return err
	}
	h.responder.NameServers = nameServers(h.server.ListenHosts)
	if h.settings.Locality {
		h.responder.Clients = h.view.Clients()
	}
	return nil
}

// awaitSync lets the old instance answer while a new source or filter catches up.
func (in *instance) awaitSync() {
	began := time.Now()
	for _, h := range in.handlers {
		h.view.AwaitSync(h.settings.StartupTimeout - time.Since(began))
	}
}

// nameServers returns the addresses that a server block can be reached at.
func nameServers(listenHosts []string) (addrs []netip.Addr) {
	for _, host := range listenHosts {
		addr, err := netip.ParseAddr(host)
		if err == nil && !addr.IsUnspecified() {
			addrs = append(addrs, addr.Unmap().WithZone(""))
		}
	}
	if len(addrs) > 0 {
		return addrs
	}
	interfaces, _ := net.InterfaceAddrs() // without them the name has no records, which nothing depends on
	for _, address := range interfaces {
		prefix, err := netip.ParsePrefix(address.String())
		if err == nil && model.CheckAddr(prefix.Addr()) == nil {
			addrs = append(addrs, prefix.Addr())
		}
	}
	return addrs
}
