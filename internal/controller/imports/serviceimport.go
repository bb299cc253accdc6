package imports

import (
	"context"
	"slices"

	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/hub/merge"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/lenient"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

func readImport(object *kube.ServiceImport) *kube.ServiceImport {
	object.ManagedFields = nil
	return object
}

// addFrontends notes the Service addresses that clusters publish, of some families, for the plugin's cluster_names.
func addFrontends(imp *kube.ServiceImport, found gathered, families []model.Family) {
	frontends := model.Frontends{}
	for member, source := range found.sources {
		var frontend model.Frontend
		for _, addr := range source.Addrs {
			if model.FamilyOf(addr).AcceptedBy(families) {
				frontend.Addrs = append(frontend.Addrs, addr)
			}
		}
		if len(frontend.Addrs) == 0 {
			continue
		}
		for _, port := range source.Service.Ports {
			number := uint16(port.Number) //nolint:gosec // it has been validated
			frontend.Ports = append(frontend.Ports, model.Port{Name: port.Name, Protocol: port.Protocol, Number: number})
		}
		frontends[member] = frontend
	}
	if len(frontends) > 0 {
		metav1.SetMetaDataAnnotation(&imp.ObjectMeta, marks.Frontends, frontends.String())
	}
}

// syncImport creates or corrects an import, and then its status.
func (i *Importer) syncImport(
	ctx context.Context,
	existing, wanted *kube.ServiceImport,
	found gathered,
	result merge.Result,
	done progress,
) error {
	before := found.memory
	key := kube.KeyOf(wanted)
	metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, marks.Exports, before.Next(found.sources, result.Service))
	var written *kube.ServiceImport
	var err error
	if existing == nil {
		written, err = i.local.Cluster.Imports.Create(ctx, wanted)
	} else {
		written, err = i.correct(ctx, existing, wanted, before)
	}
	if err != nil {
		return err
	}
	if written != existing {
		i.crd.noteWrite(wanted, written)
	}
	if existing == nil {
		i.unassigned.Note(key, lacksAddress(written))
	}
	if !lacksAddress(written) || !i.unassigned.Lasts(key) {
		written, err = i.syncStatus(ctx, written, result.Clusters, done)
	}
	if err != nil || written == existing {
		return err
	}
	return kube.AwaitWrite(ctx, i.Imports, written)
}

// specPatch is every field of the spec but ips, which is the allocator's. A nil one is removed.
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

// correct returns the import as it now is, which is the existing one if that needed no write.
func (i *Importer) correct(ctx context.Context, existing, wanted *kube.ServiceImport, before imported.Memory) (*kube.ServiceImport, error) {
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
	specRight := !specUnreadable && equality.Semantic.DeepEqual(spec, patchFor(i.crd.fillIn(existing, wanted).Spec))
	if specRight && len(metadata.Labels)+len(metadata.Annotations) == 0 {
		return existing, nil
	}
	return i.local.Cluster.Imports.Patch(ctx, kube.KeyOf(existing), kube.MergePatch(metadata, "spec", spec))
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

// deleteImport passes over an import that is nil or another party's.
func (i *Importer) deleteImport(ctx context.Context, imp *kube.ServiceImport) error {
	if imp == nil || !imported.IsOurs(imp) || imp.DeletionTimestamp != nil {
		return nil
	}
	key := kube.KeyOf(imp)
	if err := i.local.Cluster.Imports.Delete(ctx, key, kube.RefOf(imp).IfUnchanged()); err != nil {
		return err
	}
	return i.Imports.AwaitChange(ctx, key, imp)
}
