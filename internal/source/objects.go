package source

import (
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/source/manifest"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// objects is a set of converted objects that was read at one go.
type objects struct {
	imports     map[model.Key]*model.Import
	slices      map[model.Key]*model.Slice
	ownSlices   map[model.Key]*model.Slice
	namespaces  map[model.Key]*namespace
	pods, nodes map[model.Key]*model.Client
	// vendors has the API groups of the platforms' own imports that were found, which are not served.
	vendors map[string]bool
}

func newObjects() objects {
	return objects{
		map[model.Key]*model.Import{}, map[model.Key]*model.Slice{}, map[model.Key]*model.Slice{}, map[model.Key]*namespace{},
		map[model.Key]*model.Client{}, map[model.Key]*model.Client{}, map[string]bool{},
	}
}

// add takes a manifest's object if it is of a kind that matters.
func (o objects) add(object manifest.Object) error {
	group, version, _ := strings.Cut(object.APIVersion, "/")
	kind := object.Kind
	switch {
	case kind == mcs.ServiceImportKindName && group == mcs.GroupName:
		if !slices.Contains(kube.MCSVersions[:], version) {
			return object.Errorf("a ServiceImport must be of version %s, not %s", strings.Join(kube.MCSVersions[:], " or "), model.Quote(version))
		}
		return o.addImport(object)
	case kind == mcs.ServiceImportKindName && vendorNotice(group) != "":
		o.vendors[group] = true
	case kind == "EndpointSlice" && group == "discovery.k8s.io":
		if version != "v1" {
			return object.Errorf("an EndpointSlice must be of version v1, not %s", model.Quote(version))
		}
		return o.addSlice(object)
	case (group == mcs.GroupName && kind != mcs.ServiceExportKindName) || group == "discovery.k8s.io":
		return object.Errorf("%s has no kind %s: check its spelling and capitals", group, model.Quote(kind))
	case kind == "Namespace" && object.APIVersion == "v1":
		return decodeInto(o.namespaces, object, "", convertNamespace)
	case kind == "Node" && object.APIVersion == "v1":
		return decodeInto(o.nodes, object, "", convertNode)
	case kind == "Pod" && object.APIVersion == "v1":
		return decodeInto(o.pods, object, metav1.NamespaceDefault, convertPod)
	}
	return nil
}

func (o objects) addSlice(object manifest.Object) error {
	slice := &discoveryv1.EndpointSlice{}
	if err := manifest.Decode(object, slice); err != nil {
		return err
	}
	if slice.Labels[discoveryv1.LabelServiceName] != "" {
		if err := keep(o.ownSlices, object, slice, metav1.NamespaceDefault, convertOwnSlice); err != nil {
			return err
		}
	}
	return keep(o.slices, object, slice, metav1.NamespaceDefault, ConvertSlice)
}

// addImport accepts what an API server would. A server refuses a value of the wrong type, but not one that is out of range.
func (o objects) addImport(object manifest.Object) error {
	imp := &kube.ServiceImport{}
	if err := manifest.Decode(object, imp); err != nil {
		return err
	}
	for _, part := range imp.Unreadable {
		if part.Mistyped() {
			return object.PartError(part)
		}
	}
	return keep(o.imports, object, imp, metav1.NamespaceDefault, ConvertImport)
}

// decodeInto decodes an object of a built-in kind, and keeps it.
func decodeInto[O, M any, P interface {
	*O
	metav1.Object
}](all map[model.Key]*M, object manifest.Object, defaultNamespace string, convert func(P) *M) error {
	typed := P(new(O))
	if err := manifest.Decode(object, typed); err != nil {
		return err
	}
	return keep(all, object, typed, defaultNamespace, convert)
}

// keep checks an object's name, and stores its converted form. The last of several objects with one name wins, as it
// would if they were applied in turn. defaultNamespace is "" for a cluster-scoped kind.
func keep[O metav1.Object, M any](
	all map[model.Key]*M,
	object manifest.Object,
	typed O,
	defaultNamespace string,
	convert func(O) *M,
) error {
	if typed.GetName() == "" {
		return object.Errorf("the %s needs metadata.name", object.Kind)
	}
	if typed.GetNamespace() == "" || defaultNamespace == "" {
		typed.SetNamespace(defaultNamespace)
	}
	key := kube.KeyOf(typed)
	if len(validation.IsDNS1123Subdomain(key.Name)) > 0 || (key.Namespace != "" && !model.IsLabel(key.Namespace)) {
		const need = "needs a name and a namespace of lower-case letters, digits and dashes"
		return object.Errorf("the %s %s %s", object.Kind, model.Quote(key.String()), need)
	}
	all[key] = convert(typed)
	return nil
}
