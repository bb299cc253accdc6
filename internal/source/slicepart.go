package source

import (
	"cmp"
	"maps"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
)

// slicePart is a kube.Store for one of the two informers that share the table of slices.
// A change of labels moves a slice between them, and either may hear of it first. While both have it, the standard one's counts.
type slicePart struct {
	store   *Store
	karmada bool
	*sharedSlices
}

// sharedSlices is guarded by the store's lock.
type sharedSlices struct {
	listed   map[bool]bool // by karmada; the table is live once both are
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
		if slice.Karmada != p.karmada && (p.karmada || all[key] == nil) { // the other's, from its informer or from saved state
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
