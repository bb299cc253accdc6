// Package imports keeps a cluster's ServiceImports and their slices equal to the merge of every member's exports.
package imports

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/controller/export"
	"github.com/clusterset/clusterset/internal/controller/members"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/hub/merge"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/source"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// ReasonNotOurs is the reason of the Problem that another party's import has the name.
const ReasonNotOurs = "ImportManagedElsewhere"

// handoverTime is how long an import outlives its last export. If another cluster
// is taking the service over at that moment, the import keeps its address.
const handoverTime = 3 * time.Second

var (
	importsByNamespace = kube.ByNamespace(func(imp *kube.ServiceImport) model.Key { return kube.KeyOf(imp) })
	slicesByNamespace  = kube.ByNamespace(func(slice *imported.Slice) model.Key { return slice.Service })
)

// addressTime is how long a new import's status waits for its address. That saves a write, which would also race with the allocator's.
const addressTime = 3 * time.Second

// Importer syncs one service at a time into the cluster.
type Importer struct {
	Imports *kube.Cache[kube.ServiceImport]

	local    *export.Local
	hubCache *members.HubCache
	slices   *kube.Cache[imported.Slice]
	crd      *crd
	usage    *usage
	families *clusterFamilies
	log      logs.Logger
	wake     func(model.Key, time.Duration) // wake has a service synced again after some time.

	orphaned   *reconcile.Grace // for an import without exports
	unassigned *reconcile.Grace // for a new import without an address
	underived  *reconcile.Grace // for a weighted import without a derived Service
	lagged     model.Key        // the import that last kept Applied from being true; only the heartbeat calls that

	mu         sync.Mutex
	remembered map[model.Key]bool      // services for which the hub lacks something that the cluster has
	updating   map[model.Key]slicePlan // the slices whose updates a sync waits for
}

// Options are what the operator has said of importing.
type Options struct {
	Families    []model.Family // Without Families, the importer finds the cluster's by itself.
	MemberLimit int            // MemberLimit is on the size of all that is imported from one member.
	Log         logs.Logger
}

// NewImporter returns an importer whose caches are empty until it is run.
func NewImporter(
	local *export.Local,
	hubCache *members.HubCache,
	queue *reconcile.Queue,
	importChanged func(model.Key),
	options Options,
) *Importer {
	log := options.Log
	i := &Importer{
		local:      local,
		hubCache:   hubCache,
		log:        log,
		usage:      newUsage(options.MemberLimit),
		wake:       queue.AddAfter,
		crd:        &crd{log: log, dropped: map[string]time.Time{}},
		remembered: map[model.Key]bool{},
		updating:   map[model.Key]slicePlan{},
		orphaned:   reconcile.NewGrace(handoverTime, queue.AddAfter),
		unassigned: reconcile.NewGrace(addressTime, queue.AddAfter),
		underived:  reconcile.NewGrace(derivedTime, queue.AddAfter),
	}
	i.families = newClusterFamilies(options.Families, func() { queue.Add(i.Keys()...) })
	i.Imports = kube.NewCache(func(old, next *kube.ServiceImport) {
		i.usage.importChanged(old, next)
		key := kube.KeyOf(cmp.Or(next, old))
		queue.Add(key)
		importChanged(key)
	}, importsByNamespace, importsByMember, importsByProperties)
	i.slices = kube.NewCache(func(old, next *imported.Slice) {
		i.usage.sliceChanged(old, next)
		if !i.isEcho(old, next) {
			queue.Add(cmp.Or(next, old).Service)
		}
	}, slicesByService, slicesByNamespace)
	return i
}

// Run keeps the caches current until ctx ends.
func (i *Importer) Run(ctx context.Context, health *kube.Health) {
	const access = "serviceimports and endpointslices"
	cluster := i.local.Cluster
	run.Together(ctx,
		kube.Follow(cluster.Imports.Collection(), readImport, i.Imports, health, access),
		kube.Follow(cluster.ImportedSlices(), imported.ReadSlice, i.slices, health, access),
		func(ctx context.Context) { i.families.run(ctx, cluster, i.log) },
		i.followExcess,
	)
}

// Err says why the caches are not current, or is nil.
func (i *Importer) Err() error {
	return cmp.Or(i.Imports.Err(), i.slices.Err(), i.families.found.Err())
}

// Keys lists the services that have objects here, or an export anywhere that is in one of the cluster's namespaces.
func (i *Importer) Keys() []model.Key {
	keys := slices.Concat(i.local.Exports.Keys(), i.Imports.Keys(), i.slices.IndexedKeys(slicesByService))
	for _, namespace := range i.local.Selected() {
		keys = append(keys, i.hubCache.ServicesIn(namespace)...)
	}
	return keys
}

// KeysIn is Keys for one namespace.
func (i *Importer) KeysIn(namespace string) []model.Key {
	keys := slices.Concat(i.local.ExportsIn(namespace), i.Imports.KeysByIndex(importsByNamespace, namespace), i.hubCache.ServicesIn(namespace))
	for _, slice := range i.slices.ByIndex(slicesByNamespace, namespace) {
		keys = append(keys, slice.Service)
	}
	return keys
}

// Remembered lists the services that wait for a member's inventory.
func (i *Importer) Remembered() []model.Key {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Collect(maps.Keys(i.remembered))
}

// Conflicts returns what a service's exports disagree on.
func (i *Importer) Conflicts(key model.Key) []merge.Conflict {
	found := i.gather(key, i.Imports.Get(key))
	if len(found.sources) == 0 {
		return nil
	}
	return merge.Merge(found.exports()).Conflicts
}

// Sync brings one service's import and slices into line.
func (i *Importer) Sync(ctx context.Context, key model.Key) error {
	existing := i.Imports.Get(key)
	namespace := i.local.Namespaces.Get(model.Key{Name: key.Namespace})
	found := i.gather(key, existing)
	i.admit(&found)
	defer i.usage.endSync(key)
	i.noteState(key, existing, found)
	switch {
	case namespace == nil || namespace.Terminating: // nothing can be made there, and Kubernetes removes what is left
		return nil
	case !namespace.Selected:
		return errors.Join(i.deleteSlices(ctx, key), i.deleteImport(ctx, existing))
	case existing != nil && !imported.IsOurs(existing) && existing.Annotations[marks.Adopting] != "" && len(found.sources) > 0:
		return i.stageSlices(ctx, existing, found)
	case existing != nil && !imported.IsOurs(existing):
		return errors.Join(i.deleteSlices(ctx, key), checkWanted(existing, found))
	}
	err := i.apply(ctx, key, existing, found)
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	if err == nil && found.ignoresSome && namespace.AcceptFault != "" {
		return reconcile.Lastingf(ReasonIgnored, "%s", namespace.AcceptFault)
	}
	return err
}

// stageSlices writes those of an import that `adopt` is about to make ours, and leaves the import alone.
func (i *Importer) stageSlices(ctx context.Context, imp *kube.ServiceImport, found gathered) error {
	result := merge.Merge(found.exports())
	found.keepFamilies(chooseFamilies(result.Service.Families, i.families.known(), addrsOf(imp)).importable)
	return i.syncSlices(ctx, nil, found, result)
}

func checkWanted(imp *kube.ServiceImport, found gathered) error {
	if len(found.sources) == 0 {
		return nil
	}
	if len(source.LighthouseKeys(imp)) > 0 {
		return reconcile.Lastingf(ReasonNotOurs,
			"the service is exported, but Lighthouse made this ServiceImport, so it stays as it is: `kubectl clusterset adopt` takes it over")
	}
	return reconcile.Lastingf(ReasonNotOurs,
		"the service is exported, but another party made this ServiceImport, so it stays as it is: to have it replaced, with a new address, "+
			"stop that party's controller, and then delete the import and its EndpointSlices")
}

// apply writes the slices before the rest of the import, so that a new import has its endpoints by the time DNS answers for it.
func (i *Importer) apply(ctx context.Context, key model.Key, existing *kube.ServiceImport, found gathered) error {
	states := i.statesOf(key, found.contributors())
	var result merge.Result
	if len(found.sources) > 0 {
		result = merge.Merge(found.exports())
	}
	existing, err := i.showStates(ctx, existing, states, result.Weights)
	if err != nil {
		return err
	}
	if err := i.confirm(ctx, key, found); err != nil {
		return err
	}
	if len(found.sources) == 0 {
		if err := i.syncSlices(ctx, existing, found, result); err != nil {
			return err
		}
		// Slices that are kept show that a member has not withdrawn, although the import has lost its memory of that export.
		if len(found.kept) > 0 || i.orphaned.Lasts(key) {
			return nil
		}
		return i.deleteImport(ctx, existing)
	}
	families := chooseFamilies(result.Service.Families, i.families.known(), addrsOf(existing))
	result.Service.Families = families.listed
	found.keepFamilies(families.importable)
	wanted := imported.ImportFor(key, result, states)
	addFrontends(wanted, found, families.importable)
	ignored := errors.Join(i.addProperties(existing, wanted, found), i.checkWeights(key, existing))
	slicesErr := i.syncSlices(ctx, asWritten(existing, wanted, found.memory), found, result)
	// Under churn there is always more to do, so an import waits for its slices only to be made, or to lose a member.
	if errors.Is(slicesErr, reconcile.ErrMore) && (existing == nil || found.hasLeavers()) {
		return slicesErr
	}
	return errors.Join(ignored, slicesErr, i.syncImport(ctx, existing, wanted, found, result, progress{slicesErr, families.unsupported}))
}

// confirm makes sure that the cluster's own part does not come from caches that are behind.
func (i *Importer) confirm(ctx context.Context, key model.Key, found gathered) error {
	switch {
	case found.offer != nil:
		return i.local.ConfirmSlices(ctx, found.offer, found.ownSource)
	case found.ownWithdrawn:
		return i.local.ConfirmNoOffer(ctx, key)
	}
	return nil
}

func (i *Importer) noteState(key model.Key, existing *kube.ServiceImport, found gathered) {
	i.orphaned.Note(key, existing != nil && len(found.sources) == 0)
	if existing == nil || !lacksAddress(existing) {
		i.unassigned.Note(key, false)
	}
	if len(found.sources) == 0 {
		i.underived.Note(key, false)
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	delete(i.remembered, key)
	if found.usesMemory {
		i.remembered[key] = true
	}
}
