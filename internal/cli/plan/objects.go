package plan

import (
	"context"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// Objects plans changes to objects of any kind in one cluster. It keeps its first error, and plans nothing after it.
type Objects struct {
	Client *kube.Client
	// Whose is printed before each object's kind, as in "the hub's ".
	Whose string

	Changes []Change
	Err     error
}

// lookUp returns the client for an object's kind, and the stored object, which is nil if it does not exist.
func (o *Objects) lookUp(ctx context.Context, object *unstructured.Unstructured) (dynamic.ResourceInterface, *unstructured.Unstructured) {
	if o.Err != nil {
		return nil, nil
	}
	client, err := o.Client.Dynamic()
	if err != nil {
		o.Err = err
		return nil, nil
	}
	// The guess is right for every kind that the commands make.
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	api := client.Resource(resource).Namespace(object.GetNamespace())
	existing, err := api.Get(ctx, object.GetName(), metav1.GetOptions{})
	if err != nil && !kube.Gone(err) {
		o.Err = err
	}
	return api, existing
}

func (o *Objects) add(action string, object *unstructured.Unstructured, apply func(context.Context) error) {
	if o.Err == nil {
		name := strings.TrimPrefix(kube.KeyOf(object).String(), "/")
		o.Changes = append(o.Changes, Change{Action: action, Object: o.Whose + object.GetKind() + " " + name, Apply: apply})
	}
}

// Get returns the stored object of that kind and name, or nil. It plans nothing.
func (o *Objects) Get(ctx context.Context, object *unstructured.Unstructured) *unstructured.Unstructured {
	_, existing := o.lookUp(ctx, object)
	return existing
}

// Create plans the object if it is missing. Otherwise it returns the one that exists, with the client for it.
func (o *Objects) Create(ctx context.Context, wanted *unstructured.Unstructured) (dynamic.ResourceInterface, *unstructured.Unstructured) {
	api, existing := o.lookUp(ctx, wanted)
	if existing == nil {
		o.add("create", wanted, func(ctx context.Context) error {
			_, err := api.Create(ctx, wanted, metav1.CreateOptions{})
			return err
		})
	}
	return api, existing
}

// Ensure is Create that also corrects an existing object. It keeps fields that others have added, but removes any RBAC rule or subject
// that is not wanted.
func (o *Objects) Ensure(ctx context.Context, wanted *unstructured.Unstructured) {
	api, existing := o.Create(ctx, wanted)
	if existing == nil || (equality.Semantic.DeepDerivative(wanted.Object, existing.Object) && !grantsMore(existing, wanted)) {
		return
	}
	o.add("update", wanted, func(ctx context.Context) error {
		wanted.SetResourceVersion(existing.GetResourceVersion())
		patch, err := wanted.MarshalJSON()
		if err == nil {
			_, err = api.Patch(ctx, wanted.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
		}
		return err
	})
}

func grantsMore(existing, wanted *unstructured.Unstructured) bool {
	return slices.ContainsFunc([]string{"rules", "subjects"}, func(field string) bool {
		have, _, _ := unstructured.NestedSlice(existing.Object, field)
		want, _, _ := unstructured.NestedSlice(wanted.Object, field)
		return len(have) > len(want)
	})
}

// Delete plans to delete the object, if it exists.
func (o *Objects) Delete(ctx context.Context, object *unstructured.Unstructured) {
	api, existing := o.lookUp(ctx, object)
	if existing != nil {
		o.add("delete", object, func(ctx context.Context) error {
			return kube.IgnoreGone(api.Delete(ctx, object.GetName(), *metav1.NewPreconditionDeleteOptions(string(existing.GetUID()))))
		})
	}
}

// DeleteOurs is Delete for an object that someone else may have made. It deletes the object only if that has our label.
func (o *Objects) DeleteOurs(ctx context.Context, object *unstructured.Unstructured) {
	_, existing := o.lookUp(ctx, object)
	if existing != nil && existing.GetLabels()[marks.ManagedBy] == marks.Manager {
		o.Delete(ctx, object)
	}
}

// Object returns an object that has only a kind and a name.
func Object(apiVersion, kind, namespace, name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetAPIVersion(apiVersion)
	object.SetKind(kind)
	object.SetNamespace(namespace)
	object.SetName(name)
	return object
}

// Namespace returns a namespace as an object to plan.
func Namespace(name string) *unstructured.Unstructured { return Object("v1", "Namespace", "", name) }
