package source

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// This file holds all that the plugin knows of other MCS controllers' habits.

const (
	lighthouse                = "lighthouse.submariner.io/"
	lighthouseAgent           = "lighthouse-agent.submariner.io"
	lighthouseSourceNamespace = lighthouse + "sourceNamespace"
	lighthouseUseClusterSetIP = lighthouse + "use-clusterset-ip"
	lighthousePublishUnready  = lighthouse + "publish-not-ready-addresses"

	karmadaManaged = "karmada.io/managed"
)

// isBookkeeping reports whether an import is one that Lighthouse keeps per cluster or on its broker.
// The labels or annotations of such an import name a service or a namespace other than its own.
func isBookkeeping(imp *mcs.ServiceImport) bool {
	for _, marked := range []map[string]string{imp.Labels, imp.Annotations} {
		service, named := marked[mcs.LabelServiceName]
		if named && (service != imp.Name || cmp.Or(marked[lighthouseSourceNamespace], imp.Namespace) != imp.Namespace) {
			return true
		}
	}
	return false
}

// isForeign reports whether Lighthouse, Cilium, AWS Cloud Map or the MCS reference controller provides an import's address.
func isForeign(imp *mcs.ServiceImport) bool {
	for key := range imp.Annotations {
		ours := key == marks.DerivedService || (key == marks.GatewayService && marks.ShownService(imp) != "")
		if key == lighthouseUseClusterSetIP || (strings.HasSuffix(key, "/derived-service") && !ours) {
			return true
		}
	}
	return false
}

// IsBrokerCopy reports whether a slice is only passing through Lighthouse's broker namespace.
func IsBrokerCopy(slice *discoveryv1.EndpointSlice) bool {
	namespace, labelled := slice.Labels[lighthouseSourceNamespace]
	return labelled && namespace != slice.Namespace
}

func holdsServiceIPs(slice *discoveryv1.EndpointSlice) bool {
	return slice.Labels[discoveryv1.LabelManagedBy] == lighthouseAgent
}

func publishesUnready(slice *discoveryv1.EndpointSlice) bool {
	return slice.Annotations[lighthousePublishUnready] == "true"
}

// hidesPodAddrs reports whether Globalnet has given a headless service's pods addresses that their own cluster cannot reach.
func hidesPodAddrs(slice *discoveryv1.EndpointSlice) bool {
	return slice.Annotations[lighthouse+"globalnet-enabled"] == "true" && slice.Labels[lighthouse+"is-headless"] == "true"
}

// LighthouseKeys returns the annotations that Lighthouse's agent has put on an import.
func LighthouseKeys(imp metav1.Object) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(imp.GetAnnotations())), func(key string) bool {
		return !strings.HasPrefix(key, lighthouse) && !strings.HasPrefix(key, "timestamp.submariner.io/")
	})
}

// LighthouseSlices returns the slices that Lighthouse's agent has written, its broker's copies too.
func LighthouseSlices(client *kube.Client) kube.Collection {
	return client.Slices(discoveryv1.LabelManagedBy + "=" + lighthouseAgent)
}

// KarmadaSlices returns the slices that Karmada imports. They lack the standard label, so they need a watch of their own.
func KarmadaSlices(client *kube.Client) kube.Collection {
	return client.Slices(karmadaManaged + "=true,!" + mcs.LabelServiceName)
}

// karmadaService returns the import that a slice of Karmada's is for, or "". The slice names only Karmada's derived Service.
func karmadaService(slice *discoveryv1.EndpointSlice) string {
	service, derived := strings.CutPrefix(slice.Labels[discoveryv1.LabelServiceName], "derived-")
	if !derived || slice.Labels[karmadaManaged] != "true" {
		return ""
	}
	return service
}

// vendors has, by API group, the platforms that have a ServiceImport of their own.
var vendors = map[string]string{"net.gke.io": "GKE", "networking.fleet.azure.com": "Azure Fleet"}

// vendorNotice says that a platform's own ServiceImports are not served. It returns "" if the API group is no such platform's.
func vendorNotice(group string) string {
	if vendors[group] == "" {
		return ""
	}
	return "the ServiceImports of " + group + " are " + vendors[group] + "'s own kind, which the plugin does not serve: " +
		"it reads only " + mcs.GroupName
}

// VendorNotice returns a notice if the cluster has GKE's or Azure Fleet's own kind of ServiceImport.
// It returns "" if it has neither, or if that cannot be found out.
func VendorNotice(ctx context.Context, client *kube.Client) string {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, group := range slices.Sorted(maps.Keys(vendors)) {
		var known metav1.APIGroup
		// The notice is only advice, so a group that cannot be read counts as absent.
		_ = client.Discovery().RESTClient().Get().MaxRetries(0).AbsPath("/apis", group).Do(ctx).Into(&known)
		var versions []string
		for _, version := range known.Versions {
			versions = append(versions, version.Version)
		}
		version, _ := client.ServedVersion(ctx, group, mcs.ServiceImportPluralName, versions...)
		if version != "" {
			return vendorNotice(group)
		}
	}
	return ""
}

// IsKarmadas reports whether Karmada has imported a slice.
func IsKarmadas(slice *discoveryv1.EndpointSlice) bool { return karmadaService(slice) != "" }
