package membership

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/hub/extended"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// otherMembers lists the members, apart from the cluster itself, that the controller has imported anything from.
func otherMembers(ctx context.Context, cluster *kube.Client, self string) ([]string, error) {
	imports, current, err := listOurs(ctx, cluster)
	others := map[string]bool{}
	for _, imp := range imports {
		for _, remembered := range imported.MemoryOf(imp).Members {
			others[remembered.ID] = true
		}
	}
	for _, slice := range current {
		others[slice.Member] = true
	}
	delete(others, self)
	return slices.Sorted(maps.Keys(others)), err
}

// dropImportsOfOthers removes all that came from other members, for a cluster that leaves.
// An import that the cluster exports to itself stays, with its address.
func dropImportsOfOthers(ctx context.Context, cluster *kube.Client, self string) error {
	imports, current, err := listOurs(ctx, cluster)
	if err != nil {
		return err
	}
	for _, imp := range imports {
		if err := kube.RetryLostRaces(func() error { return kube.IgnoreGone(keepOnly(ctx, cluster, kube.KeyOf(imp), self)) }); err != nil {
			return err
		}
	}
	for _, slice := range current {
		if slice.Member == self {
			continue
		}
		if err := kube.IgnoreGone(cluster.SliceAPI(slice.Namespace).Delete(ctx, slice.Name, metav1.DeleteOptions{})); err != nil {
			return err
		}
	}
	// A controller that still runs may be changing the same slices.
	return kube.RetryLostRaces(func() error {
		changes, err := planAddedRemoved(ctx, cluster)
		for _, change := range changes {
			err = cmp.Or(err, change.Apply(ctx))
		}
		return err
	})
}

func listOurs(ctx context.Context, cluster *kube.Client) (imports []*kube.ServiceImport, current []*imported.Slice, err error) {
	imports, err = kube.ListIfAllowed[*kube.ServiceImport](ctx, cluster.Imports.Collection())
	if err != nil {
		return nil, nil, err
	}
	objects, err := kube.List[*discoveryv1.EndpointSlice](ctx, cluster.ImportedSlices())
	for _, object := range objects {
		if imported.IsOurSlice(object) {
			current = append(current, imported.ReadSlice(object))
		}
	}
	return slices.DeleteFunc(imports, func(imp *kube.ServiceImport) bool { return !imported.IsOurs(imp) }), current, err
}

// keepOnly makes the import forget the other members. The controller, if one runs, works its fields out again.
func keepOnly(ctx context.Context, cluster *kube.Client, key model.Key, self string) error {
	imp, err := cluster.Imports.Get(ctx, key)
	if err != nil || !imported.IsOurs(imp) {
		return err
	}
	memory := imported.MemoryOf(imp)
	own := memory.ExportFrom(self)
	if own == nil {
		return cluster.Imports.Delete(ctx, key, kube.RefOf(imp).IfUnchanged())
	}
	patch := kube.MetadataPatch{
		ResourceVersion: imp.ResourceVersion,
		Annotations:     map[string]*string{marks.Exports: new(memory.Only(*own))},
	}
	for _, aboutOthers := range []string{marks.Members, marks.Weights, marks.Frontends, marks.Choice} {
		patch.Annotations[aboutOthers] = nil
	}
	imp, err = cluster.Imports.Patch(ctx, key, patch.Encode())
	if err != nil {
		return err
	}
	imp.Status.Clusters = []mcs.ClusterStatus{{Cluster: self}}
	_, err = cluster.Imports.Patch(
		ctx,
		key,
		kube.MergePatch(kube.MetadataPatch{ResourceVersion: imp.ResourceVersion}, "status", imp.Status),
		"status",
	)
	return err
}

// planAddedRemoved deletes the slices that the controller has added to users' Services. All of them came from other members.
func planAddedRemoved(ctx context.Context, cluster *kube.Client) (changes []plan.Change, err error) {
	objects, err := kube.List[*discoveryv1.EndpointSlice](ctx, cluster.Slices(marks.Added))
	for _, object := range objects {
		if _, _, isAdded := extended.SourceOf(object); isAdded {
			changes = append(changes, kube.Deletion("EndpointSlice", cluster.Slices(marks.Added), kube.RefOf(object)))
		}
	}
	return changes, err
}
