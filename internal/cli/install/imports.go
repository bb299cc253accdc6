package install

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
)

// StubDomainsKey is where kube-dns's ConfigMap has the servers for other zones, as JSON.
const StubDomainsKey = "stubDomains"

// Import is an import line of a Corefile, whose files are keys of a ConfigMap.
type Import struct {
	ConfigMap *corev1.ConfigMap
	// Keys are those that the import's pattern matches now.
	Keys    []string
	InBlock bool
	// UsersKey is the key in which other parties can put their lines, or "". It is a new one if the import has a wildcard.
	UsersKey string
	// KeysMayGo is true if a key can be removed, as neither the import nor the volume names it.
	KeysMayGo bool
}

// parse fills in an install's files and settings.
func (f *finder) parse(ctx context.Context, in *Install) (err error) {
	name := kube.KeyOf(in.ConfigMap).String()
	in.File, err = corefile.Parse(name, in.ConfigMap.Data[in.Key])
	if err != nil {
		return err
	}
	loaded, unresolved, err := in.File.Expanded(func(pattern string, inBlock bool) (string, bool) {
		imported, known := f.follow(ctx, in, pattern, inBlock)
		if !known {
			return "", false
		}
		in.Imports = append(in.Imports, imported)
		return imported.text(), true
	})
	if err != nil {
		return err
	}
	in.Unresolved = unresolved
	stubs, err := f.stubBlocks(ctx, in)
	if err != nil {
		return err
	}
	if stubs != "" {
		loaded, err = corefile.Parse(name, loaded.Text+"\n"+stubs)
		if err != nil {
			return err
		}
	}
	in.Loaded = loaded
	in.Settings, err = loaded.Settings()
	return err
}

func (i Import) text() (text string) {
	for _, key := range i.Keys {
		text += i.ConfigMap.Data[key] + "\n"
	}
	return text
}

// follow finds the ConfigMap that the pod mounts at an import's path. known is false if there is none, or the user may not read it.
func (f *finder) follow(ctx context.Context, in *Install, pattern string, inBlock bool) (_ Import, known bool) {
	volume := in.volumeAt(path.Dir(pattern))
	if volume == nil {
		return Import{}, false
	}
	key := model.Key{Namespace: in.ConfigMap.Namespace, Name: volume.Name}
	configMap, known := f.readConfigMap(ctx, key)
	imported := matchImport(cmp.Or(configMap, missingConfigMap(key)), volume, path.Base(pattern))
	imported.InBlock = inBlock
	return imported, known
}

// matchImport finds the keys of a mounted ConfigMap whose files match the last part of an import's pattern.
func matchImport(configMap *corev1.ConfigMap, volume *corev1.ConfigMapVolumeSource, glob string) Import {
	imported := Import{ConfigMap: configMap}
	files := slices.Clone(volume.Items)
	if len(files) == 0 {
		for _, key := range slices.Sorted(maps.Keys(imported.ConfigMap.Data)) {
			files = append(files, corev1.KeyToPath{Key: key, Path: key})
		}
	}
	for _, file := range files {
		// CoreDNS refuses a malformed pattern, so a running cluster has none.
		matched, _ := path.Match(glob, file.Path)
		if matched {
			imported.Keys = append(imported.Keys, file.Key)
		}
	}
	hasWildcard := strings.ContainsAny(glob, "*?[")
	imported.KeysMayGo = hasWildcard && len(volume.Items) == 0
	switch {
	case imported.KeysMayGo && strings.Count(glob, "*") == 1 && !strings.ContainsAny(glob, "?["):
		imported.UsersKey = strings.Replace(glob, "*", "clusterset", 1)
	case !hasWildcard && len(imported.Keys) == 1:
		imported.UsersKey = imported.Keys[0]
	}
	return imported
}

// volumeAt returns the ConfigMap volume that is mounted at a folder, or nil. A relative folder starts from the Corefile's. If no mounts
// can be seen, a folder named custom is taken for coredns-custom, as on k3s and AKS.
func (in *Install) volumeAt(folder string) *corev1.ConfigMapVolumeSource {
	folders := map[string]*corev1.ConfigMapVolumeSource{}
	if len(in.Workloads) > 0 {
		folders = in.Workloads[0].folders()
	}
	if len(folders) == 0 && path.Base(folder) == "custom" {
		return &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "coredns-custom"}}
	}
	for mountPath, volume := range folders {
		if volume.Name == in.ConfigMap.Name && !path.IsAbs(folder) {
			return folders[path.Join(mountPath, folder)]
		}
	}
	return folders[folder]
}

// stubBlocks returns kube-dns's stub domains as the server blocks that they amount to. Both kube-dns and NodeLocal DNS read them.
func (f *finder) stubBlocks(ctx context.Context, in *Install) (text string, err error) {
	key := model.Key{Namespace: in.ConfigMap.Namespace, Name: kubeDNSName}
	if !slices.ContainsFunc(in.Workloads, func(w Workload) bool { return slices.Contains(w.configMaps(), key) }) {
		return "", nil
	}
	in.Stubs = cmp.Or(f.configMap(ctx, key), missingConfigMap(key))
	domains, err := StubDomains(in.Stubs)
	for _, zone := range slices.Sorted(maps.Keys(domains)) {
		text += fmt.Sprintf("%s {\nforward . %s\n}\n", zone, strings.Join(domains[zone], " "))
	}
	return text, err
}

// StubDomains reads the servers for each zone from kube-dns's ConfigMap.
func StubDomains(configMap *corev1.ConfigMap) (map[string][]string, error) {
	domains := map[string][]string{}
	err := json.Unmarshal([]byte(cmp.Or(strings.TrimSpace(configMap.Data[StubDomainsKey]), "{}")), &domains)
	if err != nil {
		return nil, fmt.Errorf("%s: %s: %w", kube.KeyOf(configMap), StubDomainsKey, err)
	}
	return domains, nil
}

// IsKubeDNS reports whether the install is kube-dns, which has stub domains in place of a Corefile.
func (in *Install) IsKubeDNS() bool { return in.Key == "" }

func (all All) imports(configMap model.Key) bool {
	return slices.ContainsFunc(all, func(in *Install) bool {
		return slices.ContainsFunc(in.Imports, func(imported Import) bool { return kube.KeyOf(imported.ConfigMap) == configMap })
	})
}
