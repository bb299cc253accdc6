// Package clusterset is a CoreDNS plugin for the Kubernetes Multi-Cluster Services API.
// It gives ServiceImports their clusterset IPs and answers for clusterset.local.
//
// This package only adapts the work of internal/dns to CoreDNS's interfaces.
// Setup starts nothing, a query takes no lock and does no I/O, and a process that has become ready stays ready.
package clusterset

import (
	"slices"

	"github.com/clusterset/clusterset/internal/dns/answer"
	"github.com/clusterset/clusterset/internal/dns/backend"
	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/kube/logs"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
	clog "github.com/coredns/coredns/plugin/pkg/log"
)

const pluginName = config.Directive

var log = logs.To(clog.NewWithPlugin(pluginName))

func init() { plugin.Register(pluginName, setup) }

// setup only parses the block. CoreDNS does not call back an instance that fails to load, so anything started here could never be stopped.
func setup(c *caddy.Controller) error {
	settings, err := config.Parse(&c.Dispenser, c.ServerBlockKeys)
	if err != nil {
		return plugin.Error(pluginName, err)
	}
	server := dnsserver.GetConfig(c)
	if err := settings.Resolve(server.Root); err != nil {
		return plugin.Error(pluginName, err)
	}
	in := instanceOf(c)
	for _, earlier := range in.handlers {
		if err := backend.CheckCompatible(settings, earlier.settings); err != nil {
			return plugin.Error(pluginName, err)
		}
	}
	responder := answer.Responder{
		Zones:      answer.NewZones(settings.Zones),
		TTL:        settings.TTL,
		MaxAnswers: settings.MaxAnswers,
		Shortcut:   settings.Shortcut,
	}
	h := &handler{settings: settings, server: server, instance: in, responder: responder}
	in.handlers = append(in.handlers, h)
	server.AddPlugin(func(next plugin.Handler) plugin.Handler {
		h.next = next
		return h
	})
	return nil
}

// warnIfShadowed warns of a build in which an earlier plugin takes our queries.
// COREDNS_PLUGINS makes such builds, as it puts the plugin last.
func warnIfShadowed() {
	before := dnsserver.Directives[:max(0, slices.Index(dnsserver.Directives, pluginName))]
	for _, other := range []string{"forward", "kubernetes"} {
		if slices.Contains(before, other) {
			log.Warningf("This build runs %s after %s, which takes its queries in any server block that has both: "+
				"in plugin.cfg, put its line directly before kubernetes", pluginName, other)
			return
		}
	}
}
