package install

import (
	"path"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
)

// configMapKey is one key of a ConfigMap, which a pod sees as a file.
type configMapKey struct {
	configMap model.Key
	key       string
}

func (w Workload) configMaps() (keys []model.Key) {
	for _, volume := range w.Pod.Spec.Volumes {
		if volume.ConfigMap != nil {
			keys = append(keys, model.Key{Namespace: w.Namespace, Name: volume.ConfigMap.Name})
		}
	}
	return keys
}

// volumeOf returns the ConfigMap behind a mount, or nil.
func (w Workload) volumeOf(mount corev1.VolumeMount) *corev1.ConfigMapVolumeSource {
	i := slices.IndexFunc(w.Pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == mount.Name })
	if i < 0 {
		return nil
	}
	return w.Pod.Spec.Volumes[i].ConfigMap
}

// folders returns the ConfigMaps that its DNS container has as folders, by path.
func (w Workload) folders() map[string]*corev1.ConfigMapVolumeSource {
	folders := map[string]*corev1.ConfigMapVolumeSource{}
	for _, mount := range w.container().VolumeMounts {
		if w.volumeOf(mount) != nil && mount.SubPath == "" {
			folders[path.Clean(mount.MountPath)] = w.volumeOf(mount)
		}
	}
	return folders
}

// corefileCandidates lists where its Corefile may be, the surest first: the file that its flags name, and then the usual places.
// NodeLocal DNS writes the file that -conf names from the one that -basecorefile names.
func (w Workload) corefileCandidates() (candidates []configMapKey) {
	for _, file := range []string{w.Flag("-basecorefile"), w.Flag("-conf"), "/etc/coredns/Corefile.base", "/etc/coredns/Corefile"} {
		candidates = append(candidates, w.keysAt(file)...)
	}
	for _, configMap := range w.configMaps() {
		candidates = append(candidates, configMapKey{configMap, CorefileKey})
	}
	return candidates
}

// keysAt returns the keys that its DNS container may see at a path.
func (w Workload) keysAt(file string) (keys []configMapKey) {
	for _, mount := range w.container().VolumeMounts {
		volume := w.volumeOf(mount)
		rest, isBelow := strings.CutPrefix(path.Clean(file)+"/", path.Clean(mount.MountPath)+"/")
		if volume == nil || !isBelow {
			continue
		}
		configMap, inVolume := model.Key{Namespace: w.Namespace, Name: volume.Name}, path.Join(mount.SubPath, rest)
		if len(volume.Items) == 0 {
			keys = append(keys, configMapKey{configMap, inVolume})
		}
		for _, item := range volume.Items {
			if path.Clean(item.Path) == inVolume {
				keys = append(keys, configMapKey{configMap, item.Key})
			}
		}
	}
	return keys
}
