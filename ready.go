package clusterset

import (
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/source"
)

// Ready implements ready.Readiness. It speaks for every block, since the ready plugin asks only one handler of each name.
// Once ready, the process stays so through outages and reloads: readiness is pod-wide, and cluster.local depends on it.
func (h *handler) Ready() bool {
	in := h.instance
	if !in.ready.Load() && in.wired.Load() && !slices.ContainsFunc(in.handlers, (*handler).worthWaitingFor) {
		in.ready.Store(true)
	}
	return in.ready.Load()
}

func (h *handler) worthWaitingFor() bool {
	if h.data.Load().Phase != model.Unsynced {
		return false
	}
	// A missing CRD or missing access is the same on every replica, so holding this one back helps nobody.
	if obstacle := h.data.Obstacle(); obstacle == source.CRDMissing || obstacle == source.Denied {
		return false
	}
	return !h.instance.besideKubernetes || time.Since(h.instance.started) < h.settings.StartupTimeout
}
