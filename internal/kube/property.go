package kube

import (
	"context"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

// These are the names of the ClusterProperty objects that KEP-2149 defines.
const (
	// IDProperty has a cluster's ID.
	IDProperty = "cluster.clusterset.k8s.io"
	// ClustersetProperty names the clusterset that a cluster is a member of.
	ClustersetProperty = "clusterset.k8s.io"
)

const (
	readIDTimeout  = 30 * time.Second
	retryReadingID = time.Second
)

// clusterProperty is the part of a ClusterProperty that we read.
type clusterProperty struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Value string `json:"value"`
	} `json:"spec"`
}

var clusterProperties = customResource[*clusterProperty]{
	group:    "about.k8s.io",
	versions: []string{"v1beta1", "v1alpha1"},
	plural:   "clusterproperties",
	kind:     "ClusterProperty",
	object:   &clusterProperty{},
}

// DeepCopyObject implements runtime.Object.
func (p *clusterProperty) DeepCopyObject() runtime.Object {
	return &clusterProperty{p.TypeMeta, *p.DeepCopy(), p.Spec}
}

// PropertyVersion returns the apiVersion in which the cluster has ClusterProperty objects, or "" if it lacks their CRD.
func (c *Client) PropertyVersion(ctx context.Context) (string, error) {
	version, err := c.ServedVersion(ctx, clusterProperties.group, clusterProperties.plural, clusterProperties.versions...)
	if version == "" {
		return "", err
	}
	return clusterProperties.group + "/" + version, nil
}

// ReadID returns the value of the cluster's IDProperty in lower case, or "" if it has none.
func (c *Client) ReadID(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, readIDTimeout)
	defer cancel()
	// client-go's own retries would hide the cause of a failure from AwaitID for ten seconds.
	property, err := c.properties.receive(ctx, "", func(api rest.Interface) *rest.Request { return api.Get().MaxRetries(0).Name(IDProperty) })
	if apierrors.IsNotFound(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return strings.ToLower(property.Spec.Value), nil
}

// AwaitID is like ReadID, but passes each failure to report and tries again. It fails only if access is forbidden or ctx ends.
func (c *Client) AwaitID(ctx context.Context, report func(error)) (id string, err error) {
	err = wait.PollUntilContextCancel(ctx, retryReadingID, true, func(ctx context.Context) (done bool, err error) {
		id, err = c.ReadID(ctx)
		if err == nil || apierrors.IsForbidden(err) {
			return true, err
		}
		report(Cause(err))
		return false, nil
	})
	return id, err
}

// ListProperties returns the values of the cluster's ClusterProperty objects, by name. There are none if it lacks their CRD.
func (c *Client) ListProperties(ctx context.Context) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, readIDTimeout)
	defer cancel()
	properties, err := List[*clusterProperty](ctx, c.properties.Collection())
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	values := map[string]string{}
	for _, property := range properties {
		values[property.Name] = property.Spec.Value
	}
	return values, nil
}
