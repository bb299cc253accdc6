package install

import (
	"path"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// configMapKey is one key of a ConfigMap, which a pod sees as a file.
type configMapKey struct {
	configMap model.Key
	key       string
}

func (w Workload) configMaps() (keys []model.Key) {
	for _, volume := range w.Pod.Spec.Volumes {
		for _, source := range configMapsIn(volume) {
			keys = append(keys, model.Key{Namespace: w.Namespace, Name: source.Name})
		}
	}
	return keys
}

// configMapsIn returns the ConfigMaps that a volume shows. A projected volume can have several.
func configMapsIn(volume corev1.Volume) (sources []*corev1.ConfigMapVolumeSource) {
	if volume.ConfigMap != nil {
		sources = append(sources, volume.ConfigMap)
	}
	for _, part := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
		if part.ConfigMap != nil {
			sources = append(
				sources,
				&corev1.ConfigMapVolumeSource{LocalObjectReference: part.ConfigMap.LocalObjectReference, Items: part.ConfigMap.Items},
			)
		}
	}
	return sources
}

// behind returns the ConfigMaps of the volume that a mount names.
func (w Workload) behind(mount corev1.VolumeMount) []*corev1.ConfigMapVolumeSource {
	i := slices.IndexFunc(w.Pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == mount.Name })
	if i < 0 {
		return nil
	}
	return configMapsIn(w.Pod.Spec.Volumes[i])
}

// folders maps each folder of the DNS container that shows exactly one whole ConfigMap volume to that volume.
func (w Workload) folders() map[string]*corev1.ConfigMapVolumeSource {
	folders := map[string]*corev1.ConfigMapVolumeSource{}
	for _, mount := range w.container().VolumeMounts {
		if sources := w.behind(mount); len(sources) == 1 && mount.SubPath == "" {
			folders[path.Clean(mount.MountPath)] = sources[0]
		}
	}
	return folders
}

// corefileCandidates lists where a workload's Corefile may be, the most certain first: the file that its flags name, and then the usual
// places. -basecorefile precedes -conf, since NodeLocal DNS generates the second file from the first.
func (w Workload) corefileCandidates() (candidates []configMapKey) {
	for _, file := range []string{w.Flag("-basecorefile"), w.Flag("-conf"), "/etc/coredns/Corefile.base", "/etc/coredns/Corefile"} {
		candidates = append(candidates, w.keysAt(file)...)
	}
	for _, configMap := range w.configMaps() {
		candidates = append(candidates, configMapKey{configMap, CorefileKey})
	}
	return candidates
}

// keysAt returns the ConfigMap keys that the DNS container may see as the file at a path.
func (w Workload) keysAt(file string) (keys []configMapKey) {
	for _, mount := range w.container().VolumeMounts {
		rest, isBelow := strings.CutPrefix(path.Clean(file)+"/", path.Clean(mount.MountPath)+"/")
		if !isBelow {
			continue
		}
		for _, source := range w.behind(mount) {
			configMap, inVolume := model.Key{Namespace: w.Namespace, Name: source.Name}, path.Join(mount.SubPath, rest)
			if len(source.Items) == 0 {
				keys = append(keys, configMapKey{configMap, inVolume})
			}
			for _, item := range source.Items {
				if path.Clean(item.Path) == inVolume {
					keys = append(keys, configMapKey{configMap, item.Key})
				}
			}
		}
	}
	return keys
}
