package kube

import (
	"slices"

	"github.com/clusterset/clusterset/internal/kube/lenient"

	"k8s.io/apimachinery/pkg/runtime"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// ServiceExport is the API's type with a lenient decoder, so that one odd export cannot fail the list or watch of all.
type ServiceExport struct {
	mcs.ServiceExport
	Unreadable []lenient.Part `json:"-"`
}

var serviceExports = customResource[*ServiceExport]{
	group:    mcs.GroupName,
	versions: MCSVersions[:],
	plural:   mcs.ServiceExportPluralName,
	kind:     mcs.ServiceExportKindName,
	object:   &ServiceExport{},
}

// UnmarshalJSON keeps what can be read, and notes the rest.
func (e *ServiceExport) UnmarshalJSON(data []byte) (err error) {
	e.Unreadable, err = decodeLeniently(data, &e.ServiceExport)
	return err
}

// DeepCopyObject implements runtime.Object.
func (e *ServiceExport) DeepCopyObject() runtime.Object {
	return &ServiceExport{*e.DeepCopy(), slices.Clone(e.Unreadable)}
}
