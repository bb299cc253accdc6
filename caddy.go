package clusterset

import (
	"bytes"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/dns/backend"

	"github.com/coredns/caddy"
	"github.com/coredns/caddy/caddyfile"
)

// instanceKey finds our instance in its Caddy instance's storage.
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

// replace prepares for a reload of the old Corefile. Readiness carries over from it.
func (in *instance) replace(old *caddy.Instance) {
	in.reloading = true
	previous := storedIn(old)
	if previous == nil {
		// That Corefile lacks the plugin, so nothing of ours would hear if this one failed.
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

// hasDirective looks in every server block, which a plugin's own configuration does not show.
func hasDirective(corefile caddy.Input, directive string) bool {
	blocks, _ := caddyfile.Parse(corefile.Path(), bytes.NewReader(corefile.Body()), nil) // it has just been parsed without error
	return slices.ContainsFunc(blocks, func(block caddyfile.ServerBlock) bool { return len(block.Tokens[directive]) > 0 })
}
