// Package imports keeps a cluster's ServiceImports and their slices equal to the merge of every member's exports.
//
// A sync of one service gathers the best that is known of it, holds each member to its limit, merges the exports, and writes what differs.
// Absence from the hub is no evidence: another member's data goes only when that member has withdrawn it or has departed, or when it may
// no longer be imported here. The cluster's own exports reach its imports without the hub. Nothing that another party made is changed.
package imports

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/controller/checks"
	"github.com/clusterset/clusterset/internal/controller/export"
	"github.com/clusterset/clusterset/internal/controller/extend"
	"github.com/clusterset/clusterset/internal/controller/health"
	"github.com/clusterset/clusterset/internal/controller/hubcache"
	"github.com/clusterset/clusterset/internal/controller/importcache"
	"github.com/clusterset/clusterset/internal/controller/namespaces"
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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ReasonNotOurs is the reason of the Problem that another party's import has the name.
const ReasonNotOurs = "ImportManagedElsewhere"

// outliveTime is how long an import outlives its last export. If another cluster
// is taking the service over at that moment, the import keeps its address.
const outliveTime = 3 * time.Second

// Sources are the parts of the controller that imports are made from.
type Sources struct {
	Cluster    *kube.Client
	Namespaces *namespaces.Cache
	Current    *importcache.Cache
	Hub        *hubcache.Cache
	Members    *health.Members
	Checks     *checks.Checker
	Offers     *export.Local
	Extender   *extend.Extender
}

// Importer syncs one service at a time into the cluster.
type Importer struct {
	Limits   *Limits
	Progress *Progress

	from     Sources
	queue    *reconcile.Queue
	log      logs.Logger
	families *clusterFamilies
	slices   *sliceSyncer
	imports  *importWriter

	// orphaned times how long an import has had no export, and underived how long a weighted one has had no derived Service.
	orphaned, underived *reconcile.Grace

	mu         sync.Mutex
	remembered map[model.Key]bool
}

// NewImporter returns an importer whose services are queued in the queue. If families is empty, it finds the cluster's by itself.
func NewImporter(from Sources, queue *reconcile.Queue, families []model.Family, log logs.Logger) *Importer {
	i := &Importer{
		Limits:   &Limits{hub: from.Hub, usage: from.Current.Usage, excess: map[model.Key]map[string]shortfall{}},
		Progress: &Progress{Sources: from},
		from:     from,
		queue:    queue,
		log:      log,
		slices:   newSliceSyncer(from, queue),
		imports: &importWriter{
			cluster:    from.Cluster,
			cache:      from.Current.Imports,
			crd:        &crd{log: log, dropped: map[string]time.Time{}},
			unassigned: reconcile.NewGrace(addressTime, queue.AddAfter),
		},
		orphaned:   reconcile.NewGrace(outliveTime, queue.AddAfter),
		underived:  reconcile.NewGrace(derivedTime, queue.AddAfter),
		remembered: map[model.Key]bool{},
	}
	i.families = newClusterFamilies(families, func() { queue.Add(i.Keys()...) })
	return i
}

// Run follows the cluster's IP families and the members' limits until ctx ends.
func (i *Importer) Run(ctx context.Context) {
	run.Together(ctx,
		func(ctx context.Context) { i.families.run(ctx, i.from.Cluster, i.log) },
		func(ctx context.Context) { i.Limits.run(ctx, i.queue, i.log) },
	)
}

// Err says why the cluster's IP families are not known yet, or is nil.
func (i *Importer) Err() error { return i.families.found.Err() }

// Keys lists the services that have objects here, or that some member exports from a namespace which this cluster imports into.
func (i *Importer) Keys() []model.Key {
	keys := append(i.from.Offers.Exports.Keys(), i.from.Current.Keys()...)
	for _, namespace := range i.from.Namespaces.Selected() {
		keys = append(keys, i.from.Hub.ServicesIn(namespace)...)
	}
	return keys
}

// KeysIn is Keys for one namespace.
func (i *Importer) KeysIn(namespace string) []model.Key {
	return slices.Concat(i.from.Offers.ExportsIn(namespace), i.from.Current.KeysIn(namespace), i.from.Hub.ServicesIn(namespace))
}

// Remembered lists the services of which the cluster has something that the hub lacks. A member's next inventory may remove it.
func (i *Importer) Remembered() []model.Key {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Collect(maps.Keys(i.remembered))
}

// Conflicts returns what a service's exports disagree on.
func (i *Importer) Conflicts(key model.Key) []merge.Conflict {
	found := i.from.gather(key, i.from.Current.Imports.Get(key))
	if len(found.sources) == 0 {
		return nil
	}
	return merge.Merge(found.exports()).Conflicts
}

// Sync brings one service's import and slices into line.
func (i *Importer) Sync(ctx context.Context, key model.Key) error {
	existing := i.from.Current.Imports.Get(key)
	namespace := i.from.Namespaces.Get(key.Namespace)
	found := i.from.gather(key, existing)
	i.Limits.admit(&found)
	defer i.from.Current.Usage.EndSync(key)
	i.noteState(key, existing, found)
	switch {
	case namespace == nil || namespace.Terminating:
		// Nothing can be created there, and Kubernetes removes what is left.
		return nil
	case !namespace.Selected:
		return errors.Join(i.slices.deleteAll(ctx, key), i.imports.delete(ctx, existing))
	case existing != nil && !imported.IsOurs(existing) && existing.Annotations[marks.Adopting] != "" && len(found.sources) > 0:
		return i.prewriteSlices(ctx, existing, found)
	case existing != nil && !imported.IsOurs(existing):
		return errors.Join(i.slices.deleteAll(ctx, key), checkWanted(existing, found))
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

// prewriteSlices writes the slices of an import that `adopt` is about to make ours, and leaves the import itself alone.
func (i *Importer) prewriteSlices(ctx context.Context, imp *kube.ServiceImport, found gathered) error {
	result := merge.Merge(found.exports())
	found.keepFamilies(chooseFamilies(result.Service.Families, i.families.known(), addrsOf(imp)).importable)
	return i.slices.sync(ctx, nil, found, result)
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

// apply writes the members' states and weights, then the slices, and then the rest of the import, so that a new import has its endpoints
// by the time DNS answers for it. A slice that is refused does not hold the import up.
func (i *Importer) apply(ctx context.Context, key model.Key, existing *kube.ServiceImport, found gathered) error {
	states, stamp := model.Members{}, i.from.Members.Stamp()
	// Asking for the state of a cluster that is no member would make it one.
	named := slices.DeleteFunc(imported.NamedByManualOrder(existing), func(id string) bool { return !i.from.Members.Knows(id) })
	for _, member := range append(found.contributors(), named...) {
		if state := i.from.Members.StateFor(member, key); state != model.MemberLive {
			states[member] = state
		}
	}
	var result merge.Result
	if len(found.sources) > 0 {
		result = merge.Merge(found.exports())
	}
	choiceFor := func(before, next *kube.ServiceImport) string { return i.from.choiceFor(before, next, found) }
	existing, err := i.imports.showStates(ctx, existing, states, stamp, result.Weights, choiceFor)
	if err != nil {
		return err
	}
	if err := i.confirm(ctx, key, found); err != nil {
		return err
	}
	if len(found.sources) == 0 {
		if err := i.slices.sync(ctx, existing, found, result); err != nil {
			return err
		}
		// A kept slice shows that its member has not withdrawn the service, even though neither the hub nor the import's annotation lists the
		// export.
		if len(found.kept) > 0 || i.orphaned.StillWaiting(key) {
			return nil
		}
		return i.imports.delete(ctx, existing)
	}
	families := chooseFamilies(result.Service.Families, i.families.known(), addrsOf(existing))
	result.Service.Families = families.listed
	found.keepFamilies(families.importable)
	wanted := imported.ImportFor(key, result, states)
	if existing == nil {
		// Without a stamp, a plugin would trust any cluster state that it has, however old, over the new import.
		metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, marks.MembersStamp, fmt.Sprint(int64(stamp)))
	}
	imported.AddFrontends(wanted, found.sources, families.importable)
	ignored := errors.Join(i.from.addProperties(existing, wanted, found), i.checkWeights(key, existing))
	written := asWritten(existing, wanted, found.memory)
	_, _, unchecked := checkedPort(written, i.from.Checks)
	ignored = errors.Join(ignored, unchecked)
	slicesErr := i.slices.sync(ctx, written, found, result)
	// Under churn the slices are never all written, so the import waits for them only if it is new or is losing a member.
	if errors.Is(slicesErr, reconcile.ErrMore) && (existing == nil || found.hasLeavers()) {
		return slicesErr
	}
	if choice := choiceFor(existing, written); choice != "" {
		metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, marks.Choice, choice)
	}
	return errors.Join(ignored, slicesErr, i.imports.sync(ctx, existing, wanted, found, result, syncResult{slicesErr, families.unsupported}))
}

// confirm makes sure that the cluster's own export is not replaced or removed because its caches are behind.
func (i *Importer) confirm(ctx context.Context, key model.Key, found gathered) error {
	switch {
	case found.offer != nil:
		return i.from.Offers.ConfirmSlices(ctx, found.offer, found.ownVersion)
	case found.ownWithdrawn:
		return i.from.Offers.ConfirmNoOffer(ctx, key)
	}
	return nil
}

func (i *Importer) noteState(key model.Key, existing *kube.ServiceImport, found gathered) {
	i.orphaned.Note(key, existing != nil && len(found.sources) == 0)
	if existing == nil || !lacksAddress(existing) {
		i.imports.unassigned.Note(key, false)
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
