package imports

import (
	"context"
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// OtherMembers lists the members, apart from the cluster itself, that the controller has imported anything from.
func OtherMembers(ctx context.Context, cluster *kube.Client, self string) ([]string, error) {
	imports, imported, err := listOurs(ctx, cluster)
	others := map[string]bool{}
	for _, imp := range imports {
		for _, remembered := range memoryOf(imp).Members {
			others[remembered.ID] = true
		}
	}
	for _, slice := range imported {
		others[slice.member] = true
	}
	delete(others, self)
	return slices.Sorted(maps.Keys(others)), err
}

// DropOthers removes all that, for a cluster that leaves. An import that the cluster exports to itself stays, with its address.
func DropOthers(ctx context.Context, cluster *kube.Client, self string) error {
	imports, imported, err := listOurs(ctx, cluster)
	if err != nil {
		return err
	}
	for _, imp := range imports {
		if err := kube.RetryLostRaces(func() error { return kube.IgnoreGone(keepOnly(ctx, cluster, kube.KeyOf(imp), self)) }); err != nil {
			return err
		}
	}
	for _, slice := range imported {
		if slice.member == self {
			continue
		}
		if err := kube.IgnoreGone(cluster.SliceAPI(slice.Namespace).Delete(ctx, slice.Name, metav1.DeleteOptions{})); err != nil {
			return err
		}
	}
	return nil
}

func listOurs(ctx context.Context, cluster *kube.Client) (imports []*kube.ServiceImport, imported []*importedSlice, err error) {
	imports, err = kube.ListIfAllowed[*kube.ServiceImport](ctx, cluster.Imports.Collection())
	if err != nil {
		return nil, nil, err
	}
	objects, err := kube.List[*discoveryv1.EndpointSlice](ctx, cluster.ImportedSlices())
	for _, object := range objects {
		if IsOurSlice(object) {
			imported = append(imported, readSlice(object))
		}
	}
	return slices.DeleteFunc(imports, func(imp *kube.ServiceImport) bool { return !IsOurs(imp) }), imported, err
}

// keepOnly makes the import forget the other members. The controller, if one runs, works its fields out again.
func keepOnly(ctx context.Context, cluster *kube.Client, key model.Key, self string) error {
	imp, err := cluster.Imports.Get(ctx, key)
	if err != nil || !IsOurs(imp) {
		return err
	}
	before := memoryOf(imp)
	sources := before.sources
	i := slices.IndexFunc(sources, func(s stampedExport) bool { return s.Cluster == self })
	if i < 0 {
		return cluster.Imports.Delete(ctx, key, kube.RefOf(imp).IfUnchanged())
	}
	after := before
	after.Services = []exported.Service{sources[i].Service}
	after.Members = []rememberedMember{{ID: self, Created: sources[i].Created, Weight: sources[i].Weight, Permille: sources[i].Permille}}
	patch := kube.MetadataPatch{
		ResourceVersion: imp.ResourceVersion,
		Annotations:     map[string]*string{marks.Exports: new(after.String()), marks.Members: nil, marks.Weights: nil, marks.Frontends: nil},
	}
	imp, err = cluster.Imports.Patch(ctx, key, patch.Encode())
	if err != nil {
		return err
	}
	_, err = writeStatus(ctx, cluster, imp, statusOf(imp, []string{self}, progress{}))
	return err
}
