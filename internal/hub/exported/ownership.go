package exported

import (
	"maps"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/model/marks"
)

// We, other MCS controllers and deployment tools mark an object as theirs with these. A tool would prune an import that had its mark.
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

// DropOwnership leaves the labels and annotations that may reach an import. It replaces the maps, and does not change them.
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
