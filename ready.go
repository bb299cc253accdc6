package clusterset

import (
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/dns/answer"
	"github.com/clusterset/clusterset/internal/model"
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
	if !h.mayYetSync() {
		return false
	}
	if time.Since(h.instance.processStarted) < h.settings.StartupTimeout {
		return true
	}
	// A denial that has lasted this long is the same on every replica, so holding this one back helps nobody.
	return !h.instance.besideKubernetes && h.view.Obstacle() != answer.AccessDenied
}

// mayYetSync reports whether the view is unsynced and could sync soon. Denied access may clear in seconds; a missing CRD will not.
func (h *handler) mayYetSync() bool {
	return h.view.Load().Phase == model.Unsynced && h.view.Obstacle() != answer.CRDMissing
}
