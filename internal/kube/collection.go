package kube

import (
	"context"
	"time"

	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// pageSize bounds how many whole objects are in memory at once when the server cannot stream a list.
const pageSize = 500

// Collection is a set of objects of one resource.
type Collection struct {
	Resource  string
	Namespace string // "" for all
	Labels    string // selectors, applied on the server
	Fields    string

	versions []rest.Interface // best first
}

// Collect returns a built-in resource's objects that match a label selector, in all namespaces.
func Collect(group rest.Interface, resource, labels string) Collection {
	return Collection{Resource: resource, Labels: labels, versions: []rest.Interface{group}}
}

// KeyOf returns an object's key.
func KeyOf(object metav1.Object) model.Key {
	return model.Key{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// request never retries by itself: client-go would hide an outage for ten seconds.
func (c Collection) request(version rest.Interface, options metav1.ListOptions) *rest.Request {
	options.LabelSelector, options.FieldSelector = c.Labels, c.Fields
	return version.Get().UseProtobufAsDefaultIfPreferred(c.Resource != mcs.ServiceImportPluralName).MaxRetries(0).
		NamespaceIfScoped(c.Namespace, c.Namespace != "").Resource(c.Resource).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

// eachPage passes on the collection's objects, a page at a time, and returns the resourceVersion they were read at.
func (c Collection) eachPage(ctx context.Context, version rest.Interface, patience time.Duration, each func(runtime.Object) error) (string, error) {
	for next := ""; ; {
		pageCtx, cancel := context.WithTimeout(ctx, patience)
		page, err := c.request(version, metav1.ListOptions{Limit: pageSize, Continue: next}).Do(pageCtx).Get()
		cancel()
		if err != nil {
			return "", err
		}
		list, err := meta.ListAccessor(page)
		if err != nil {
			return "", err
		}
		if err := meta.EachListItem(page, each); err != nil {
			return "", err
		}
		if next = list.GetContinue(); next == "" {
			return list.GetResourceVersion(), nil
		}
	}
}

// List reads the whole collection once.
func List[O metav1.Object](ctx context.Context, c Collection) (objects []O, err error) {
	for _, version := range c.versions {
		objects = nil
		_, err = c.eachPage(ctx, version, time.Minute, func(item runtime.Object) error {
			object, err := as[O](item)
			objects = append(objects, object)
			return err
		})
		if !NotServed(err) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	return objects, nil
}
