package survey

import (
	"context"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

// Leftovers is what an earlier mode of allocation has left, and nothing maintains.
type Leftovers struct {
	Addrs    map[model.Key][]netip.Addr // that imports still have
	Services []*corev1.Service
	Copies   []*discoveryv1.EndpointSlice
	Claims   []*ledger.Claim
	Holds    int // this cluster's, on the hub
}

// Objects counts all but the addresses.
func (l *Leftovers) Objects() int { return len(l.Services) + len(l.Copies) + len(l.Claims) + l.Holds }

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

// FindLeftovers finds none unless the mode is known. clusterID names the cluster on the hub.
func (v *Survey) FindLeftovers(ctx context.Context, s install.Target, clusterID string) (*Leftovers, error) {
	left := &Leftovers{Addrs: map[model.Key][]netip.Addr{}}
	if !v.ModeKnown() {
		return left, nil
	}
	for _, service := range v.Imports() {
		left.Addrs[service.Import.Key] = v.Unmaintained(service).Addrs
	}
	if !v.inUse((*config.Config).Derives) {
		if err := v.findServices(ctx, s.Cluster, left); err != nil {
			return nil, err
		}
	}
	if !v.hasMode(model.ModePool) {
		if err := v.findClaims(ctx, s.Cluster, left); err != nil {
			return nil, err
		}
	}
	if s.Hub != nil && !v.hasMode(model.ModeHub) {
		return left, v.findHolds(ctx, s.Hub, clusterID, left)
	}
	return left, nil
}

func (v *Survey) findServices(ctx context.Context, cluster *kube.Client, left *Leftovers) (err error) {
	left.Services, err = kube.List[*corev1.Service](ctx, cluster.Core("services", marks.Derived))
	if err != nil {
		return err
	}
	left.Services = slices.DeleteFunc(left.Services, func(service *corev1.Service) bool { return !marks.IsDerived(service) })
	for _, service := range left.Services {
		for _, addr := range kube.ClusterIPs(service) {
			v.addUnnoted(left, marks.ImportOf(service), addr)
		}
	}
	left.Copies, err = kube.List[*discoveryv1.EndpointSlice](ctx, cluster.Slices(marks.Copied))
	return err
}

func (v *Survey) findClaims(ctx context.Context, cluster *kube.Client, left *Leftovers) (err error) {
	left.Claims, err = ClaimsIn(ctx, kube.List, cluster, "")
	if kube.NotServed(err) {
		return nil
	}
	for _, claim := range left.Claims {
		if !claim.Preset {
			v.addUnnoted(left, claim.Owner, claim.Addr)
		}
	}
	return err
}

func (v *Survey) findHolds(ctx context.Context, client *kube.Client, clusterID string, left *Leftovers) error {
	objects, err := kube.List[*corev1.ConfigMap](ctx, hub.Ledger(client))
	for _, object := range objects {
		record := hub.ReadRecord(object)
		if record == nil || record.Holds[clusterID].Empty() {
			continue
		}
		left.Holds++
		for _, family := range record.Holds[clusterID].Families {
			for _, addr := range family.Among(record.Addrs) {
				v.addUnnoted(left, record.Service, addr)
			}
		}
	}
	return err
}

// addUnnoted adds an address that only an old ledger shows to be ours, unless the present pool has taken it over.
func (v *Survey) addUnnoted(left *Leftovers, key model.Key, addr netip.Addr) {
	imp := v.Services[key].Import
	if imp != nil && slices.Contains(imp.Addrs, addr) && !slices.Contains(imp.Assigned().Addrs, addr) && !v.Settings.Pool.Contains(addr) {
		left.Addrs[key] = append(left.Addrs[key], addr)
	}
}

// PruneFix is what to do about leftovers.
const PruneFix = "run `kubectl clusterset prune`"
