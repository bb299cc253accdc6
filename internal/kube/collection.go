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
	Resource  string
	Namespace string // "" for all
	Labels    string // selectors, applied on the server
	Fields    string

	relistAfterBreak bool
	newLarge         func() runtime.Object // set if a page of its objects may be too large to hold

	client     *Client
	versions   *apiVersions
	customKind string // set if a CRD defines the resource, which then has no protobuf form
}

// Collect returns a built-in resource's objects that match a label selector, in all namespaces.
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

// Restorable forbids resuming a watch of the collection that broke. The server may have been restored from
// a backup meanwhile, and would go on from a resourceVersion that now stands for another history.
func (c Collection) Restorable() Collection {
	c.relistAfterBreak = true
	return c
}

// Large has each page of a list decoded one object at a time. newObject returns an empty one.
func (c Collection) Large(newObject func() runtime.Object) Collection {
	c.newLarge = newObject
	return c
}

// Versions returns the resourceVersion of each of its objects, by name.
func (c Collection) Versions(ctx context.Context) (map[string]string, error) {
	objects, err := List[metav1.Object](ctx, c)
	versions := make(map[string]string, len(objects))
	for _, object := range objects {
		versions[object.GetName()] = object.GetResourceVersion()
	}
	return versions, err
}

// CheckUnwatched is for an object that exists, and that the collection's informer has not brought.
// It returns nil only if the object lacks the collection's labels. If the watch is at fault, it starts that afresh.
func (c Collection) CheckUnwatched(ctx context.Context, name string) error {
	found, err := c.Named(name).Versions(ctx)
	if err != nil || len(found) == 0 {
		return err
	}
	c.client.Relist()
	return ErrOutdated
}

// name tells the collection from others of its resource.
func (c Collection) name() string { return strings.TrimSpace(c.Resource + " " + c.Labels) }

// request never retries by itself, because client-go's retries would hide an outage for ten seconds.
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

// ListIfAllowed takes a resource that the user may not read, or the server does not have, for empty.
func ListIfAllowed[O metav1.Object](ctx context.Context, collection Collection) ([]O, error) {
	objects, err := List[O](ctx, collection)
	if apierrors.IsForbidden(err) || NotServed(err) {
		return nil, nil
	}
	return objects, err
}
