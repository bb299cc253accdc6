package marks

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/clusterset/clusterset/internal/model"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Routing is the annotation in which the allocator publishes how it has routed an import. The package routing reads it.
const Routing = Manager + "/routing"

// MaxPortID is the most bytes that NAMESPACE/SERVICE:PORT may have. Before 1.37, kube-proxy writes that text as an nftables comment
// for a Service without endpoints. nft refuses a longer comment, and with it every other change on the node.
const MaxPortID = 128

// longestStem is the most characters of an import's name that fit into its Service's.
const longestStem = 40

// DerivedKey returns the key that an import's own derived Service is created with.
func DerivedKey(imp model.Key) model.Key { return ServiceKey(imp, "") }

// ServiceKey returns the key that an import's Service for a weighted cluster is created with. The cluster "" stands for its own Service.
// The name leaves room within MaxPortID for the longest port name, unless the namespace's name alone prevents that.
func ServiceKey(imp model.Key, weighted string) model.Key {
	room := MaxPortID - len(imp.Namespace+"/:") - validation.DNS1123LabelMaxLength - len(serviceName(imp.Name, weighted, 0))
	return model.Key{Namespace: imp.Namespace, Name: serviceName(imp.Name, weighted, min(max(room, 0), longestStem))}
}

// serviceName builds a name from the first characters of the import's name and a hash.
// The hash keeps long names apart from each other, and from the names of users' own Services.
func serviceName(imp, weighted string, stem int) string {
	sum := sha256.Sum256([]byte(strings.TrimSuffix(imp+"/"+weighted, "/")))
	return fmt.Sprintf("clusterset-%.*s-%x", stem, imp, sum[:5])
}

// isServiceName reports whether a name is that of an import's derived Service.
// It also accepts the name with the longest stem, which existing Services may have whatever their namespace.
func isServiceName(name string, imp model.Key, weighted string) bool {
	return name == ServiceKey(imp, weighted).Name || name == serviceName(imp.Name, weighted, longestStem)
}

// ShownService returns the Service that an import's GatewayService annotation names, or "" if that is not ours.
func ShownService(imp metav1.Object) string {
	name, isSet := imp.GetAnnotations()[GatewayService]
	if !isSet || !isServiceName(name, model.Key{Namespace: imp.GetNamespace(), Name: imp.GetName()}, "") {
		return ""
	}
	return name
}

// CopyKey names the copy of an imported slice behind a derived Service.
// The hash includes the IP family, because an existing EndpointSlice cannot change that.
func CopyKey(slice *model.Slice, weighted string) model.Key {
	sum := sha256.Sum256([]byte(slice.Family.String() + slice.Name))
	return model.Key{Namespace: slice.Namespace, Name: serviceName(slice.Service, weighted, longestStem) + "-" + hex.EncodeToString(sum[:6])}
}

// ImportOf names the import that a derived Service or a copied slice was made for.
func ImportOf(object metav1.Object) model.Key {
	return model.Key{Namespace: object.GetNamespace(), Name: cmp.Or(object.GetLabels()[Import], object.GetLabels()[WeightedImport])}
}

// WeightedOf returns the cluster that a derived Service or a copied slice was made for, or "" if it is the import's own.
func WeightedOf(object metav1.Object) string { return object.GetLabels()[Weighted] }

// MadeFor returns a label selector for the objects that were made for the same import and weighted cluster as the given one.
func MadeFor(object metav1.Object) string {
	if WeightedOf(object) == "" {
		return Import + "=" + ImportOf(object).Name
	}
	return WeightedImport + "=" + ImportOf(object).Name + "," + Weighted + "=" + WeightedOf(object)
}

// IsDerived tells an import's Service from someone's copy of it, which has our labels and another name.
func IsDerived(service metav1.Object) bool {
	return isServiceName(service.GetName(), ImportOf(service), WeightedOf(service))
}
