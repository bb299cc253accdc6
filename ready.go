package clusterset

import (
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/dns/answer"
)

// Ready implements ready.Readiness. It speaks for every block, since the ready plugin asks only one handler of each name.
// Once ready, the process stays so through outages and reloads: readiness is pod-wide, and cluster.local depends on it.
func (h *handler) Ready() bool {
	in := h.instance
	if !in.ready.Load() && in.started.Load() && !slices.ContainsFunc(in.handlers, (*handler).worthWaitingFor) {
		in.ready.Store(true)
	}
	return in.ready.Load()
}

func (h *handler) worthWaitingFor() bool {
	if !h.view.MayYetSync() {
		return false
	}
	if time.Since(h.instance.processStarted) < h.settings.StartupTimeout {
		return true
	}
	// A denial that has lasted this long affects every replica, so keeping this one unready helps nobody.
	return !h.instance.besideKubernetes && h.view.Obstacle() != answer.AccessDenied
}
