package imports

import (
	"slices"
	"sync/atomic"

	"github.com/clusterset/clusterset/internal/controller/importcache"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/model/routing"
	"github.com/clusterset/clusterset/internal/source"
	"github.com/clusterset/clusterset/internal/traffic"
)

// Progress reports whether a drain or a departure has reached the imports that it affects, so that `drain` and `forget` can wait for
// that.
type Progress struct {
	Sources
	// lastLagging is the import that lagged last time. HasApplied is called several times a second, so it checks that import first.
	lastLagging atomic.Pointer[model.Key]
}

// HasApplied reports whether every import, its slices and its derived and extended Services show a member's present state.
// For a member that has departed, it reports whether they are rid of that member.
func (p *Progress) HasApplied(scope hub.DrainScope) bool {
	member := scope.Member()
	if service, isService := scope.Service(); isService {
		return !p.hasMemberAndLags(service, member)
	}
	if last := p.lastLagging.Load(); last != nil && p.hasMemberAndLags(*last, member) {
		return false
	}
	for _, imp := range p.Current.Showing(member) {
		if p.lags(imp, member) {
			p.lastLagging.Store(new(kube.KeyOf(imp)))
			return false
		}
	}
	return true
}

// Unmoved lists, in order, the services whose traffic a drain has not moved because no other exporter can be used from here.
func (p *Progress) Unmoved(scope hub.DrainScope) (services []model.Key) {
	member := scope.Member()
	var affected []*kube.ServiceImport
	if service, isService := scope.Service(); !isService {
		affected = p.Current.Showing(member)
	} else if imp := p.Current.Imports.Get(service); imp != nil {
		affected = append(affected, imp)
	}
	for _, imp := range affected {
		// This runs at every renewal during a drain, so it passes over an import that has no check and shows no other member's state.
		states := p.Members.StatesFor(imp)
		if imp.Annotations[marks.Check] == "" && len(states) < 2 {
			continue
		}
		service := imported.Outline(source.ConvertImport(imp), p.Current.SlicesOf(kube.KeyOf(imp)))
		if service.Import == nil {
			continue
		}
		service.Import.Members = states
		if traffic.Decide(service, p.Hub.ClusterID).HasUnusableStandIn(member) {
			services = append(services, service.Import.Key)
		}
	}
	slices.SortFunc(services, model.Key.Compare)
	return services
}

func (p *Progress) hasMemberAndLags(key model.Key, member string) bool {
	imp := p.Current.Imports.Get(key)
	return imp != nil && slices.Contains(importcache.StatesShownBy(imp), member) && p.lags(imp, member)
}

func (p *Progress) lags(imp *kube.ServiceImport, member string) bool {
	// Nothing can be written in a namespace that is being deleted, so its imports must not hold a drain up.
	if namespace := p.Namespaces.Get(imp.Namespace); namespace == nil || namespace.Terminating {
		return false
	}
	if p.Extender.Lags(kube.KeyOf(imp)) {
		return true
	}
	if p.Hub.HasDeparted(member) {
		return slices.Contains(importcache.MembersOf(imp), member)
	}
	shown := model.ParseMembers(imp.Annotations[marks.Members])[member]
	return shown != p.Members.StateFor(member, kube.KeyOf(imp)) || p.slicesLag(imp) || !routing.Reflects(&imp.ServiceImport, member)
}

// slicesLag reports whether the imported slices, which gateways read, have yet to show which members an import leaves out.
func (p *Progress) slicesLag(imp *kube.ServiceImport) bool {
	current := p.Current.SlicesOf(kube.KeyOf(imp))
	for n, goal := range stageGoals(imp, current, p.Hub.ClusterID) {
		if (current[n].Shown.Stage == kube.Routed) != (goal == kube.Routed) {
			return true
		}
	}
	return false
}
