package clusterset

import (
	"bytes"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/dns/backend"

	"github.com/coredns/caddy"
	"github.com/coredns/caddy/caddyfile"
)

// instanceKey is the key under which a Caddy instance's storage holds our instance.
type instanceKey struct{}

// instanceOf returns the instance for the Corefile that is being loaded. The first block to ask makes it.
func instanceOf(c *caddy.Controller) *instance {
	in, known := c.Get(instanceKey{}).(*instance)
	if known {
		return in
	}
	in = &instance{backend: backend.New(log), processStarted: time.Now()}
	c.Set(instanceKey{}, in)
	c.OnStartup(in.start)
	c.OnShutdown(in.stop)
	c.OnRestartFailed(abandonFailed)
	for _, loaded := range caddy.Instances() {
		if storedIn(loaded) == in {
			in.besideKubernetes = hasDirective(loaded.Caddyfile(), "kubernetes")
		} else {
			in.replace(loaded)
		}
	}
	return in
}

// replace prepares the instance to take over from the running Corefile in a reload. It inherits that Corefile's readiness.
func (in *instance) replace(old *caddy.Instance) {
	in.reloading = true
	previous := storedIn(old)
	if previous == nil {
		// The running Corefile lacks the plugin, so without this hook nothing would stop our jobs if the reload failed.
		old.OnRestartFailed = append(old.OnRestartFailed, abandonFailed)
		in.ready.Store(true)
		return
	}
	in.processStarted = previous.processStarted
	in.ready.Store(previous.ready.Load())
}

// runningInstance returns our part in the Corefile that Caddy runs, or nil if that lacks the plugin.
func runningInstance() *instance {
	for _, loaded := range caddy.Instances() {
		in := storedIn(loaded)
		if in != nil {
			return in
		}
	}
	return nil
}

func storedIn(loaded *caddy.Instance) *instance {
	loaded.StorageMu.RLock()
	defer loaded.StorageMu.RUnlock()
	in, _ := loaded.Storage[instanceKey{}].(*instance)
	return in
}

// hasDirective reports whether any server block has the directive. It parses the Corefile again, as a plugin is shown only its own block.
func hasDirective(corefile caddy.Input, directive string) bool {
	// CoreDNS has just parsed this text, so there can be no error.
	blocks, _ := caddyfile.Parse(corefile.Path(), bytes.NewReader(corefile.Body()), nil)
	return slices.ContainsFunc(blocks, func(block caddyfile.ServerBlock) bool { return len(block.Tokens[directive]) > 0 })
}
