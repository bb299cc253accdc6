package allocator

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/ledger"
	"github.com/clusterset/clusterset/internal/marks"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// nowhere is a hint that matches no node and no zone. kube-proxy ignores all hints unless every ready endpoint has one.
const nowhere = "none.clusterset.invalid"

// sliceCopy is what is kept of a copied slice: enough to tell whether it needs writing.
type sliceCopy struct {
	key, owner   model.Key
	uid, version string
	digest       [sha256.Size]byte
}

func readCopy(object *discoveryv1.EndpointSlice) *sliceCopy {
	content, _ := json.Marshal(struct { // API types always encode
		Service, Imported string
		Owners            []metav1.OwnerReference
		Ports             []discoveryv1.EndpointPort `json:",omitempty"`
		Endpoints         []discoveryv1.Endpoint     `json:",omitempty"`
	}{object.Labels[discoveryv1.LabelServiceName], object.Labels[mcs.LabelServiceName], object.OwnerReferences, object.Ports, object.Endpoints})
	return &sliceCopy{kube.KeyOf(object), kube.ImportOf(object), string(object.UID), object.ResourceVersion, sha256.Sum256(content)}
}

// copyOf returns the slice that puts an imported one behind the derived Service, or nil if it has none of the Service's ports.
func copyOf(slice *model.Slice, imp *model.Import, routes []route, clusterID string) *discoveryv1.EndpointSlice {
	service, sum := marks.DerivedKey(imp.Key), sha256.Sum256([]byte(slice.Family.String()+slice.Name)) // addressType cannot be updated
	object := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: service.Namespace, Name: fmt.Sprintf("%s-%x", service.Name, sum[:6]),
			Labels: map[string]string{discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: marks.Manager},
		},
		AddressType: discoveryv1.AddressType(slice.Family.String()),
	}
	own(&object.ObjectMeta, imp)
	for _, route := range routes {
		if i := slices.IndexFunc(slice.Ports, func(port model.Port) bool { return port.Name == route.Name && port.Protocol == route.Protocol }); i >= 0 {
			object.Ports = append(object.Ports, discoveryv1.EndpointPort{
				Name: &route.name, Protocol: new(corev1.Protocol(route.Protocol)), Port: new(int32(slice.Ports[i].Number)), AppProtocol: route.appProtocol,
			})
		}
	}
	if len(object.Ports) == 0 {
		return nil
	}
	for _, endpoint := range slice.Endpoints {
		if !endpoint.Secondary {
			object.Endpoints = append(object.Endpoints, copyEndpoint(endpoint, slice.In(clusterID), imp.Traffic))
		}
	}
	return object
}

func copyEndpoint(endpoint model.Endpoint, local bool, traffic model.Traffic) discoveryv1.Endpoint {
	object := discoveryv1.Endpoint{
		Addresses:  []string{endpoint.Addr.String()},
		Conditions: discoveryv1.EndpointConditions{Ready: &endpoint.Ready, Serving: &endpoint.Serving, Terminating: &endpoint.Terminating},
	}
	node, zone := nowhere, endpoint.Place.Zone()
	if local && endpoint.Place.Node() != "" { // node names repeat across clusters
		node = endpoint.Place.Node()
		object.NodeName = &node
	}
	if zone != "" {
		object.Zone = &zone
	}
	if traffic.PrefersZone() {
		object.Hints = &discoveryv1.EndpointHints{ForZones: []discoveryv1.ForZone{{Name: zoneHint(zone)}}}
	}
	if traffic.PrefersNode() {
		object.Hints.ForNodes = []discoveryv1.ForNode{{Name: node}}
	}
	return object
}

// zoneHint allows for the API server checking a hint's zone more strictly than an endpoint's.
func zoneHint(zone string) string {
	if len(validation.IsValidLabelValue(zone)) > 0 {
		return nowhere
	}
	return cmp.Or(zone, nowhere)
}

// ensureCopies writes the copies that differ from what they should be, then deletes those of slices that are gone.
func (m *serviceMode) ensureCopies(ctx context.Context, t *tenant, routes []route) (problems error) {
	surplus := m.copies.with(t.key)
	for _, slice := range t.slices {
		if wanted := copyOf(slice, t.imp, routes, m.ClusterID); wanted != nil {
			surplus = slices.DeleteFunc(surplus, func(c *sliceCopy) bool { return c.key.Name == wanted.Name })
			problems = errors.Join(problems, m.writeCopy(ctx, wanted))
		}
	}
	return errors.Join(problems, m.removeCopies(ctx, surplus))
}

func (m *serviceMode) writeCopy(ctx context.Context, wanted *discoveryv1.EndpointSlice) (err error) {
	api, key := m.cluster.DiscoveryV1().EndpointSlices(wanted.Namespace), kube.KeyOf(wanted)
	switch existing := m.copies.get(key); {
	case existing == nil:
		wanted, err = api.Create(ctx, wanted, metav1.CreateOptions{})
	case existing.digest != readCopy(wanted).digest:
		wanted.ResourceVersion = existing.version
		wanted, err = api.Update(ctx, wanted, metav1.UpdateOptions{})
	default:
		return nil
	}
	if err != nil {
		return m.copies.explainExisting(ctx, "EndpointSlice", key, err)
	}
	return m.copies.await(ctx, key, func(now *sliceCopy) bool { return now != nil && !newer(wanted.ResourceVersion, now.version) })
}

func (m *serviceMode) removeCopies(ctx context.Context, copies []*sliceCopy) error {
	for _, c := range copies {
		if err := m.cluster.DiscoveryV1().EndpointSlices(c.key.Namespace).Delete(ctx, c.key.Name, ledger.Unchanged(c.uid, c.version)); err != nil && !kube.Gone(err) {
			return err
		}
		if err := m.copies.await(ctx, c.key, func(now *sliceCopy) bool { return now != c }); err != nil {
			return err
		}
	}
	return nil
}
