package imports

import (
	"cmp"
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/controller/export"
	"github.com/clusterset/clusterset/internal/controller/hubcache"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/hub/merge"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/traffic"
)

// gathered is the best that is known of a service. The cluster's own export comes from its own caches. Another member's comes from the
// hub, unless the cluster has already imported something that the member published later. A stamp orders one member's publications. An
// inventory on the member's Lease states what it exported as of a stamp, which tells a withdrawn export from one that the hub has lost.
// So a hub that is down, emptied or restored takes nothing away.
type gathered struct {
	key model.Key
	// sources has the export of each member that has one.
	sources map[string]imported.Export

	// current has all the slices that the cluster has imported. Those that are neither fresh nor kept have been withdrawn.
	current []*imported.Slice
	// offered has, by member, the hub's slices that should be imported. They become fresh once they are decoded and found to fit.
	offered map[string][]offeredSlice
	// fresh has the slices whose endpoints are known, and kept those for which the cluster's own copy is the best that there is.
	fresh []*hub.Object
	kept  []*imported.Slice

	// memory is the record of earlier exports in the import's annotation. It stands in for exports that the hub has lost.
	memory imported.Memory
	// usesMemory is true if the hub lacks something that the cluster has, so a member's next inventory may change the result.
	usesMemory bool
	// ignoresSome is true if export-to or accept-from keeps out some member's export.
	ignoresSome bool

	// offer is the cluster's own export, or nil. ownWithdrawn is true if there is none although the cluster has imported one.
	offer        *export.Offer
	ownWithdrawn bool
	// ownVersion is the newest resourceVersion of a local EndpointSlice whose imported copy is about to be changed or deleted. If the cache
	// of local slices is older than that, it is stale.
	ownVersion string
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
	// An import goes on naming its members for the short time that it outlives their exports.
	if len(g.sources) == 0 {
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
	record  *hubcache.Record
	current *imported.Slice
}

// evidence is all that the hub and the cluster have of one member's part in a service.
type evidence struct {
	exports []*hubcache.Record // The hub has two records while an export gains or loses its export-to.
	// slices is keyed by ID.
	slices     map[string]*hubcache.Record
	remembered *imported.Export
	current    []*imported.Slice
}

// evidenceOf returns a member's evidence, and adds an empty one to the map if it has none.
func evidenceOf(all map[string]*evidence, member string) *evidence {
	if all[member] == nil {
		all[member] = &evidence{slices: map[string]*hubcache.Record{}}
	}
	return all[member]
}

func (e *evidence) add(record *hubcache.Record) {
	if !record.ID.IsSlice {
		e.exports = append(e.exports, record)
	} else if id := record.ID.String(); e.slices[id] == nil || e.slices[id].Stamp < record.Stamp {
		e.slices[id] = record
	}
}

// hubExport is another member's export as the hub has it.
type hubExport struct {
	*hub.Export
	record *hubcache.Record
}

// latestExport returns nil if the hub has no export that can be decoded.
func (s Sources) latestExport(e *evidence) (latest *hubExport) {
	for _, record := range e.exports {
		if latest != nil && latest.record.Stamp > record.Stamp {
			continue
		}
		if object := s.Hub.Decode(record); object != nil {
			latest = &hubExport{object.Export, record}
		}
	}
	return latest
}

func (s Sources) gather(key model.Key, existing *kube.ServiceImport) gathered {
	memory := imported.MemoryOf(existing)
	all := make(map[string]*evidence, len(memory.Exports))
	// While the hub refuses this member, the cache must not bring back what `leave` removes.
	if !s.Hub.ShutOut() && s.Namespaces.IsSelected(key.Namespace) {
		for _, record := range s.Hub.RecordsOf(key) {
			evidenceOf(all, record.Member()).add(record)
		}
	}
	for n := range memory.Exports {
		evidenceOf(all, memory.Exports[n].Cluster).remembered = &memory.Exports[n]
	}
	current := s.Current.SlicesOf(key)
	for _, slice := range current {
		e := evidenceOf(all, slice.Member)
		e.current = append(e.current, slice)
	}

	found := gathered{key: key, current: current, memory: memory}
	found.sources, found.offered = make(map[string]imported.Export, len(all)), make(map[string][]offeredSlice, len(all))
	found.offer, _ = s.Offers.Offer(key)
	found.addOwn(all[s.Hub.ClusterID])
	delete(all, s.Hub.ClusterID)
	properties, propertiesKnown := s.Hub.OwnProperties()
	importer := traffic.Importer{ID: s.Hub.ClusterID, Properties: properties, AcceptFrom: s.Namespaces.AcceptFrom(key.Namespace)}
	for _, member := range slices.Sorted(maps.Keys(all)) {
		e := all[member]
		inventory := s.Hub.InventoryOf(member)
		listing := found.addExport(member, s.latestExport(e), e.remembered, inventory)
		if source, exports := found.sources[member]; exports {
			if later := s.Hub.LaterAudience(member, key, source.Stamp); later != nil {
				source.To, found.usesMemory = later, true
				found.sources[member] = source
			}
		}
		to := found.sources[member].To
		// While this cluster's properties are unknown, export-to cannot be checked, and must not remove what is already imported.
		if !propertiesKnown && e.remembered != nil {
			to = nil
		}
		if importer.Ignores(member, to) != "" {
			delete(found.sources, member)
			found.ignoresSome = true
			continue
		}
		found.addSlices(member, listing, e, inventory)
	}
	for member, source := range found.sources {
		source.Drained = s.Members.IsDrainedOnHub(member, key)
		found.sources[member] = source
	}
	return found
}

// addOwn takes the cluster's own export from its offer. The evidence is nil if the cluster has imported nothing of its own.
func (g *gathered) addOwn(e *evidence) {
	g.ownWithdrawn = e != nil && g.offer == nil
	offered := map[string]*hub.Object{}
	if g.offer != nil {
		own := imported.ExportOf(g.offer.Export.Member, g.offer.Export.Export, g.offer.Export.Stamp)
		// The cluster's own clients use its cluster IPs and its pods, whatever the other clusters get.
		own.Addrs, own.Pods = g.offer.ClusterIPs, 0
		g.sources[own.Cluster] = own
		g.fresh = append(g.fresh, g.offer.Pods...)
		for _, slice := range g.offer.Pods {
			offered[slice.ID] = slice
		}
	}
	for _, slice := range cmp.Or(e, &evidence{}).current {
		if offered[slice.ID] == nil || !slice.IsCopyOf(offered[slice.ID]) {
			g.ownVersion = kube.Latest(g.ownVersion, slice.Source)
		}
	}
}

// addExport chooses between the hub's version of another member's export and the remembered one.
// It returns the hub's version if that was chosen, since only that lists the member's slices.
func (g *gathered) addExport(
	member string,
	export *hubExport,
	remembered *imported.Export,
	inventory *hubcache.ConfirmedInventory,
) *hubExport {
	// A restored hub may have brought back an export that the member has since withdrawn.
	if export != nil && inventory.Removes(export.record) {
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

// addSlices sorts another member's slices into those that are offered and those that are kept. The export is what addExport returned.
func (g *gathered) addSlices(member string, export *hubExport, e *evidence, inventory *hubcache.ConfirmedInventory) {
	current := map[string]bool{}
	for _, slice := range e.current {
		current[slice.ID] = true
		onHub := e.slices[slice.ID]
		unlisted := export != nil && !export.Lists(slice.ID) && inventory.TrueAsOf(export.record) > slice.Stamp
		switch {
		case unlisted || (export == nil && inventory.Withdraws(g.key, slice.Stamp)):
			// The member has withdrawn the slice, so it is neither offered nor kept.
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
