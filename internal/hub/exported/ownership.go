package exported

import (
	"maps"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/model/marks"
)

// These keys mark an object as ours, another MCS controller's or a deployment tool's. A tool would prune an import that had its key.
var (
	ownershipKeys     = []string{marks.ManagedBy, "app.kubernetes.io/instance", "config.k8s.io/owning-inventory"}
	ownershipPrefixes = []string{
		"multicluster.kubernetes.io/", "lighthouse.submariner.io/", "karmada.io/",
		"kubectl.kubernetes.io/", "applyset.kubernetes.io/", "meta.helm.sh/", "argocd.argoproj.io/",
		"fluxcd.io/", "kustomize.toolkit.fluxcd.io/", "helm.toolkit.fluxcd.io/",
		"kapp.k14s.io/", "configmanagement.gke.io/", "configsync.gke.io/", "objectset.rio.cattle.io/",
	}
)

// MarksOwner reports whether a key says which other party an object belongs to.
func MarksOwner(key string) bool {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
	return slices.Contains(ownershipKeys, key) || slices.ContainsFunc(ownershipPrefixes, hasPrefix) ||
		(strings.HasSuffix(key, "/derived-service") && !marks.HasOurPrefix(key))
}

// DropOwnership removes the labels and annotations that must not reach an import. It replaces the maps, since others may share them.
func (s *Service) DropOwnership() {
	s.Labels = without(s.Labels, marks.Nowhere)
	s.Annotations = without(s.Annotations, marks.OnImport)
}

func without(all map[string]string, place marks.Place) map[string]string {
	kept := maps.Clone(all)
	maps.DeleteFunc(kept, func(key, _ string) bool {
		return MarksOwner(key) || (marks.HasOurPrefix(key) && !marks.Belongs(key, place))
	})
	if len(kept) == 0 {
		return nil
	}
	return kept
}
