package source

import (
	"cmp"
	"maps"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
)

// slicePart is the kube.Store for one of the two informers that fill the table of slices: the standard one and Karmada's. A change of
// labels moves a slice between them, and either may hear of it first. While both have a slice, the standard informer's version wins.
type slicePart struct {
	store   *Store
	karmada bool
	*sharedSlices
}

// sharedSlices is the state that the two informers have in common. The store's lock guards it.
type sharedSlices struct {
	// listed records which informers have had a list, by their value of karmada. The table is live once both have.
	listed   map[bool]bool
	karmadas kube.Items[model.Slice]
}

func (p slicePart) Put(key model.Key, slice *model.Slice) {
	p.store.mu.Lock()
	defer p.store.mu.Unlock()
	table := &p.store.slices
	if !p.karmada {
		table.put(key, cmp.Or(slice, p.karmadas[key]))
		return
	}
	p.karmadas.Put(key, slice)
	old := table.items[key]
	if old == nil || old.Karmada {
		table.put(key, slice)
	}
}

func (p slicePart) Replace(all map[model.Key]*model.Slice) {
	p.store.mu.Lock()
	defer p.store.mu.Unlock()
	table := &p.store.slices
	if p.karmada {
		p.karmadas = maps.Clone(all)
	}
	for key, slice := range p.karmadas {
		all[key] = cmp.Or(all[key], slice)
	}
	for key, slice := range table.items {
		// Keep the slices that belong to the other informer, whether they came from it or from saved state.
		if slice.Karmada != p.karmada && (p.karmada || all[key] == nil) {
			all[key] = slice
		}
	}
	p.listed[p.karmada] = true
	phase := table.phase
	if len(p.listed) == 2 {
		phase = model.Live
	}
	table.replace(all, phase)
}
