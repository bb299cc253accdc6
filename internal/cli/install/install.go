// Package install locates the install in a cluster. It finds the Corefiles on the path from a pod to the plugin, the workloads that run
// them, and the member's credential for the hub.
//
// It changes no object. It trusts one of our labels only in a namespace that a cluster-scoped object or the operator has named, since a
// tenant can put that label on anything in its own. An object that the user may not read is left out or marked as unreadable, and does
// not fail the command.
package install

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

const (
	// ChartLabel selects all that the chart installs for the plugin.
	ChartLabel = "app.kubernetes.io/name=clusterset"
	// ControllerLabel selects all that the chart installs for the controller.
	ControllerLabel = "app.kubernetes.io/name=clusterset-controller"
	// CorefileKey is where a ConfigMap usually has its Corefile.
	CorefileKey = "Corefile"
)

// Target holds the clusters that a command works on, and what its flags say about them.
type Target struct {
	Cluster *kube.Client
	// Config is the configuration of Cluster, which port-forwards need.
	Config *rest.Config
	// Hub is nil unless a flag or the install names a hub, and that hub answers. HubErr says why a named one does not.
	Hub    *kube.Client
	HubErr error
	// HubSecret is nil if the cluster has no credential for a hub.
	HubSecret *HubSecret
	// Corefile is the ConfigMap that the operator has named, or zero.
	Corefile model.Key
	// Only is set if the user may read just this one namespace.
	Only string
	Warn func(format string, args ...any)

	// InstallNamespace is the namespace that the operator has named for the install, or "".
	InstallNamespace string
	// Located, if it is not nil, is told where the install was found.
	Located func(Location)
}

// Role is an install's place on the path from a pod to the plugin.
type Role uint8

// The roles are in order from the plugin back to the pod.
const (
	// Chart is the CoreDNS that our chart installs.
	Chart Role = iota
	ClusterDNS
	NodeCache
)

// Install is a Corefile in the cluster, and what runs it.
type Install struct {
	Role      Role
	ConfigMap *corev1.ConfigMap
	// Key is the key of the Corefile in the ConfigMap. It is "" for kube-dns, which has none.
	Key       string
	Workloads []Workload
	// Addrs are the addresses of the Services in front of the cluster's DNS.
	Addrs []string
	// Untrusted is true for a cache in a namespace that tenants may write to. The commands check it, but neither change it nor use its
	// settings.
	Untrusted bool
	// OnKubeadm is true for the DNS of a cluster that kubeadm has made.
	OnKubeadm bool

	// File is the Corefile, and Loaded is the same with its imports expanded as far as they can be followed. Each is nil if it cannot be
	// parsed.
	File    *corefile.File
	Loaded  *corefile.File
	Imports []Import
	// Unresolved has the patterns of the imports that cannot be followed.
	Unresolved []string
	// Stubs is kube-dns's ConfigMap, with its stub domains, if a workload mounts that.
	Stubs *corev1.ConfigMap

	// LighthouseAddrs are the addresses at which Lighthouse's DNS is known to be.
	LighthouseAddrs []string

	// Settings has one entry for each clusterset block in Loaded.
	Settings []*config.Config
	// Err says why the Corefile, or one of those blocks, cannot be read or parsed.
	Err error
}

func (in *Install) String() string { return "ConfigMap " + kube.KeyOf(in.ConfigMap).String() }

// Flag returns the flag, with a leading space, that makes a command act on an untrusted install. It is "" for a trusted one.
func (in *Install) Flag() string {
	if in.Untrusted {
		return " --corefile " + kube.KeyOf(in.ConfigMap).String()
	}
	return ""
}

// Reloads reports whether the install's pods load a changed Corefile without a restart.
func (in *Install) Reloads() bool { return in.IsKubeDNS() || in.Loaded.Has("reload") }

// Allocating returns the settings of the server block that allocates, or nil.
func (in *Install) Allocating() *config.Config {
	return first(in.Settings, func(settings *config.Config) bool { return settings.Allocate })
}

// All is the installs of one cluster, in order of role.
type All []*Install

// Of returns the installs that have the role.
func (all All) Of(role Role) All {
	return slices.DeleteFunc(slices.Clone(all), func(in *Install) bool { return in.Role != role })
}

// OnTheWay returns the servers that a query passes before it gets to the chart's: the cluster's DNS, and any caches on the nodes.
func (all All) OnTheWay() All { return slices.Concat(all.Of(ClusterDNS), all.Of(NodeCache)) }

// ClusterDNSAddrs returns the targets by which a cache on the node can mean the cluster's DNS.
func (all All) ClusterDNSAddrs() []string {
	// NodeLocal DNS replaces this placeholder with the address of the cluster's DNS when it starts.
	addrs := []string{"__PILLAR__CLUSTER__DNS__"}
	for _, in := range all.Of(ClusterDNS) {
		addrs = append(addrs, in.Addrs...)
	}
	return addrs
}

// Serving returns the install that runs the plugin, or nil.
func (all All) Serving() *Install {
	return cmp.Or(
		first(all, func(in *Install) bool { return in.Allocating() != nil }),
		first(all, func(in *Install) bool { return len(in.Settings) > 0 }))
}

// Settings returns the plugin's settings in this cluster, preferring a block that allocates. It returns the defaults if no block is
// found.
func (all All) Settings() *config.Config {
	in := all.Serving()
	if in != nil {
		return cmp.Or(in.Allocating(), in.Settings[0])
	}
	return config.Defaults()
}

// Chart returns the first of the chart's installs that runs the plugin, or nil.
func (all All) Chart() *Install {
	return first(all, func(in *Install) bool { return in.Role == Chart && len(in.Settings) > 0 })
}

// ServiceOf returns the chart's Service for an install.
func (s Target) ServiceOf(ctx context.Context, in *Install) (*corev1.Service, error) {
	service, err := s.Cluster.CoreV1().Services(in.ConfigMap.Namespace).Get(ctx, in.ConfigMap.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("the Service for %s: %w", in, err)
	}
	return service, nil
}

func first[T any](items []*T, wanted func(*T) bool) *T {
	i := slices.IndexFunc(items, wanted)
	if i >= 0 {
		return items[i]
	}
	return nil
}
