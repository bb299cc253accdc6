package kube

import (
	"context"
	"slices"

	"github.com/clusterset/clusterset/internal/kube/lenient"
	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/apimachinery/pkg/runtime"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// ServiceImport is the API's type with a lenient decoder, so that one odd import cannot fail the list or watch of all.
type ServiceImport struct {
	mcs.ServiceImport
	Unreadable []lenient.Part `json:"-"`
}

var serviceImports = customResource[*ServiceImport]{
	group:    mcs.GroupName,
	versions: MCSVersions[:],
	plural:   mcs.ServiceImportPluralName,
	kind:     mcs.ServiceImportKindName,
	object:   &ServiceImport{},
}

// UnmarshalJSON keeps what can be read, and notes the rest.
func (i *ServiceImport) UnmarshalJSON(data []byte) (err error) {
	i.Unreadable, err = decodeLeniently(data, &i.ServiceImport)
	return err
}

// DeepCopyObject implements runtime.Object.
func (i *ServiceImport) DeepCopyObject() runtime.Object {
	return &ServiceImport{*i.DeepCopy(), slices.Clone(i.Unreadable)}
}

// SetImportIPs writes spec.ips and the annotations, with version as a resourceVersion precondition. A nil annotation is removed.
func (c *Client) SetImportIPs(ctx context.Context, key model.Key, version string, ips []string, annotations map[string]*string) error {
	if len(ips) == 0 {
		// A null in a merge patch removes the field.
		ips = nil
	}
	metadata := MetadataPatch{ResourceVersion: version, Annotations: annotations}
	_, err := c.Imports.Patch(ctx, key, MergePatch(metadata, "spec", map[string][]string{"ips": ips}))
	return err
}
