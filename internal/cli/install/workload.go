package install

import (
	"cmp"
	"context"
	"maps"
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
	// Asked has an entry for each image whose pod has listed its plugins. The entry is true if ours was among them.
	Asked map[string]bool
}

func (w Workload) String() string { return w.Kind + " " + w.Key.String() }

// Workloads returns the Deployments and DaemonSets that match a label selector. An empty namespace stands for all.
func (s Target) Workloads(ctx context.Context, namespace, selector string) (all []Workload, err error) {
	apps := s.Cluster.AppsV1().RESTClient()
	deployments, deploymentsErr := kube.ListIfAllowed[*appsv1.Deployment](ctx, s.Cluster.Collect(apps, "deployments", selector).In(namespace))
	for _, d := range deployments {
		all = append(all, Workload{
			Key: kube.KeyOf(d), Kind: "Deployment", Selector: d.Spec.Selector, Pod: d.Spec.Template, Ready: d.Status.ReadyReplicas,
		})
	}
	daemonSets, daemonSetsErr := s.daemonSets(ctx, namespace, selector)
	return append(all, daemonSets...), cmp.Or(deploymentsErr, daemonSetsErr)
}

const kindDaemonSet = "DaemonSet"

func (s Target) daemonSets(ctx context.Context, namespace, selector string) (all []Workload, err error) {
	collection := s.Cluster.Collect(s.Cluster.AppsV1().RESTClient(), "daemonsets", selector).In(namespace)
	daemonSets, err := kube.ListIfAllowed[*appsv1.DaemonSet](ctx, collection)
	for _, d := range daemonSets {
		all = append(all, Workload{
			Key: kube.KeyOf(d), Kind: kindDaemonSet, Selector: d.Spec.Selector, Pod: d.Spec.Template, Ready: d.Status.NumberReady,
		})
	}
	return all, err
}

// Account returns the ServiceAccount that the workload's pods run as.
func (w Workload) Account() model.Key {
	return model.Key{Namespace: w.Namespace, Name: cmp.Or(w.Pod.Spec.ServiceAccountName, "default")}
}

// Image returns the image of the workload's DNS container.
func (w Workload) Image() string { return w.container().Image }

func (w Workload) container() corev1.Container { return DNSContainer(w.Pod.Spec) }

// DNSContainer returns the container that is named coredns, or else the first.
func DNSContainer(pod corev1.PodSpec) corev1.Container {
	containers := pod.Containers
	return containers[max(0, slices.IndexFunc(containers, func(container corev1.Container) bool { return container.Name == "coredns" }))]
}

// stockImage matches the images of Kubernetes, CoreDNS and the distributions that repackage them. None has the plugin.
var stockImage = regexp.MustCompile(
	`^((registry\.k8s\.io|k8s\.gcr\.io|mcr\.microsoft\.com)/.*|(docker\.io/)?(coredns|rancher)/.*|.*/eks/)(coredns|node-cache)[:@]`,
)

// ourImage matches a repository whose last part is the project's name. A registry's host, a folder or a tag says nothing of the contents.
var ourImage = regexp.MustCompile(`(^|/)` + config.Directive + `([:@][^/]*)?$`)

// HasOurImage reports whether the workload's image is named as the project's own is.
func (w Workload) HasOurImage() bool { return ourImage.MatchString(w.Image()) }

// HasPlugin reports whether the workload's image is known to have the plugin. It goes by the image's name only if no pod was asked.
func (w Workload) HasPlugin() bool {
	has, wasAsked := w.Asked[w.Image()]
	return has || (!wasAsked && w.HasOurImage())
}

// ImageWithoutPlugin returns an image that the workload runs, or is rolling out, and that is known to lack the plugin. It returns "" if
// there is none.
func (w Workload) ImageWithoutPlugin() string {
	for _, image := range slices.Sorted(maps.Keys(w.Asked)) {
		if !w.Asked[image] {
			return image
		}
	}
	if !w.HasPlugin() && stockImage.MatchString(w.Image()) {
		return w.Image()
	}
	return ""
}

// IsBehind reports whether a Service selects the workload's pods.
func (w Workload) IsBehind(service *corev1.Service) bool {
	selector := service.Spec.Selector
	return service.Namespace == w.Namespace && len(selector) > 0 && labels.SelectorFromSet(selector).Matches(labels.Set(w.Pod.Labels))
}

// Flag returns the value of one of the DNS container's flags, or "". The value may follow an equals sign or be the next argument.
func (w Workload) Flag(flag string) string {
	args := slices.Concat(w.container().Command, w.container().Args)
	for i, arg := range args {
		name, value, hasValue := strings.Cut(arg, "=")
		switch {
		case !strings.HasPrefix(name, "-") || strings.TrimLeft(name, "-") != strings.TrimLeft(flag, "-"):
		case hasValue:
			return value
		case i+1 < len(args):
			return args[i+1]
		}
	}
	return ""
}

// Pods returns the pods that run an install. A nil install has none.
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
