package kube

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/kube/run"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// The ClusterProperty objects of KEP-2149.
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

// propertyVersions has the best first.
var propertyVersions = []string{"about.k8s.io/v1beta1", "about.k8s.io/v1alpha1"}

// PropertyVersion returns the apiVersion in which the cluster has ClusterProperty objects, or "" if it lacks their CRD.
func (c *Client) PropertyVersion(ctx context.Context) (string, error) {
	for _, version := range propertyVersions {
		err := c.Discovery().RESTClient().Get().AbsPath("/apis", version).Do(ctx).Error()
		if !apierrors.IsNotFound(err) {
			return version, err
		}
	}
	return "", nil
}

// ReadID returns the value of the cluster's IDProperty in lower case, or "" if it has none.
func (c *Client) ReadID(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, readIDTimeout)
	defer cancel()
	for _, version := range propertyVersions {
		body, err := c.Discovery().RESTClient().Get().MaxRetries(0).AbsPath("/apis", version, "clusterproperties", IDProperty).DoRaw(ctx)
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return "", err
		}
		var property struct{ Spec struct{ Value string } }
		err = json.Unmarshal(body, &property)
		return strings.ToLower(property.Spec.Value), err
	}
	return "", nil
}

// AwaitID is ReadID, but waits for an API server that is down. It fails only if it is forbidden, or ctx ends.
func (c *Client) AwaitID(ctx context.Context, trouble func(error)) (string, error) {
	for {
		id, err := c.ReadID(ctx)
		if err == nil || apierrors.IsForbidden(err) {
			return id, err
		}
		trouble(Cause(err))
		if !run.Sleep(ctx, retryReadingID) {
			return "", ctx.Err()
		}
	}
}

// ListProperties returns the values of the cluster's ClusterProperty objects, by name. There are none if it lacks their CRD.
func (c *Client) ListProperties(ctx context.Context) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, readIDTimeout)
	defer cancel()
	values := map[string]string{}
	for _, version := range propertyVersions {
		body, err := c.Discovery().RESTClient().Get().MaxRetries(0).AbsPath("/apis", version, "clusterproperties").DoRaw(ctx)
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		var list struct {
			Items []struct {
				Metadata struct{ Name string }
				Spec     struct{ Value string }
			}
		}
		err = json.Unmarshal(body, &list)
		for _, item := range list.Items {
			values[item.Metadata.Name] = item.Spec.Value
		}
		return values, err
	}
	return values, nil
}
