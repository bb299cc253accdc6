package survey

import (
	"context"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/allocator/footprint"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/model"
)

// ModeKnown reports whether the Corefiles that were found account for whatever allocates here.
func (v *Survey) ModeKnown() bool {
	unreadable := slices.ContainsFunc(v.Installs, func(in *install.Install) bool { return in.Err != nil })
	return !unreadable && v.Installs.Serving() != nil && (v.Settings.Allocate || v.Leader == "")
}

// AwaitsChangeover reports whether the present mode has yet to take an import over from an earlier one.
func (v *Survey) AwaitsChangeover(service model.Service) bool {
	note := service.Import.Assigned()
	return v.Settings.Allocate && len(note.Addrs) > 0 && !v.hasMode(note.Mode) && v.assigns(service)
}

func (v *Survey) inUse(wanted func(*config.Config) bool) bool {
	return slices.ContainsFunc(v.Installs, func(in *install.Install) bool { return slices.ContainsFunc(in.Settings, wanted) })
}

func (v *Survey) hasMode(mode model.Mode) bool {
	return v.inUse(func(settings *config.Config) bool { return settings.Mode() == mode })
}

// Unmaintained returns an import's addresses from a mode that no Corefile has any longer. The present pool looks after those within it.
func (v *Survey) Unmaintained(service model.Service) model.Assigned {
	note := service.Import.Assigned()
	if !v.ModeKnown() || v.hasMode(note.Mode) {
		return model.Assigned{}
	}
	note.Addrs = slices.DeleteFunc(note.Addrs, v.Settings.Pool.Contains)
	return note
}

// FindLeftovers returns what an earlier mode of allocation has left, and nothing maintains.
// It finds none unless the mode is known. clusterID names the cluster on the hub.
func (v *Survey) FindLeftovers(ctx context.Context, s install.Target, clusterID string) (*footprint.Footprint, error) {
	left := footprint.New(s.Cluster)
	if !v.ModeKnown() {
		return left, nil
	}
	if !v.inUse((*config.Config).Derives) {
		if err := left.ReadDerived(ctx); err != nil {
			return nil, err
		}
	}
	if !v.hasMode(model.ModePool) {
		if err := left.ReadClaims(ctx); err != nil {
			return nil, err
		}
	}
	if s.Hub != nil && v.Exports.HubState != nil && !v.hasMode(model.ModeHub) {
		left.AddHolds(v.Exports.HubState, clusterID)
	}
	for _, service := range v.Imports() {
		// An address with a note goes by that. One that only an old object shows to be ours goes too, unless the present pool has it,
		// or another controller has taken the import back.
		imp := service.Import
		unnoted := slices.DeleteFunc(left.Addrs[imp.Key], func(addr netip.Addr) bool {
			return slices.Contains(imp.Assigned().Addrs, addr) || v.Settings.Pool.Contains(addr) || service.Foreign()
		})
		left.Addrs[imp.Key] = append(unnoted, v.Unmaintained(service).Addrs...)
	}
	return left, nil
}

// PruneFix is what to do about leftovers.
const PruneFix = "run `kubectl clusterset prune`"
