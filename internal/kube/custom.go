package kube

import (
	"context"
	"encoding/json"

	"github.com/clusterset/clusterset/internal/kube/lenient"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// customObject is a pointer to an object of a CRD.
type customObject interface {
	metav1.Object
	runtime.Object
}

// Custom is a client for a custom resource, in whichever version the server has at the moment.
type Custom[O customObject] struct{ collection Collection }

// customResource describes a resource to newCustom.
type customResource[O customObject] struct {
	group string
	// versions has the best version first.
	versions     []string
	plural, kind string
	object       O
}

func newCustom[O customObject](c *Client, resource customResource[O]) (*Custom[O], error) {
	collection := Collection{Resource: resource.plural, client: c, versions: &apiVersions{}, customKind: resource.kind}
	for _, version := range resource.versions {
		groupVersion := schema.GroupVersion{Group: resource.group, Version: version}
		scheme := runtime.NewScheme()
		scheme.AddKnownTypeWithName(groupVersion.WithKind(resource.kind), resource.object)
		scheme.AddKnownTypeWithName(groupVersion.WithKind(resource.kind+"List"), &customList[O]{})
		metav1.AddToGroupVersion(scheme, groupVersion)
		config := requestConfig(c.Host)
		config.APIPath = "/apis"
		config.GroupVersion = &groupVersion
		config.NegotiatedSerializer = keepVersion{serializer.NewCodecFactory(scheme).WithoutConversion()}
		client, err := rest.RESTClientForConfigAndClient(config, c.http)
		if err != nil {
			return nil, err
		}
		collection.versions.clients = append(collection.versions.clients, client)
	}
	return &Custom[O]{collection: collection}, nil
}

// keepVersion stops client-go from clearing the apiVersion of decoded objects, which an owner reference needs.
type keepVersion struct{ runtime.NegotiatedSerializer }

func (keepVersion) DecoderToVersion(decoder runtime.Decoder, _ runtime.GroupVersioner) runtime.Decoder {
	return decoder
}

// Collection returns all the cluster's objects of the resource.
func (c *Custom[O]) Collection() Collection { return c.collection }

// Get reads an object from the server, not from any cache.
func (c *Custom[O]) Get(ctx context.Context, key model.Key) (O, error) {
	return c.receive(ctx, key.Namespace, func(client rest.Interface) *rest.Request { return client.Get().Name(key.Name) })
}

// Create makes an object.
func (c *Custom[O]) Create(ctx context.Context, object O) (O, error) {
	return c.receive(ctx, object.GetNamespace(), func(client rest.Interface) *rest.Request { return client.Post().Body(object) })
}

// Patch applies a JSON merge patch. There is no Update, which would drop the fields of newer CRDs.
func (c *Custom[O]) Patch(ctx context.Context, key model.Key, patch json.RawMessage, subresource ...string) (O, error) {
	return c.receive(ctx, key.Namespace, func(client rest.Interface) *rest.Request {
		return client.Patch(types.MergePatchType).Name(key.Name).SubResource(subresource...).Body([]byte(patch))
	})
}

// Delete removes an object.
func (c *Custom[O]) Delete(ctx context.Context, key model.Key, options metav1.DeleteOptions) error {
	return c.collection.delete(ctx, key, options)
}

func (c *Custom[O]) receive(ctx context.Context, namespace string, request func(rest.Interface) *rest.Request) (none O, _ error) {
	object, err := c.collection.send(ctx, namespace, request).Get()
	if err != nil {
		return none, err
	}
	return as[O](object)
}

// customList is a list of a CRD's objects.
type customList[O customObject] struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []O `json:"items"`
}

func (l *customList[O]) DeepCopyObject() runtime.Object {
	copied := &customList[O]{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for _, item := range l.Items {
		object, _ := item.DeepCopyObject().(O)
		copied.Items = append(copied.Items, object)
	}
	return copied
}

// decodeLeniently calls lenient.Unmarshal and turns a panic into an error. client-go decodes
// on its own goroutines, where a panic would end the process.
func decodeLeniently[T any](data []byte, into *T) (unreadable []lenient.Part, err error) {
	err = run.Catch(func() error {
		unreadable, err = lenient.Unmarshal(data, into)
		return err
	})
	return unreadable, err
}
