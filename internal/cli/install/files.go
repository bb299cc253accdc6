package install

import (
	"slices"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Source is one of the files that a Corefile is put together from.
type Source struct {
	ConfigMap *corev1.ConfigMap
	Key, Text string
	// InBlock is true for a file that is imported into a server block.
	InBlock bool
	// MayGo is true if the key can be removed once it is empty.
	MayGo bool
	// ForUsers is true for the one file that the platform imports for other parties' server blocks.
	ForUsers bool
}

// Sources returns the Corefile, and then the files that it imports. They include the file for users even if that does not exist yet.
func (in *Install) Sources() []Source {
	sources := []Source{{ConfigMap: in.ConfigMap, Key: in.Key, Text: in.ConfigMap.Data[in.Key]}}
	users := in.usersImport()
	for i, imported := range in.Imports {
		keys := slices.Clone(imported.Keys)
		if i == users {
			keys = append(keys, imported.UsersKey)
		}
		for _, key := range keys {
			source := Source{
				ConfigMap: imported.ConfigMap, Key: key, Text: imported.ConfigMap.Data[key],
				InBlock: imported.InBlock, MayGo: imported.KeysMayGo, ForUsers: i == users && key == imported.UsersKey,
			}
			isSame := func(other Source) bool { return other.ConfigMap.Name == source.ConfigMap.Name && other.Key == key }
			if !slices.ContainsFunc(sources, isSame) {
				sources = append(sources, source)
			}
		}
	}
	return sources
}

// HasUsersFile reports whether the Corefile imports a file for other parties' server blocks.
func (in *Install) HasUsersFile() bool { return in.usersImport() >= 0 }

// BelongsToPlatform reports whether an edit to the Corefile itself would not last.
// A platform that keeps a file for users owns the rest, but kubeadm leaves the whole Corefile to the administrator.
func (in *Install) BelongsToPlatform() bool {
	return in.IsOpenShift() || (in.HasUsersFile() && !in.OnKubeadm)
}

// usersImport returns the index of the import that takes users' server blocks, or -1. It prefers a folder to a single file, since our
// lines then get a file of their own.
func (in *Install) usersImport() int {
	isForUsers := func(imported Import) bool {
		canBeEdited := !ptr.Deref(imported.ConfigMap.Immutable, false)
		isOwnPart := imported.ConfigMap.Name == in.ConfigMap.Name || (!imported.KeysMayGo && corefile.DefinesSnippet(imported.text()))
		return !imported.InBlock && imported.UsersKey != "" && !isOwnPart && canBeEdited
	}
	folder := slices.IndexFunc(in.Imports, func(imported Import) bool { return isForUsers(imported) && imported.KeysMayGo })
	if folder >= 0 {
		return folder
	}
	return slices.IndexFunc(in.Imports, isForUsers)
}
