// Package importcache watches what the cluster has already imported: its ServiceImports, and the controller's EndpointSlices.
//
// These objects are the controller's only lasting record of the other members' exports, so the cache is an input to every sync.
// It also adds up how much of its limit each member uses, which therefore is the same after any restart. It writes nothing.
package importcache

import (
	"cmp"
	"context"

	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
)

var (
	importsByNamespace = kube.ByNamespace(func(imp *kube.ServiceImport) model.Key { return kube.KeyOf(imp) })
	slicesByNamespace  = kube.ByNamespace(func(slice *imported.Slice) model.Key { return slice.Service })
)

var slicesByService = kube.Index[imported.Slice]{
	Name:   "service",
	Values: func(slice *imported.Slice) []string { return []string{slice.Service.String()} },
}

var importsByState = kube.Index[kube.ServiceImport]{Name: "state", Values: StatesShownBy}

var importsByProperties = kube.Index[kube.ServiceImport]{Name: "properties", Values: func(imp *kube.ServiceImport) []string {
	if imp.Annotations[marks.Prefer] == "" && imp.Spec.TrafficDistribution == nil {
		return nil
	}
	return []string{""}
}}

// SliceChange is a change to an imported slice. Old is nil for a new slice, and Next for a deleted one.
type SliceChange struct{ Old, Next *imported.Slice }

// Cache has every ServiceImport of the cluster, whoever made it, and the slices that the controller made.
type Cache struct {
	Imports *kube.Cache[kube.ServiceImport]
	Slices  *kube.Cache[imported.Slice]
	Usage   *Usage

	ImportChanged run.Handlers[model.Key]
	SliceChanged  run.Handlers[SliceChange]
	// ChoiceChanged is given an import whose annotation marks.Choice has changed.
	ChoiceChanged run.Handlers[*kube.ServiceImport]
}

// New returns a cache that is empty until it is run. The limit is on the size of all that is imported from one member.
func New(memberLimit int) *Cache {
	c := &Cache{Usage: newUsage(memberLimit)}
	c.Imports = kube.NewCache(func(old, next *kube.ServiceImport) {
		c.Usage.importChanged(old, next)
		c.ImportChanged.Notify(kube.KeyOf(cmp.Or(next, old)))
		if old != nil && next != nil && old.Annotations[marks.Choice] != next.Annotations[marks.Choice] {
			c.ChoiceChanged.Notify(next)
		}
	}, importsByNamespace, importsByState, importsByProperties)
	c.Slices = kube.NewCache(func(old, next *imported.Slice) {
		c.Usage.sliceChanged(old, next)
		c.SliceChanged.Notify(SliceChange{old, next})
	}, slicesByService, slicesByNamespace)
	return c
}

// Run keeps the cache current until ctx ends.
func (c *Cache) Run(ctx context.Context, cluster *kube.Client, health *kube.Health) {
	const access = "serviceimports and endpointslices"
	run.Together(ctx,
		kube.Follow(cluster.Imports.Collection(), readImport, c.Imports, health, access),
		kube.Follow(cluster.ImportedSlices(), imported.ReadSlice, c.Slices, health, access),
	)
}

func readImport(object *kube.ServiceImport) *kube.ServiceImport {
	object.ManagedFields = nil
	return object
}

// Err says why the cache is not current, or is nil.
func (c *Cache) Err() error { return cmp.Or(c.Imports.Err(), c.Slices.Err()) }

// Keys lists the services that have an import or an imported slice. Some may be listed twice.
func (c *Cache) Keys() []model.Key {
	return append(c.Imports.Keys(), c.Slices.IndexedKeys(slicesByService)...)
}

// KeysIn is Keys for one namespace.
func (c *Cache) KeysIn(namespace string) []model.Key {
	keys := c.Imports.KeysByIndex(importsByNamespace, namespace)
	for _, slice := range c.Slices.ByIndex(slicesByNamespace, namespace) {
		keys = append(keys, slice.Service)
	}
	return keys
}

// SlicesOf returns a service's imported slices.
func (c *Cache) SlicesOf(service model.Key) []*imported.Slice {
	return c.Slices.ByIndex(slicesByService, service.String())
}

// Showing returns those of our imports that show a member's state.
func (c *Cache) Showing(member string) []*kube.ServiceImport {
	return c.Imports.ByIndex(importsByState, member)
}

// UsingProperties lists the imports that a change to some member's properties may affect.
func (c *Cache) UsingProperties() []model.Key { return c.Imports.KeysByIndex(importsByProperties, "") }

// ReadyEndpoints counts the imported endpoints that are ready, by source cluster.
func (c *Cache) ReadyEndpoints() map[string]int {
	counts := map[string]int{}
	for _, slice := range c.Slices.List() {
		counts[slice.Member] += slice.Ready
	}
	return counts
}

// StatesShownBy lists the members whose states an import shows, some perhaps twice. It lists none for an import that is not ours.
func StatesShownBy(imp *kube.ServiceImport) []string {
	if !imported.IsOurs(imp) {
		return nil
	}
	return append(MembersOf(imp), imported.NamedByManualOrder(imp)...)
}

// MembersOf lists the members whose exports an import has. It lists none for an import that is not ours.
func MembersOf(imp *kube.ServiceImport) (members []string) {
	if !imported.IsOurs(imp) {
		return nil
	}
	// A new import has no status until it gets its address.
	if len(imp.Status.Clusters) == 0 {
		for _, member := range imported.MemoryOf(imp).Members {
			members = append(members, member.ID)
		}
	}
	for _, status := range imp.Status.Clusters {
		members = append(members, status.Cluster)
	}
	return members
}
