package imports

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/controller/export"
	"github.com/clusterset/clusterset/internal/controller/members"
	"github.com/clusterset/clusterset/internal/controller/merge"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/utils/ptr"
)

// stampedExport is one member's export, and when the member said it.
type stampedExport struct {
	merge.Export
	to    model.Audience
	addrs []netip.Addr // of its Service, if it publishes those
	stamp hub.Stamp
}

func (e stampedExport) says(other stampedExport) bool {
	return e.Created == other.Created && e.Service.Equal(&other.Service) && ptr.Equal(e.Weight, other.Weight) &&
		slices.Equal(e.to, other.to) && slices.Equal(e.addrs, other.addrs)
}

// gathered is the best that is known of a service. The cluster's own export comes from its own caches.
// Another member's comes from the hub, unless the cluster already has something that the member said later.
// So a hub that is down, emptied or restored takes nothing away.
type gathered struct {
	key      model.Key
	sources  map[string]stampedExport // by member
	fresh    []*hub.Object            // slices whose content is known
	kept     []*importedSlice         // slices for which the cluster's copy is the best that there is
	imported []*importedSlice         // all that the cluster has; those that are neither fresh nor kept have been withdrawn

	memory       memory // the import's
	usesMemory   bool   // the hub lacks something that the cluster has, so a member's next inventory may change the result
	ignoresSome  bool   // of the other members' exports
	ownWithdrawn bool
	offer        *export.Offer // the cluster's own, or nil
	ownSource    string        // the latest among the cluster's own imported slices that differ from the offer
}

func (g gathered) exports() []merge.Export {
	exports := make([]merge.Export, 0, len(g.sources))
	for _, source := range g.sources {
		exports = append(exports, source.Export)
	}
	return exports
}

// contributors lists the members that have an export or a slice in the service, some perhaps twice.
func (g gathered) contributors() []string {
	members := slices.AppendSeq(make([]string, 0, len(g.sources)), maps.Keys(g.sources))
	for _, slice := range g.imported {
		if _, exports := g.sources[slice.member]; !exports {
			members = append(members, slice.member)
		}
	}
	if len(g.sources) == 0 { // the import names them for as long as it outlives their exports
		for _, remembered := range g.memory.sources {
			members = append(members, remembered.Cluster)
		}
	}
	return members
}

// hasLeavers reports whether the cluster has a slice from a member that has no export any more.
func (g gathered) hasLeavers() bool {
	return slices.ContainsFunc(g.imported, func(slice *importedSlice) bool {
		_, exports := g.sources[slice.member]
		return !exports
	})
}

// evidence is all that there is of one member's part in a service.
type evidence struct {
	export     *hub.Object
	slices     map[string]*hub.Object // by ID
	remembered *stampedExport
	imported   []*importedSlice
}

// evidenceOf returns a member's, which it adds if there is none.
func evidenceOf(all map[string]*evidence, member string) *evidence {
	if all[member] == nil {
		all[member] = &evidence{slices: map[string]*hub.Object{}}
	}
	return all[member]
}

func (e *evidence) add(object *hub.Object) {
	if object.Kind == hub.KindExport {
		e.export = object.Later(e.export)
	} else {
		e.slices[object.ID] = object.Later(e.slices[object.ID])
	}
}

func (i *Importer) gather(key model.Key, existing *kube.ServiceImport) gathered {
	memory := memoryOf(existing)
	all := make(map[string]*evidence, len(memory.sources))
	shutOut := i.hubCache.ShutOut() // then the cache must not bring back what `leave` removes
	for _, object := range i.hubCache.OfService(key) {
		if !shutOut && object.Damage == nil && object.Member != i.local.ClusterID {
			evidenceOf(all, object.Member).add(object)
		}
	}
	offer, _ := i.local.Offer(key)
	if offer != nil {
		for _, object := range append(slices.Clip(offer.Pods), offer.Export) {
			evidenceOf(all, object.Member).add(object)
		}
	}
	for n := range memory.sources {
		evidenceOf(all, memory.sources[n].Cluster).remembered = &memory.sources[n]
	}
	imported := i.slicesOf(key)
	for _, slice := range imported {
		e := evidenceOf(all, slice.member)
		e.imported = append(e.imported, slice)
	}

	found := gathered{key: key, sources: make(map[string]stampedExport, len(all)), imported: imported, memory: memory, offer: offer}
	importer, propertiesKnown := i.local.Importer(key.Namespace)
	for _, member := range slices.Sorted(maps.Keys(all)) {
		e := all[member]
		if member == i.local.ClusterID {
			found.addOwn(e)
			continue
		}
		if i.dropExcess(key, member, e) {
			continue
		}
		inventory := i.hubCache.InventoryOf(member)
		listing := found.addExport(key, member, e, inventory)
		to := found.sources[member].to
		if !propertiesKnown && e.remembered != nil { // not knowing them takes nothing away
			to = nil
		}
		if importer.Ignores(member, to) != "" {
			delete(found.sources, member)
			found.ignoresSome = true
			continue
		}
		found.addSlices(key, listing, e, inventory)
	}
	return found
}

// dropExcess leaves out the imported slices whose new versions are past their member's limit, as their addresses may since be other pods'.
// It reports whether the export itself is.
func (i *Importer) dropExcess(key model.Key, member string, e *evidence) bool {
	isExcess := func(object *hub.Object) bool {
		return i.hubCache.IsExcess(object) || i.hubCache.IsExcess(object.Restrict())
	}
	e.imported = slices.DeleteFunc(e.imported, func(slice *importedSlice) bool {
		return e.slices[slice.id] == nil && isExcess(&hub.Object{Kind: hub.KindSlice, ID: slice.id, Member: member})
	})
	return e.export == nil && isExcess(hub.NewExport(member, key, &hub.Export{}))
}

func stampedExportOf(object *hub.Object) stampedExport {
	said := object.Export
	export := merge.Export{Cluster: object.Member, Created: said.Created, Service: said.Service, Weight: said.Weight}
	return stampedExport{export, said.To, said.Addrs, object.Stamp}
}

func (g *gathered) addOwn(e *evidence) {
	if e.export != nil {
		own := stampedExportOf(e.export)
		own.addrs = g.offer.ClusterIPs // whatever the others get
		g.sources[e.export.Member] = own
	}
	g.ownWithdrawn = e.export == nil
	for _, slice := range e.imported {
		offered := e.slices[slice.id]
		if offered == nil || !slice.says(offered) {
			g.ownSource = kube.Latest(g.ownSource, slice.source)
		}
	}
	g.fresh = slices.AppendSeq(g.fresh, maps.Values(e.slices))
}

// addExport takes another member's, if it has one. It returns the hub's object if that can say which slices there are.
func (g *gathered) addExport(key model.Key, member string, e *evidence, inventory *members.ConfirmedInventory) *hub.Object {
	export := e.export
	if export != nil && inventory.Removes(export) { // a restored hub has brought it back
		export = nil
		g.usesMemory = true
	}
	switch {
	case export != nil && (e.remembered == nil || inventory.TrueAsOf(export) >= e.remembered.stamp):
		g.sources[member] = stampedExportOf(export)
	case e.remembered != nil && !inventory.Withdraws(key, e.remembered.stamp):
		g.sources[member] = *e.remembered
		g.usesMemory = true
		export = nil
	}
	return export
}

// addSlices takes another member's, given what addExport has returned.
func (g *gathered) addSlices(key model.Key, export *hub.Object, e *evidence, inventory *members.ConfirmedInventory) {
	imported := map[string]bool{}
	for _, slice := range e.imported {
		imported[slice.id] = true
		onHub := e.slices[slice.id]
		unlisted := export != nil && !export.Export.Lists(slice.id) && inventory.TrueAsOf(export) > slice.stamp
		switch {
		case unlisted || (export == nil && inventory.Withdraws(key, slice.stamp)): // withdrawn
		case export != nil && export.Export.Lists(slice.id) && onHub != nil && inventory.TrueAsOf(onHub) >= slice.stamp:
			g.fresh = append(g.fresh, onHub)
		default:
			g.kept = append(g.kept, slice)
			g.usesMemory = true
		}
	}
	for id, onHub := range e.slices {
		if export != nil && export.Export.Lists(id) && !imported[id] && !inventory.Removes(onHub) {
			g.fresh = append(g.fresh, onHub)
		}
	}
}
