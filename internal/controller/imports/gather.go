package imports

import (
	"cmp"
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/controller/export"
	"github.com/clusterset/clusterset/internal/controller/members"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/hub/merge"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
)

// gathered is the best that is known of a service. The cluster's own export comes from its own caches.
// Another member's comes from the hub, unless the cluster already has something that the member said later.
// So a hub that is down, emptied or restored takes nothing away.
type gathered struct {
	key     model.Key
	sources map[string]imported.Export // by member
	fresh   []*hub.Object              // slices whose content is known
	kept    []*imported.Slice          // slices for which the cluster's copy is the best that there is
	current []*imported.Slice          // all that the cluster has; those that are neither fresh nor kept have been withdrawn

	// offered has the hub's slices that should be imported, by member. They become fresh once they are decoded and found to fit.
	offered map[string][]offeredSlice

	memory       imported.Memory // the import's
	usesMemory   bool            // the hub lacks something that the cluster has, so a member's next inventory may change the result
	ignoresSome  bool            // of the other members' exports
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
	for _, slice := range g.current {
		if _, exports := g.sources[slice.Member]; !exports {
			members = append(members, slice.Member)
		}
	}
	if len(g.sources) == 0 { // the import names them for as long as it outlives their exports
		for _, remembered := range g.memory.Exports {
			members = append(members, remembered.Cluster)
		}
	}
	return members
}

// hasLeavers reports whether the cluster has a slice from a member that has no export any more.
func (g gathered) hasLeavers() bool {
	return slices.ContainsFunc(g.current, func(slice *imported.Slice) bool {
		_, exports := g.sources[slice.Member]
		return !exports
	})
}

// offeredSlice is one of another member's slices on the hub, and the cluster's copy of it or nil.
type offeredSlice struct {
	record  *members.Record
	current *imported.Slice
}

// evidence is all that there is of one member's part in a service.
type evidence struct {
	exports    []*members.Record          // The hub has two while an export gains or loses its audience.
	slices     map[string]*members.Record // slices is keyed by ID.
	remembered *imported.Export
	current    []*imported.Slice
}

// evidenceOf returns a member's, which it adds if there is none.
func evidenceOf(all map[string]*evidence, member string) *evidence {
	if all[member] == nil {
		all[member] = &evidence{slices: map[string]*members.Record{}}
	}
	return all[member]
}

func (e *evidence) add(record *members.Record) {
	if !record.ID.IsSlice {
		e.exports = append(e.exports, record)
	} else if id := record.ID.String(); e.slices[id] == nil || e.slices[id].Stamp < record.Stamp {
		e.slices[id] = record
	}
}

// hubExport is another member's export as the hub has it.
type hubExport struct {
	*hub.Export
	record *members.Record
}

// latestExport returns nil if the hub has no sound one.
func (i *Importer) latestExport(e *evidence) (latest *hubExport) {
	for _, record := range e.exports {
		if latest != nil && latest.record.Stamp > record.Stamp {
			continue
		}
		if object := i.hubCache.Decode(record); object != nil {
			latest = &hubExport{object.Export, record}
		}
	}
	return latest
}

func (i *Importer) gather(key model.Key, existing *kube.ServiceImport) gathered {
	memory := imported.MemoryOf(existing)
	all := make(map[string]*evidence, len(memory.Exports))
	// While the hub refuses this member, the cache must not bring back what `leave` removes.
	if !i.hubCache.ShutOut() && i.local.IsSelected(key.Namespace) {
		for _, record := range i.hubCache.RecordsOf(key) {
			evidenceOf(all, record.Member()).add(record)
		}
	}
	for n := range memory.Exports {
		evidenceOf(all, memory.Exports[n].Cluster).remembered = &memory.Exports[n]
	}
	current := i.slicesOf(key)
	for _, slice := range current {
		e := evidenceOf(all, slice.Member)
		e.current = append(e.current, slice)
	}

	found := gathered{key: key, current: current, memory: memory}
	found.sources, found.offered = make(map[string]imported.Export, len(all)), make(map[string][]offeredSlice, len(all))
	found.offer, _ = i.local.Offer(key)
	found.addOwn(all[i.local.ClusterID])
	delete(all, i.local.ClusterID)
	importer, propertiesKnown := i.local.Importer(key.Namespace)
	for _, member := range slices.Sorted(maps.Keys(all)) {
		e := all[member]
		inventory := i.hubCache.InventoryOf(member)
		listing := found.addExport(member, i.latestExport(e), e.remembered, inventory)
		if source, exports := found.sources[member]; exports {
			if later := i.hubCache.LaterAudience(member, key, source.Stamp); later != nil {
				source.To, found.usesMemory = later, true
				found.sources[member] = source
			}
		}
		to := found.sources[member].To
		if !propertiesKnown && e.remembered != nil { // not knowing them takes nothing away
			to = nil
		}
		if importer.Ignores(member, to) != "" {
			delete(found.sources, member)
			found.ignoresSome = true
			continue
		}
		found.addSlices(member, listing, e, inventory)
	}
	return found
}

// addOwn takes the cluster's own export from its offer. The evidence is nil if the cluster has imported nothing of its own.
func (g *gathered) addOwn(e *evidence) {
	g.ownWithdrawn = e != nil && g.offer == nil
	offered := map[string]*hub.Object{}
	if g.offer != nil {
		own := imported.ExportOf(g.offer.Export.Member, g.offer.Export.Export, g.offer.Export.Stamp)
		own.Addrs = g.offer.ClusterIPs // whatever the others get
		g.sources[own.Cluster] = own
		g.fresh = append(g.fresh, g.offer.Pods...)
		for _, slice := range g.offer.Pods {
			offered[slice.ID] = slice
		}
	}
	for _, slice := range cmp.Or(e, &evidence{}).current {
		if offered[slice.ID] == nil || !slice.IsCopyOf(offered[slice.ID]) {
			g.ownSource = kube.Latest(g.ownSource, slice.Source)
		}
	}
}

// addExport takes another member's, if it has one. It returns the hub's export if that can say which slices there are.
func (g *gathered) addExport(
	member string,
	export *hubExport,
	remembered *imported.Export,
	inventory *members.ConfirmedInventory,
) *hubExport {
	if export != nil && inventory.Removes(export.record) { // a restored hub has brought it back
		export = nil
		g.usesMemory = true
	}
	switch {
	case export != nil && (remembered == nil || inventory.TrueAsOf(export.record) >= remembered.Stamp):
		g.sources[member] = imported.ExportOf(member, export.Export, export.record.Stamp)
	case remembered != nil && !inventory.Withdraws(g.key, remembered.Stamp):
		g.sources[member] = *remembered
		g.usesMemory = true
		export = nil
	}
	return export
}

// addSlices takes another member's, given what addExport has returned.
func (g *gathered) addSlices(member string, export *hubExport, e *evidence, inventory *members.ConfirmedInventory) {
	current := map[string]bool{}
	for _, slice := range e.current {
		current[slice.ID] = true
		onHub := e.slices[slice.ID]
		unlisted := export != nil && !export.Lists(slice.ID) && inventory.TrueAsOf(export.record) > slice.Stamp
		switch {
		case unlisted || (export == nil && inventory.Withdraws(g.key, slice.Stamp)): // withdrawn
		case export != nil && export.Lists(slice.ID) && onHub != nil && inventory.TrueAsOf(onHub) >= slice.Stamp:
			g.offered[member] = append(g.offered[member], offeredSlice{onHub, slice})
		default:
			g.keep(slice)
		}
	}
	if export == nil {
		return
	}
	for _, id := range slices.Compact(slices.Clone(export.Slices)) {
		if onHub := e.slices[id]; onHub != nil && !current[id] && !inventory.Removes(onHub) {
			g.offered[member] = append(g.offered[member], offeredSlice{record: onHub})
		}
	}
}

// keep leaves an imported slice as it is, since the hub has nothing better.
func (g *gathered) keep(slice *imported.Slice) {
	g.kept = append(g.kept, slice)
	g.usesMemory = true
}
