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
	handlers []*handler
	backend  *backend.Backend
	// besideKubernetes is true if the Corefile also has the kubernetes plugin.
	besideKubernetes bool
	// reloading is true if this instance replaces a running Corefile.
	reloading bool
	// processStarted is when the process first loaded a Corefile that has the plugin.
	processStarted time.Time

	// started is true once every handler has its view. The ready plugin may call Ready before that.
	started atomic.Bool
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

// abandonFailed stops the new instance after a failed reload. It is a hook on the old instance, because Caddy tells only that one.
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

// awaitSync delays a reload while a new source or filter syncs, so that the old instance goes on answering meanwhile.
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
	// If the interfaces cannot be listed, ns.dns has no records, which nothing depends on.
	interfaces, _ := net.InterfaceAddrs()
	for _, address := range interfaces {
		prefix, err := netip.ParsePrefix(address.String())
		if err == nil && model.CheckAddr(prefix.Addr()) == nil {
			addrs = append(addrs, prefix.Addr())
		}
	}
	return addrs
}
