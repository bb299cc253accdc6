package imports

import (
	"cmp"
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/controller/export"
	"github.com/clusterset/clusterset/internal/controller/members"
	"github.com/clusterset/clusterset/internal/controller/merge"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
)

// source is one member's export, and when the member said it.
type source struct {
	merge.Export
	stamp hub.Stamp
}

// gathered is the best that is known of a service. The cluster's own export comes from its own caches.
// Another member's comes from the hub, unless the cluster already has something that the member said later.
// So a hub that is down, emptied or restored takes nothing away.
type gathered struct {
	sources map[string]source // by member
	fresh   []freshSlice
	kept    []*importedSlice // slices for which the cluster's copy is the best that there is
	surplus []*importedSlice // slices that their member has withdrawn

	memory       memory // the import's
	hasImport    bool
	usesMemory   bool // the hub lacks something that the cluster has, so a member's next word may change the result
	ownWithdrawn bool
	offer        *export.Offer // the cluster's own, or nil
	ownSource    string        // the latest among the cluster's own imported slices that differ from the offer
}

// freshSlice is a slice whose content is known. Its write is conditional on the very copy that it was compared with.
type freshSlice struct {
	*hub.Object
	replaces *importedSlice // nil if there is none yet
}

func (g gathered) exports() (exports []merge.Export) {
	for _, member := range slices.Sorted(maps.Keys(g.sources)) {
		exports = append(exports, g.sources[member].Export)
	}
	return exports
}

// contributors lists the members that have an export or a slice in the service, some perhaps twice.
func (g gathered) contributors() []string {
	members := slices.Collect(maps.Keys(g.sources))
	for _, slice := range g.kept {
		members = append(members, slice.member)
	}
	return members
}

// evidence is all that there is of one member's part in a service.
type evidence struct {
	export     *hub.Object
	slices     map[string]*hub.Object // by ID
	remembered *source
	imported   []*importedSlice
}

func (i *Importer) gather(key model.Key, existing *kube.ServiceImport) gathered {
	all := map[string]*evidence{}
	of := func(member string) *evidence {
		all[member] = cmp.Or(all[member], &evidence{slices: map[string]*hub.Object{}})
		return all[member]
	}
	add := func(object *hub.Object) {
		if object.Kind == hub.KindExport {
			of(object.Member).export = object
		} else {
			of(object.Member).slices[object.ID] = object
		}
	}
	shutOut := i.view.ShutOut() // then the cache must not bring back what `leave` removes
	for _, object := range i.view.OfService(key) {
		if !shutOut && object.Damage == nil && object.Member != i.local.ClusterID {
			add(object)
		}
	}
	offer, _ := i.local.Offer(key)
	if offer != nil {
		for _, object := range append(slices.Clip(offer.Pods), offer.Export) {
			add(object)
		}
	}
	memory := memoryOf(existing)
	for _, remembered := range memory.sources() {
		of(remembered.Cluster).remembered = &remembered
	}
	for _, slice := range i.slices.ByIndex(slicesByService, key.String()) {
		of(slice.member).imported = append(of(slice.member).imported, slice)
	}

	found := gathered{sources: map[string]source{}, memory: memory, hasImport: existing != nil, offer: offer}
	for _, member := range slices.Sorted(maps.Keys(all)) {
		if member == i.local.ClusterID {
			found.addOwn(all[member])
		} else {
			found.addOther(key, member, all[member], i.view.WordOf(member))
		}
	}
	return found
}

func sourceOf(object *hub.Object) source {
	return source{merge.Export{Cluster: object.Member, Created: object.Export.Created, Service: object.Export.Service}, object.Stamp}
}

func (g *gathered) addOwn(e *evidence) {
	if e.export != nil {
		g.sources[e.export.Member] = sourceOf(e.export)
	}
	g.ownWithdrawn = e.export == nil
	imported := map[string]*importedSlice{}
	for _, slice := range e.imported {
		imported[slice.id] = slice
		offered := e.slices[slice.id]
		if offered == nil {
			g.surplus = append(g.surplus, slice)
		}
		if offered == nil || !slice.says(offered) {
			g.ownSource = kube.Latest(g.ownSource, slice.source)
		}
	}
	for id, offered := range e.slices {
		g.fresh = append(g.fresh, freshSlice{offered, imported[id]})
	}
}

func (g *gathered) addOther(key model.Key, member string, e *evidence, word *members.Word) {
	export := e.export
	if export != nil && word.Removes(export) { // a restored hub has brought it back
		export = nil
		g.usesMemory = true
	}
	switch {
	case export != nil && (e.remembered == nil || word.TrueAsOf(export) >= e.remembered.stamp):
		g.sources[member] = sourceOf(export)
	case e.remembered != nil && !word.Withdraws(key, e.remembered.stamp):
		g.sources[member] = *e.remembered
		g.usesMemory = true
		export = nil
	}

	imported := map[string]bool{}
	for _, slice := range e.imported {
		imported[slice.id] = true
		onHub := e.slices[slice.id]
		unlisted := export != nil && !export.Export.Lists(slice.id) && word.TrueAsOf(export) > slice.stamp
		switch {
		case unlisted || (export == nil && word.Withdraws(key, slice.stamp)):
			g.surplus = append(g.surplus, slice)
		case export != nil && export.Export.Lists(slice.id) && onHub != nil && word.TrueAsOf(onHub) >= slice.stamp:
			g.fresh = append(g.fresh, freshSlice{onHub, slice})
		default:
			g.kept = append(g.kept, slice)
			g.usesMemory = true
		}
	}
	for id, onHub := range e.slices {
		if export != nil && export.Export.Lists(id) && !imported[id] && !word.Removes(onHub) {
			g.fresh = append(g.fresh, freshSlice{onHub, nil})
		}
	}
}
