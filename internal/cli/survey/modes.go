package survey

import (
	"context"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/allocator"
	"github.com/clusterset/clusterset/allocator/footprint"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
)

// Modes knows which modes of allocation the cluster's Corefiles use, and so finds what an earlier mode has left behind.
type Modes struct {
	plugin       *Plugin
	hub          *hub.State
	hasAllocator bool
}

// ModeKnown reports whether the Corefiles that were found account for whatever allocates here.
func (m Modes) ModeKnown() bool {
	unreadable := slices.ContainsFunc(m.plugin.Installs, func(in *install.Install) bool { return in.Err != nil })
	return !unreadable && m.plugin.Installs.Serving() != nil && (m.plugin.Settings.Allocate || !m.hasAllocator)
}

// AwaitsChangeover reports whether the present mode has yet to take an import over from an earlier one.
func (m Modes) AwaitsChangeover(service model.Service) bool {
	note, settings := service.Import.Assigned(), m.plugin.Settings
	return settings.Allocate && len(note.Addrs) > 0 && !m.hasMode(note.Mode) && allocator.Options{OptIn: settings.OptIn}.Assigns(service)
}

func (m Modes) anyCorefile(wanted func(*config.Config) bool) bool {
	return slices.ContainsFunc(m.plugin.Installs, func(in *install.Install) bool { return slices.ContainsFunc(in.Settings, wanted) })
}

func (m Modes) hasMode(mode model.Mode) bool {
	return m.anyCorefile(func(settings *config.Config) bool { return settings.Mode() == mode })
}

// Unmaintained returns an import's addresses from a mode that no Corefile has any longer.
// It leaves out an address that lies in the present pool, since the present mode looks after that.
func (m Modes) Unmaintained(service model.Service) model.Assigned {
	note := service.Import.Assigned()
	if !m.ModeKnown() || m.hasMode(note.Mode) {
		return model.Assigned{}
	}
	note.Addrs = slices.DeleteFunc(note.Addrs, m.plugin.Settings.Pool.Contains)
	return note
}

// FindLeftovers returns what an earlier mode of allocation has left, and nothing maintains.
// It finds nothing unless the mode is known. clusterID names the cluster on the hub.
func (m Modes) FindLeftovers(ctx context.Context, s install.Target, clusterID string) (*footprint.Footprint, error) {
	left := footprint.New(s.Cluster)
	if !m.ModeKnown() {
		return left, nil
	}
	if !m.anyCorefile((*config.Config).Derives) {
		if err := left.ReadDerived(ctx); err != nil {
			return nil, err
		}
	}
	if !m.hasMode(model.ModePool) {
		if err := left.ReadClaims(ctx); err != nil {
			return nil, err
		}
	}
	if s.Hub != nil && m.hub != nil && !m.hasMode(model.ModeHub) {
		left.AddHolds(m.hub, clusterID)
	}
	for _, service := range m.plugin.Imports() {
		// If the import's annotation says which mode assigned an address, then that decides. An address that only a leftover object
		// shows to be ours is a leftover too, unless the present pool has it or another controller has taken the import back.
		imp := service.Import
		unnoted := slices.DeleteFunc(left.Addrs[imp.Key], func(addr netip.Addr) bool {
			return slices.Contains(imp.Assigned().Addrs, addr) || m.plugin.Settings.Pool.Contains(addr) || service.Foreign()
		})
		left.Addrs[imp.Key] = append(unnoted, m.Unmaintained(service).Addrs...)
	}
	return left, nil
}
