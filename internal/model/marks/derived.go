package marks

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/clusterset/clusterset/internal/model"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DerivedKey names an import's own Service.
func DerivedKey(imp model.Key) model.Key { return ServiceKey(imp, "") }

// ServiceKey names an import's Service for a weighted cluster or, for "", its own.
// The hash keeps long names apart, and clear of users' own.
func ServiceKey(imp model.Key, weighted string) model.Key {
	sum := sha256.Sum256([]byte(strings.TrimSuffix(imp.Name+"/"+weighted, "/")))
	return model.Key{Namespace: imp.Namespace, Name: fmt.Sprintf("clusterset-%.40s-%x", imp.Name, sum[:5])}
}

// ShowsOurService reports whether an import's GatewayService annotation is ours.
func ShowsOurService(imp metav1.Object) bool {
	name, set := imp.GetAnnotations()[GatewayService]
	return set && name == DerivedKey(model.Key{Name: imp.GetName()}).Name
}

// CopyKey names the copy of an imported slice behind one of those Services. The hash has the family, which a slice cannot change.
func CopyKey(slice *model.Slice, weighted string) model.Key {
	service := ServiceKey(slice.ServiceKey(), weighted)
	sum := sha256.Sum256([]byte(slice.Family.String() + slice.Name))
	return model.Key{Namespace: service.Namespace, Name: service.Name + "-" + hex.EncodeToString(sum[:6])}
}

// ImportOf names the import that a derived Service or a copied slice was made for.
func ImportOf(object metav1.Object) model.Key {
	return model.Key{Namespace: object.GetNamespace(), Name: cmp.Or(object.GetLabels()[Import], object.GetLabels()[WeightedImport])}
}

// WeightedOf returns the cluster that a derived Service or a copied slice was made for, or "" if it is the import's own.
func WeightedOf(object metav1.Object) string { return object.GetLabels()[Weighted] }

// MadeFor selects the objects that were made for the same import, and weighted cluster, as one.
func MadeFor(object metav1.Object) string {
	if WeightedOf(object) == "" {
		return Import + "=" + ImportOf(object).Name
	}
	return WeightedImport + "=" + ImportOf(object).Name + "," + Weighted + "=" + WeightedOf(object)
}

// IsDerived tells an import's Service from someone's copy of it, which has our labels and another name.
func IsDerived(service metav1.Object) bool {
	return service.GetName() == ServiceKey(ImportOf(service), WeightedOf(service)).Name
}
