package imports

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/hub/merge"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/lenient"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// addressTime is how long a new import's status waits for its address. Waiting saves a write that would race with the allocator's.
const addressTime = 3 * time.Second

// importWriter creates, corrects and deletes ServiceImports. Each of its writes returns only once the cache shows it.
type importWriter struct {
	cluster *kube.Client
	cache   *kube.Cache[kube.ServiceImport]
	crd     *crd
	// unassigned times how long each new import has been without an address.
	unassigned *reconcile.Grace
}

// showStates corrects the members' states and weights on an import, and returns the import as it then is. A sync calls it first,
// because a plugin that does not watch the cluster state fails over on this one write. The plugin must also know a new member's weight
// before it sees that member's slices. The same write records the choice that follows, so a failover needs no extra write for that.
func (w *importWriter) showStates(
	ctx context.Context,
	imp *kube.ServiceImport,
	states model.Members,
	stamp hub.Stamp,
	weights model.Weights,
	choiceFor func(existing, next *kube.ServiceImport) string,
) (*kube.ServiceImport, error) {
	if imp == nil {
		return nil, nil
	}
	// A member that is leaving keeps its weight until its slices have gone.
	earlier, _ := model.ParseWeights(imp.Annotations[marks.Weights])
	shown := model.Weights{}
	maps.Copy(shown, earlier)
	maps.Copy(shown, weights)
	if imp.Annotations[marks.Members] == states.String() && maps.Equal(shown, earlier) {
		return imp, nil
	}
	patch := kube.MetadataPatch{ResourceVersion: imp.ResourceVersion, Annotations: map[string]*string{
		marks.Members: exported.Optional(states.String()),
		marks.Weights: exported.Optional(shown.String()),
	}}
	if imp.Annotations[marks.Members] != states.String() {
		patch.Annotations[marks.MembersStamp] = new(fmt.Sprint(int64(stamp)))
	}
	next := *imp
	next.Annotations = labels.Merge(imp.Annotations, labels.Set{marks.Members: states.String(), marks.Weights: shown.String()})
	if choice := choiceFor(imp, &next); choice != "" {
		patch.Annotations[marks.Choice] = &choice
	}
	written, err := w.cluster.Imports.Patch(ctx, kube.KeyOf(imp), patch.Encode())
	if err != nil {
		return nil, err
	}
	return written, kube.AwaitWrite(ctx, w.cache, written)
}

// sync creates or corrects an import, and then its status.
func (w *importWriter) sync(
	ctx context.Context,
	existing, wanted *kube.ServiceImport,
	found gathered,
	result merge.Result,
	done syncResult,
) error {
	before := found.memory
	key := kube.KeyOf(wanted)
	metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, marks.Exports, before.Next(found.sources, result.Service))
	var written *kube.ServiceImport
	var err error
	if existing == nil {
		written, err = w.cluster.Imports.Create(ctx, wanted)
	} else {
		written, err = w.correct(ctx, existing, wanted, before)
	}
	if err != nil {
		return err
	}
	if written != existing {
		w.crd.noteWrite(wanted, written)
	}
	if existing == nil {
		w.unassigned.Note(key, lacksAddress(written))
	}
	if !lacksAddress(written) || !w.unassigned.StillWaiting(key) {
		written, err = w.syncStatus(ctx, written, result.Clusters, done)
	}
	if err != nil || written == existing {
		return err
	}
	return kube.AwaitWrite(ctx, w.cache, written)
}

// specPatch has every field of the spec but ips, which is the allocator's. A nil field is removed from the import.
type specPatch struct {
	Type                  mcs.ServiceImportType                `json:"type"`
	Ports                 []mcs.ServicePort                    `json:"ports"`
	IPFamilies            []corev1.IPFamily                    `json:"ipFamilies"`
	SessionAffinity       corev1.ServiceAffinity               `json:"sessionAffinity"`
	SessionAffinityConfig *corev1.SessionAffinityConfig        `json:"sessionAffinityConfig"`
	InternalTrafficPolicy *corev1.ServiceInternalTrafficPolicy `json:"internalTrafficPolicy"`
	TrafficDistribution   *string                              `json:"trafficDistribution"`
}

func patchFor(spec mcs.ServiceImportSpec) specPatch {
	return specPatch{
		Type:                  spec.Type,
		Ports:                 spec.Ports,
		IPFamilies:            spec.IPFamilies,
		SessionAffinity:       spec.SessionAffinity,
		SessionAffinityConfig: spec.SessionAffinityConfig,
		InternalTrafficPolicy: spec.InternalTrafficPolicy,
		TrafficDistribution:   spec.TrafficDistribution,
	}
}

// correct patches whatever differs from the wanted import. It returns the existing import if nothing does.
func (w *importWriter) correct(
	ctx context.Context,
	existing, wanted *kube.ServiceImport,
	before imported.Memory,
) (*kube.ServiceImport, error) {
	metadata := kube.MetadataPatch{
		ResourceVersion: existing.ResourceVersion,
		Labels:          changes(existing.Labels, wanted.Labels, before.Labels),
		Annotations: changes(
			existing.Annotations,
			wanted.Annotations,
			append(slices.Clip(before.Annotations), marks.Weights, marks.Properties, marks.Frontends),
		),
	}
	spec := patchFor(wanted.Spec)
	specUnreadable := slices.ContainsFunc(existing.Unreadable, func(part lenient.Part) bool { return part.Path[0] == "spec" })
	specRight := !specUnreadable && equality.Semantic.DeepEqual(spec, patchFor(w.crd.fillIn(existing, wanted).Spec))
	if specRight && len(metadata.Labels)+len(metadata.Annotations) == 0 {
		return existing, nil
	}
	return w.cluster.Imports.Patch(ctx, kube.KeyOf(existing), kube.MergePatch(metadata, "spec", spec))
}

// changes returns the labels or annotations to set, with nil for those that we set earlier and no longer want.
func changes(existing, wanted map[string]string, setEarlier []string) map[string]*string {
	changed := map[string]*string{}
	for _, key := range setEarlier {
		_, present := existing[key]
		_, stillWanted := wanted[key]
		if present && !stillWanted {
			changed[key] = nil
		}
	}
	for key, value := range wanted {
		have, present := existing[key]
		if !present || have != value {
			changed[key] = &value
		}
	}
	return changed
}

// delete removes one of our imports. It does nothing if the import is nil or another party's.
func (w *importWriter) delete(ctx context.Context, imp *kube.ServiceImport) error {
	if imp == nil || !imported.IsOurs(imp) || imp.DeletionTimestamp != nil {
		return nil
	}
	key := kube.KeyOf(imp)
	if err := w.cluster.Imports.Delete(ctx, key, kube.RefOf(imp).IfUnchanged()); err != nil {
		return err
	}
	return w.cache.AwaitChange(ctx, key, imp)
}
