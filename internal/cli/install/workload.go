package install

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Workload is a Deployment or a DaemonSet.
type Workload struct {
	model.Key
	Kind     string
	Selector *metav1.LabelSelector
	Pod      corev1.PodTemplateSpec
	Ready    int32
}

func (w Workload) String() string { return w.Kind + " " + w.Key.String() }

// Workloads returns those that match a label selector, in a namespace or for "" in all.
func (s Target) Workloads(ctx context.Context, namespace, selector string) (all []Workload, err error) {
	apps := s.Cluster.AppsV1().RESTClient()
	deployments, deploymentsErr := kube.ListIfAllowed[*appsv1.Deployment](ctx, s.Cluster.Collect(apps, "deployments", selector).In(namespace))
	for _, d := range deployments {
		all = append(all, Workload{kube.KeyOf(d), "Deployment", d.Spec.Selector, d.Spec.Template, d.Status.ReadyReplicas})
	}
	daemonSets, daemonSetsErr := kube.ListIfAllowed[*appsv1.DaemonSet](ctx, s.Cluster.Collect(apps, "daemonsets", selector).In(namespace))
	for _, d := range daemonSets {
		all = append(all, Workload{kube.KeyOf(d), "DaemonSet", d.Spec.Selector, d.Spec.Template, d.Status.NumberReady})
	}
	return all, cmp.Or(deploymentsErr, daemonSetsErr)
}

// Account returns the ServiceAccount that its pods run as.
func (w Workload) Account() model.Key {
	return model.Key{Namespace: w.Namespace, Name: cmp.Or(w.Pod.Spec.ServiceAccountName, "default")}
}

// Image returns that of its DNS container.
func (w Workload) Image() string { return w.container().Image }

func (w Workload) container() corev1.Container {
	containers := w.Pod.Spec.Containers
	return containers[max(0, slices.IndexFunc(containers, func(container corev1.Container) bool { return container.Name == "coredns" }))]
}

// stockImage matches the images of Kubernetes, CoreDNS and the distributions that repackage them. None has the plugin.
var stockImage = regexp.MustCompile(
	`^((registry\.k8s\.io|k8s\.gcr\.io|mcr\.microsoft\.com)/.*|(docker\.io/)?(coredns|rancher)/.*|.*/eks/)(coredns|node-cache)[:@]`,
)

// HasOurImage reports whether its image is named after the plugin.
func (w Workload) HasOurImage() bool { return strings.Contains(w.Image(), config.Directive) }

// HasStockImage reports whether it runs an image that is known to lack the plugin.
func (w Workload) HasStockImage() bool { return stockImage.MatchString(w.Image()) }

// IsBehind reports whether a Service selects its pods.
func (w Workload) IsBehind(service *corev1.Service) bool {
	selector := service.Spec.Selector
	return service.Namespace == w.Namespace && len(selector) > 0 && labels.SelectorFromSet(selector).Matches(labels.Set(w.Pod.Labels))
}

func (w Workload) configMaps() (keys []model.Key) {
	for _, volume := range w.Pod.Spec.Volumes {
		if volume.ConfigMap != nil {
			keys = append(keys, model.Key{Namespace: w.Namespace, Name: volume.ConfigMap.Name})
		}
	}
	return keys
}

// folders returns the ConfigMaps that its DNS container has as folders, by path.
func (w Workload) folders() map[string]*corev1.ConfigMapVolumeSource {
	folders := map[string]*corev1.ConfigMapVolumeSource{}
	for _, mount := range w.container().VolumeMounts {
		for _, volume := range w.Pod.Spec.Volumes {
			if volume.Name == mount.Name && volume.ConfigMap != nil && mount.SubPath == "" {
				folders[path.Clean(mount.MountPath)] = volume.ConfigMap
			}
		}
	}
	return folders
}

// Pods returns the pods that run an install, which may be nil.
func (s Target) Pods(ctx context.Context, in *Install) (all []*corev1.Pod, err error) {
	for _, w := range cmp.Or(in, &Install{}).Workloads {
		pods, err := kube.List[*corev1.Pod](ctx, s.Cluster.Core("pods", metav1.FormatLabelSelector(w.Selector)).In(w.Namespace))
		if err != nil {
			return nil, err
		}
		all = append(all, pods...)
	}
	return all, nil
}
