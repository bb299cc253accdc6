package kube

import (
	"context"
	"encoding/json"
	"net/http"
	"sync/atomic"

	"github.com/clusterset/clusterset/internal/model"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// ImportVersions lists the ServiceImport API's versions, best first. They have one shape, so one Go type serves both.
var ImportVersions = [...]string{"v1beta1", "v1alpha1"}

// Imports reaches ServiceImports in whichever version the server has at the moment.
type Imports struct {
	clients []rest.Interface // indexed like ImportVersions
	older   atomic.Bool      // the best version was missing when last tried
}

func newImports(config rest.Config, httpClient *http.Client) (*Imports, error) {
	imports := &Imports{}
	for _, version := range ImportVersions {
		groupVersion := schema.GroupVersion{Group: mcs.GroupName, Version: version}
		scheme := runtime.NewScheme()
		scheme.AddKnownTypes(groupVersion, &mcs.ServiceImport{}, &mcs.ServiceImportList{})
		metav1.AddToGroupVersion(scheme, groupVersion)
		config.APIPath, config.GroupVersion = "/apis", &groupVersion
		config.NegotiatedSerializer = keepVersion{serializer.NewCodecFactory(scheme).WithoutConversion()}
		client, err := rest.RESTClientForConfigAndClient(&config, httpClient)
		if err != nil {
			return nil, err
		}
		imports.clients = append(imports.clients, client)
	}
	return imports, nil
}

// keepVersion leaves decoded objects their apiVersion, which an owner reference needs and client-go would clear.
type keepVersion struct{ runtime.NegotiatedSerializer }

func (keepVersion) DecoderToVersion(decoder runtime.Decoder, _ runtime.GroupVersioner) runtime.Decoder {
	return decoder
}

// Collection returns all the cluster's imports, for a Feed.
func (i *Imports) Collection() Collection {
	return Collection{versions: i.clients, Resource: mcs.ServiceImportPluralName}
}

// Get reads an import from the server, not from any cache.
func (i *Imports) Get(ctx context.Context, key model.Key) (*mcs.ServiceImport, error) {
	return i.do(ctx, key.Namespace, func(client rest.Interface) *rest.Request { return client.Get().Name(key.Name) })
}

// Create makes an import.
func (i *Imports) Create(ctx context.Context, imp *mcs.ServiceImport) (*mcs.ServiceImport, error) {
	return i.do(ctx, imp.Namespace, func(client rest.Interface) *rest.Request { return client.Post().Body(imp) })
}

// Delete removes an import.
func (i *Imports) Delete(ctx context.Context, key model.Key) error {
	return i.send(ctx, key.Namespace, func(client rest.Interface) *rest.Request { return client.Delete().Name(key.Name) }).Error()
}

// SetIPs writes spec.ips and some annotations, of which a nil one is removed, provided that the import is still at version.
// It is a patch because an update would drop the fields of newer CRDs.
func (i *Imports) SetIPs(ctx context.Context, key model.Key, version string, ips []string, annotations map[string]*string) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion"`
			Annotations     map[string]*string `json:"annotations,omitempty"`
		} `json:"metadata"`
		Spec struct {
			IPs []string `json:"ips"`
		} `json:"spec"`
	}
	patch.Metadata.ResourceVersion, patch.Metadata.Annotations = version, annotations
	if len(ips) > 0 {
		patch.Spec.IPs = ips
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return i.send(ctx, key.Namespace, func(client rest.Interface) *rest.Request {
		return client.Patch(types.MergePatchType).Name(key.Name).Body(body)
	}).Error()
}

func (i *Imports) do(ctx context.Context, namespace string, request func(rest.Interface) *rest.Request) (*mcs.ServiceImport, error) {
	imp := &mcs.ServiceImport{}
	return imp, i.send(ctx, namespace, request).Into(imp)
}

// send tries the version that worked last, then the other.
func (i *Imports) send(ctx context.Context, namespace string, request func(rest.Interface) *rest.Request) (result rest.Result) {
	first := i.older.Load()
	for _, older := range []bool{first, !first} {
		client := i.clients[0]
		if older {
			client = i.clients[1]
		}
		result = request(client).Namespace(namespace).Resource(mcs.ServiceImportPluralName).Do(ctx)
		if !NotServed(result.Error()) {
			i.older.Store(older)
			break
		}
	}
	return result
}
