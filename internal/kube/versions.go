package kube

import (
	"context"
	"slices"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// MCSVersions lists the MCS API's versions, best first. They have one shape, so one Go type serves both.
var MCSVersions = [...]string{"v1beta1", "v1alpha1"}

// ServedVersion returns the first of the given versions in which the cluster serves a resource, or "" if it serves none of them.
// It asks the discovery API, so the caller needs no access to the resource itself.
func (c *Client) ServedVersion(ctx context.Context, group, resource string, versions ...string) (string, error) {
	for _, version := range versions {
		var served metav1.APIResourceList
		err := c.Discovery().RESTClient().Get().AbsPath("/apis", group, version).Do(ctx).Into(&served)
		if err != nil && !apierrors.IsNotFound(err) {
			return "", err
		}
		if slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == resource }) {
			return version, nil
		}
	}
	return "", nil
}

// apiVersions has a client for each version that a resource may be served in, best first, and remembers which one is served.
//
// It learns that from the replies to real requests, and not from discovery. So a CRD that is installed,
// upgraded or downgraded later is followed by the very next request, and a replica needs no other access.
type apiVersions struct {
	clients []rest.Interface
	served  atomic.Int64
}

// tryServed makes a request in the version that was last found to be served, and looks for another if that one has been withdrawn.
func (v *apiVersions) tryServed(request func(rest.Interface) error) error {
	return v.tryFrom(v.served.Load(), request)
}

// tryBest makes a request in the best version that is served. Lists use it, so that they move on to a version that has been added.
func (v *apiVersions) tryBest(request func(rest.Interface) error) error { return v.tryFrom(0, request) }

func (v *apiVersions) tryFrom(first int64, request func(rest.Interface) error) (err error) {
	count := int64(len(v.clients))
	for i := range count {
		index := (first + i) % count
		if err = request(v.clients[index]); !NotServed(err) {
			v.served.Store(index)
			break
		}
	}
	return err
}
