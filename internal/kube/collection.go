package kube

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// Collection is a set of objects of one resource.
type Collection struct {
	Resource string
	// Namespace is "" for all namespaces.
	Namespace string
	// Labels and Fields are selectors, which the server applies.
	Labels string
	Fields string

	relistAfterBreak bool
	// newLarge returns an empty object. It is set only by Large.
	newLarge func() runtime.Object

	client   *Client
	versions *apiVersions
	// customKind is the kind of a custom resource, which cannot be sent as protobuf. It is "" for a built-in resource.
	customKind string
}

// Collect returns a built-in resource's objects that match a label selector. They are in all namespaces, unless the client is from Only.
func (c *Client) Collect(group rest.Interface, resource, labels string) Collection {
	versions := &apiVersions{clients: []rest.Interface{group}}
	return Collection{Resource: resource, Namespace: c.only, Labels: labels, client: c, versions: versions}
}

// In narrows the collection to one namespace.
func (c Collection) In(namespace string) Collection {
	c.Namespace = namespace
	return c
}

// Named narrows the collection to the objects of one name.
func (c Collection) Named(name string) Collection {
	c.Fields = "metadata.name=" + name
	return c
}

// Restorable makes the collection's informer list again after a watch breaks, where it would otherwise resume.
// The server may have been restored from a backup meanwhile, and the old resourceVersion would then refer to a different history.
func (c Collection) Restorable() Collection {
	c.relistAfterBreak = true
	return c
}

// Large makes lists decode each page one object at a time, for objects so large that a whole
// page may not fit in memory. newObject returns an empty object.
func (c Collection) Large(newObject func() runtime.Object) Collection {
	c.newLarge = newObject
	return c
}

// Versions returns the resourceVersion of each of the collection's objects, by name.
func (c Collection) Versions(ctx context.Context) (map[string]string, error) {
	objects, err := List[metav1.Object](ctx, c)
	versions := make(map[string]string, len(objects))
	for _, object := range objects {
		versions[object.GetName()] = object.GetResourceVersion()
	}
	return versions, err
}

// CheckUnwatched finds out why an informer has not delivered an object that is known to exist. It returns nil if the object lacks the
// collection's labels. If the object has them, the watch is at fault, so it calls Relist and returns ErrOutdated.
func (c Collection) CheckUnwatched(ctx context.Context, name string) error {
	found, err := c.Named(name).Versions(ctx)
	if err != nil || len(found) == 0 {
		return err
	}
	c.client.Relist()
	return ErrOutdated
}

// name returns a text that distinguishes the collection from others of the same resource.
func (c Collection) name() string { return strings.TrimSpace(c.Resource + " " + c.Labels) }

// request builds a list or a watch request. It disables client-go's retries, which would hide an outage for ten seconds.
func (c Collection) request(version rest.Interface, options metav1.ListOptions) *rest.Request {
	options.LabelSelector = c.Labels
	options.FieldSelector = c.Fields
	return version.Get().
		UseProtobufAsDefaultIfPreferred(c.customKind == "").
		MaxRetries(0).
		NamespaceIfScoped(c.Namespace, c.Namespace != "").
		Resource(c.Resource).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

// List reads the whole collection once.
func List[O metav1.Object](ctx context.Context, c Collection) ([]O, error) {
	var objects []O
	_, err := c.list(ctx, func(item runtime.Object) error {
		object, err := as[O](item)
		objects = append(objects, object)
		return err
	})
	if err != nil {
		return nil, err
	}
	return objects, nil
}

func as[O metav1.Object](item any) (O, error) {
	object, ok := item.(O)
	if !ok {
		return object, fmt.Errorf("the server sent a %T where a %T belongs", item, object)
	}
	return object, nil
}

// ListIfAllowed is like List, but returns no objects and no error if access is forbidden or the server lacks the resource.
func ListIfAllowed[O metav1.Object](ctx context.Context, collection Collection) ([]O, error) {
	objects, err := List[O](ctx, collection)
	if apierrors.IsForbidden(err) || NotServed(err) {
		return nil, nil
	}
	return objects, err
}
