package survey

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/traffic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func (v *Survey) readRoutes(ctx context.Context, s install.Target) error {
	derived, err := kube.List[*corev1.Service](ctx, s.Cluster.Core("services", marks.Derived))
	if apierrors.IsForbidden(err) {
		s.Warn("whether the addresses are routed is not checked: %v", err)
		return nil
	}
	v.routed = map[model.Key][]netip.Addr{}
	for _, service := range derived {
		v.routed[marks.ImportOf(service)] = slices.DeleteFunc(kube.IngressIPs(service), func(addr netip.Addr) bool {
			return len(model.FamilyOf(addr).Among(kube.ClusterIPs(service))) == 0
		})
	}
	return err
}

// Unrouted returns those of an import's addresses that `route` should route, and does not.
func (v *Survey) Unrouted(service model.Service) []netip.Addr {
	if v.routed == nil || service.Foreign() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(service.Addrs()), func(addr netip.Addr) bool {
		ours := v.Settings.Pool.Contains(addr) || slices.Contains(service.Import.Pooled.Addrs, addr)
		return !ours || slices.Contains(v.routed[service.Import.Key], addr)
	})
}

// NoBackend says why traffic to the addresses that we route for an import would reach nothing, or is "".
func (v *Survey) NoBackend(service model.Service) (why string, whole bool) {
	note := service.Import.Assigned()
	switch {
	case service.Import.Headless:
		return "", false
	case note.Mode == model.ModeService:
		return traffic.Decide(service, v.Settings.ClusterID).NoBackend(note.Addrs)
	case v.Settings.Route:
		policy := service.Import.Traffic
		policy.NodeOnly = false // kube-proxy ignores it for a pool's address
		pooled := slices.DeleteFunc(slices.Clone(service.Addrs()), func(addr netip.Addr) bool { return !v.Settings.Pool.Contains(addr) })
		return traffic.Decide(service.WithTraffic(policy), v.Settings.ClusterID).NoBackend(pooled)
	}
	return "", false
}

// Warning says why an import's address may lead nowhere, and is "" if nothing is known against it.
func (v *Survey) Warning(service model.Service) (why, fix string) {
	if service.Import == nil {
		return "", ""
	}
	old := v.Unmaintained(service)
	if len(old.Addrs) > 0 {
		return fmt.Sprintf("%s was assigned in the mode %s, and nothing maintains it now", model.JoinAddrs(old.Addrs), old.Mode), PruneFix
	}
	if v.hasStrayAddress(service) {
		return "spec.ips was set by someone else, so no Service routes " + model.JoinAddrs(service.Import.Addrs),
			"remove spec.ips to get an address; if something else routes it, annotate the import " + marks.Allocate + "=false"
	}
	unrouted := v.Unrouted(service)
	if len(unrouted) > 0 {
		return "no Service routes " + model.JoinAddrs(unrouted), "read the import's Events, and the leader's log"
	}
	why, _ = v.NoBackend(service)
	if why == "" {
		return "", ""
	}
	return "traffic to its address reaches nothing: " + why,
		"check the exporting clusters' pods, the exports' Conflict conditions, and that the slices' ports have the import's names"
}

// hasStrayAddress is only for our controller's imports, which come without addresses. Another controller may route those that it gives.
func (v *Survey) hasStrayAddress(service model.Service) bool {
	imp := service.Import
	derives := v.Settings.Allocate && len(v.Settings.Pool) == 0 && v.assigns(service)
	return derives && imp.Labels[marks.ManagedBy] == marks.Controller && len(imp.Addrs) > 0 && imp.Assigned().Mode == ""
}
