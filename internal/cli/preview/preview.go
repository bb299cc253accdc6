// Package preview works out from a hub's objects which clusters would get each service's traffic, in every member at once.
//
// It merges exports and decides traffic with the controller's own code, and makes no requests. It goes by the states that each member
// reports on its Lease. The hub knows nothing of checks, or of annotations that were put on an import, so a member may decide otherwise.
package preview

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/hub/merge"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/source"
	"github.com/clusterset/clusterset/internal/traffic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Service is a service that some member exports.
type Service struct {
	// The Service has the import and the slices that a controller would make of all the exports, if it ignored none.
	model.Service
	// Exports has each member's export, by cluster ID.
	Exports map[string]*hub.Object
	// Servers has the clusters that get some member's traffic, each with the reason.
	Servers map[string]traffic.Reason
	// unmovedIn lists the members whose clients would stay with the drained member, as they can use no other exporter.
	unmovedIn []string
}

// Services previews each service on a hub, in order. If drained is not "", it is treated as drained as well.
func Services(state *hub.State, drained hub.DrainScope) (all []Service) {
	p := previewer{state: state, drained: drained, present: state.Present(), states: model.Members{}, slices: map[sliceKey]*hub.Object{}}
	for _, member := range p.present {
		p.states[member] = stateOnHub(state, member)
	}
	exports := map[model.Key]map[string]*hub.Object{}
	for _, object := range state.Objects {
		if _, isKnown := p.states[object.Member]; !isKnown {
			p.states[object.Member] = stateOnHub(state, object.Member)
		}
		switch {
		case object.Damage != nil:
		case object.Kind != hub.KindExport:
			key := sliceKey{object.Service, object.Member, object.ID}
			p.slices[key] = object.Later(p.slices[key])
		case exports[object.Service] == nil:
			exports[object.Service] = map[string]*hub.Object{object.Member: object}
		default:
			exports[object.Service][object.Member] = object.Later(exports[object.Service][object.Member])
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(exports), model.Key.Compare) {
		if service := p.preview(key, exports[key]); service.Import != nil {
			all = append(all, service)
		}
	}
	return all
}

// stateOnHub returns a member's state. One whose Lease has lapsed is only disconnected if a live member says that its pods answer.
func stateOnHub(state *hub.State, member string) model.MemberState {
	shown := state.HealthOf(member).State()
	for id, other := range state.Members {
		if shown.Is(model.MemberSilent) && other.States[member].Is(model.MemberDisconnected) && !state.HealthOf(id).Silent {
			return shown&^model.MemberSilent | model.MemberDisconnected
		}
	}
	return shown
}

type sliceKey struct {
	service    model.Key
	member, id string
}

// previewer holds what the previews of all of a hub's services have in common.
type previewer struct {
	state   *hub.State
	drained hub.DrainScope
	present []string
	states  model.Members
	slices  map[sliceKey]*hub.Object
}

func (p previewer) preview(key model.Key, exports map[string]*hub.Object) Service {
	exporters := slices.Sorted(maps.Keys(exports))
	// Members that can see the same exports have the same import, so they are grouped by those exporters' IDs, joined with spaces.
	groups := map[string][]string{}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.present, exporters)))) {
		importer := p.state.Importer(id, key.Namespace)
		isIgnored := func(exporter string) bool { return importer.Ignores(exporter, exports[exporter].Export.To) != "" }
		visible := strings.Join(slices.DeleteFunc(slices.Clone(exporters), isIgnored), " ")
		groups[visible] = append(groups[visible], id)
	}
	delete(groups, "")
	service := Service{Service: p.importOf(key, exports, exporters), Exports: exports, Servers: map[string]traffic.Reason{}}
	for _, visible := range slices.Sorted(maps.Keys(groups)) {
		theirs := service.Service
		if some := strings.Fields(visible); len(some) < len(exporters) {
			theirs = p.importOf(key, exports, some)
		}
		if theirs.Import != nil {
			p.addServers(&service, theirs, groups[visible])
		}
	}
	return service
}

// addServers adds the clusters that get traffic from some members which have the same import.
func (p previewer) addServers(to *Service, shared model.Service, importers []string) {
	// One decision stands for all the members that see the same states, unless it depends on which of them the client is in.
	dependsOnImporter := shared.Import.Traffic.NeedsClusterID() || shared.Import.Traffic.NodeOnly
	isUnmoved := map[string]bool{}
	for _, importer := range importers {
		theirs := p.asSeenBy(importer, shared)
		states := theirs.Import.Members.String()
		if _, isDecided := isUnmoved[states]; !isDecided || dependsOnImporter {
			decision := traffic.Decide(theirs, importer)
			for _, verdict := range decision.Verdicts() {
				if verdict.Reason.Serves() {
					to.Servers[verdict.Cluster] = cmp.Or(to.Servers[verdict.Cluster], verdict.Reason)
				}
			}
			isUnmoved[states] = p.drained != "" && decision.HasUnusableStandIn(p.drained.Member())
		}
		if isUnmoved[states] {
			to.unmovedIn = append(to.unmovedIn, importer)
		}
	}
}

// asSeenBy returns a service with the exporters' states that a live member reports, in place of those that the hub shows.
func (p previewer) asSeenBy(importer string, service model.Service) model.Service {
	if p.state.Members[importer] == nil || p.states[importer].Is(model.MemberSilent|model.MemberDisconnected) {
		return service
	}
	service.Import = new(*service.Import)
	for _, slice := range service.Slices {
		if seen := p.state.Members[importer].States[slice.Cluster]; seen != model.MemberLive {
			service.Import.Members = service.Import.Members.With(slice.Cluster, seen|service.Import.Members[slice.Cluster]&model.MemberDrained)
		}
	}
	return service
}

// importOf returns the import and the slices that some members' exports come to.
func (p previewer) importOf(key model.Key, all map[string]*hub.Object, exporters []string) (service model.Service) {
	var exports []merge.Export
	sources := map[string]imported.Export{}
	for _, member := range exporters {
		sources[member] = imported.ExportOf(member, all[member].Export, 0)
		export := sources[member].Export
		export.Drained = p.stateOf(member, key).Is(model.MemberDrained)
		exports = append(exports, export)
	}
	result := merge.Merge(exports)
	for _, export := range exports {
		for _, id := range all[export.Cluster].Export.Slices {
			if slice := p.slices[sliceKey{key, export.Cluster, id}]; slice != nil {
				service.Slices = append(service.Slices, source.ConvertSlice(imported.SliceFor(slice, result.RoutesTo(export), "", 0)))
			}
		}
	}
	imp := imported.ImportFor(key, result, nil)
	imported.AddFrontends(imp, sources, nil)
	states := model.Members{}
	shown := exporters
	if imp.Annotations[marks.Failover] != "" {
		// With manual failover, the drain of a primary outlasts its export.
		shown = slices.Concat(exporters, p.present)
	}
	for _, member := range shown {
		states[member] = p.stateOf(member, key)
	}
	metav1.SetMetaDataAnnotation(&imp.ObjectMeta, marks.Members, states.String())
	metav1.SetMetaDataAnnotation(&imp.ObjectMeta, marks.Properties, propertiesOnHub(p.state, imp).String())
	service.Import = source.ConvertImport(imp)
	return service
}

func (p previewer) stateOf(member string, key model.Key) model.MemberState {
	export := hub.ScopeOf(member, key)
	if p.drained == export || p.drained == hub.DrainScope(member) || p.state.DrainOf(export).Drained {
		return p.states[member] | model.MemberDrained
	}
	return p.states[member]
}

// propertiesOnHub returns every member's values for the keys that an import's tiers name.
func propertiesOnHub(state *hub.State, imp *kube.ServiceImport) model.Properties {
	tiers, _ := model.ParseTiers(imp.Annotations[marks.Prefer])
	properties := model.Properties{}
	for _, tier := range tiers {
		values := map[string]string{}
		for id, member := range state.Members {
			if member.Properties[tier.Key] != "" {
				values[id] = member.Properties[tier.Key]
			}
		}
		if len(values) > 0 {
			properties[tier.Key] = values
		}
	}
	return properties
}
