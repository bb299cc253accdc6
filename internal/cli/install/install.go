// Package install locates the install in a cluster, and finds the Corefiles on a pod's way to the plugin and what runs them.
// It trusts a label only in a namespace that a cluster-scoped object or the operator has named.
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
	// ChartLabel is on all that the chart installs for the plugin.
	ChartLabel = "app.kubernetes.io/name=clusterset"
	// ControllerLabel is on all that it installs for the controller.
	ControllerLabel = "app.kubernetes.io/name=clusterset-controller"
	// CorefileKey is where a ConfigMap usually has its Corefile.
	CorefileKey = "Corefile"
)

// Target is the clusters that a command works on.
type Target struct {
	Cluster   *kube.Client
	Config    *rest.Config // the cluster's, for port-forwards
	Hub       *kube.Client // nil unless a flag or the install names it, and it answers
	HubErr    error        // why it does not
	HubSecret *HubSecret   // nil if the cluster has none
	Corefile  model.Key    // a ConfigMap that the operator has named, or zero
	Only      string       // the one namespace that the user may read, or ""
	Warn      func(format string, args ...any)

	// InstallNamespace is the namespace that the operator has named for the install, or "".
	InstallNamespace string
	// Located, if it is not nil, is told where the install was found.
	Located func(Location)
}

// Role is an install's place on a query's way.
type Role uint8

// The roles, from the plugin back to the pod.
const (
	Chart Role = iota // a CoreDNS of our own
	ClusterDNS
	NodeCache
)

// Install is a Corefile in the cluster, and what runs it.
type Install struct {
	Role      Role
	ConfigMap *corev1.ConfigMap
	Key       string // Key is where the ConfigMap has the Corefile. It is "" for kube-dns, which has none.
	Workloads []Workload
	Addrs     []string // of the Services in front of the cluster's DNS
	// Untrusted is true for a cache in a namespace that tenants may write to. It is checked, but never changed or believed.
	Untrusted bool
	OnKubeadm bool // OnKubeadm is true for the DNS of a cluster that kubeadm has made.

	File       *corefile.File // nil if it cannot be parsed
	Loaded     *corefile.File // the same with its imports, as far as they can be followed
	Imports    []Import
	Unresolved []string          // the imports that cannot
	Stubs      *corev1.ConfigMap // kube-dns's settings, if its workload goes by them

	LighthouseAddrs []string // LighthouseAddrs are where Lighthouse's DNS is known to be.

	Settings []*config.Config // its clusterset blocks
	Err      error            // why it cannot be parsed, or its blocks cannot
}

func (in *Install) String() string { return "ConfigMap " + kube.KeyOf(in.ConfigMap).String() }

// Flag returns what a command needs after its name to act on the install, which is nothing unless that is untrusted.
func (in *Install) Flag() string {
	if in.Untrusted {
		return " --corefile " + kube.KeyOf(in.ConfigMap).String()
	}
	return ""
}

// Reloads reports whether its pods load a change by themselves.
func (in *Install) Reloads() bool { return in.IsKubeDNS() || in.Loaded.Has("reload") }

// Allocating returns the settings of the server block that allocates, or nil.
func (in *Install) Allocating() *config.Config {
	return first(in.Settings, func(settings *config.Config) bool { return settings.Allocate })
}

// All is the installs of one cluster, in order of role.
type All []*Install

// Of returns those that have a role.
func (all All) Of(role Role) All {
	return slices.DeleteFunc(slices.Clone(all), func(in *Install) bool { return in.Role != role })
}

// OnTheWay returns those that are not the chart's.
func (all All) OnTheWay() All { return slices.Concat(all.Of(ClusterDNS), all.Of(NodeCache)) }

// ClusterDNSAddrs returns the targets by which a cache on the node can mean the cluster's DNS.
func (all All) ClusterDNSAddrs() []string {
	addrs := []string{"__PILLAR__CLUSTER__DNS__"} // NodeLocal DNS fills it in when it starts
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

// Settings returns the block that speaks for the cluster, or the defaults if none is found.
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
