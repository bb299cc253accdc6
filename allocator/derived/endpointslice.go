package derived

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"sync/atomic"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// sliceCopy is what is kept of a copied slice: enough to tell whether it needs writing.
type sliceCopy struct {
	kube.Ref
	imp model.Key
	// weighted is the cluster that the copy's Service is for, or "" for the import's own.
	weighted  string
	digest    [sha256.Size]byte
	endpoints int
	shown     kube.Showing
	// ready is true if proxies see a ready endpoint in the copy.
	ready bool
	// madeFrom is set once this version of the copy is known to be what a recipe gives.
	madeFrom atomic.Pointer[recipe]
}

func (c *sliceCopy) isReady() bool { return c.ready }

type (
	copyWriter = reconcile.SliceWriter[*discoveryv1.EndpointSlice, sliceCopy]
	wantedCopy = reconcile.Wanted[*discoveryv1.EndpointSlice, sliceCopy]
)

// recipe is all that a copy is made from. A sync makes and compares only the copies whose recipe has changed. It has the import's
// resourceVersion, so any write to the import has all its copies compared again.
type recipe struct {
	slice             *model.Slice
	service, weighted string
	// longestPortName changes whenever the Service's ports are renamed to fit.
	longestPortName int
	// ports are those of the slice's ports that the copy has.
	ports                            []model.Port
	shown                            kube.Showing
	importUID, importResourceVersion string
	traffic                          model.Traffic
}

func (r *recipe) equal(other *recipe) bool {
	sameImport := r.importUID == other.importUID && r.importResourceVersion == other.importResourceVersion && r.traffic == other.traffic
	sameService := r.service == other.service && r.weighted == other.weighted && r.longestPortName == other.longestPortName
	sameDecision := r.shown.Stage == other.shown.Stage && slices.Equal(r.ports, other.ports)
	return r.slice == other.slice && sameImport && sameService && sameDecision
}

// recipeFor returns the recipe for a slice's copy. ports are those that the traffic decision gives the slice, or none if it is left out.
func (s copySet) recipeFor(slice *model.Slice, ports []model.Port, shown kube.Showing) *recipe {
	switch {
	case shown.Stage != kube.Routed:
		// kube-proxy keeps a UDP flow on its endpoint for as long as that is serving, and a busy flow never ends.
		ports = slices.DeleteFunc(slices.Clone(slice.Ports), func(port model.Port) bool { return port.Protocol == "UDP" })
	case len(ports) == 0:
		// A slice that is left out keeps its traffic until another slice can take that over.
		ports = slice.Ports
	}
	imp := s.service.Import
	return &recipe{
		slice: slice, service: s.name, weighted: s.weighted, longestPortName: s.ports.longestName, ports: ports, shown: shown,
		importUID: imp.UID, importResourceVersion: imp.Version, traffic: imp.Traffic,
	}
}

func readCopy(object *discoveryv1.EndpointSlice) *sliceCopy {
	if marks.ImportOf(object).Name == "" {
		return nil
	}
	// None of these types can fail to encode.
	content, _ := json.Marshal(struct {
		Service, Imported string
		LeftOut           bool
		Owners            []metav1.OwnerReference
		Ports             []discoveryv1.EndpointPort `json:",omitempty"`
		Endpoints         []discoveryv1.Endpoint     `json:",omitempty"`
	}{
		Service:   object.Labels[discoveryv1.LabelServiceName],
		Imported:  object.Labels[mcs.LabelServiceName],
		LeftOut:   kube.IsLeftOut(object),
		Owners:    object.OwnerReferences,
		Ports:     object.Ports,
		Endpoints: object.Endpoints,
	})
	return &sliceCopy{
		Ref:       kube.RefOf(object),
		imp:       marks.ImportOf(object),
		weighted:  marks.WeightedOf(object),
		digest:    sha256.Sum256(content),
		endpoints: len(object.Endpoints),
		shown:     kube.ShowingOf(object),
		ready:     slices.ContainsFunc(object.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) }),
	}
}

// copyOf returns the slice that puts an imported one behind a derived Service.
func copyOf(from *recipe, imp *model.Import, ports []discoveryv1.EndpointPort, clusterID string) *discoveryv1.EndpointSlice {
	slice := from.slice
	object := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: imp.Namespace,
			Name:      marks.CopyKey(slice, from.weighted).Name,
			Labels:    map[string]string{discoveryv1.LabelServiceName: from.service, discoveryv1.LabelManagedBy: marks.Manager},
		},
		AddressType: discoveryv1.AddressType(slice.Family.String()),
		Ports:       ports,
	}
	if from.weighted != "" {
		object.Labels[marks.Weighted] = from.weighted
	}
	own(&object.ObjectMeta, imp)
	for _, endpoint := range slice.Endpoints {
		if !endpoint.Secondary {
			copied := copyEndpoint(endpoint, slice.In(clusterID))
			copied.Hints = hintsFor(copied, imp.Traffic, from.shown.Stage)
			object.Endpoints = append(object.Endpoints, copied)
		}
	}
	from.shown.Apply(object)
	return object
}

func copyEndpoint(endpoint model.Endpoint, local bool) discoveryv1.Endpoint {
	object := discoveryv1.Endpoint{
		Addresses:  []string{endpoint.Addr.String()},
		Conditions: discoveryv1.EndpointConditions{Ready: &endpoint.Ready, Serving: &endpoint.Serving, Terminating: &endpoint.Terminating},
	}
	node := marks.NoPlace
	zone := endpoint.Place.Zone()
	// Node names repeat across clusters, so only this cluster's endpoints keep theirs.
	if local && endpoint.Place.Node() != "" {
		node = endpoint.Place.Node()
	}
	if node != marks.NoPlace || !local {
		object.NodeName = &node
	}
	if zone != "" {
		object.Zone = &zone
	}
	return object
}

// hintsFor returns an endpoint's topology hints. A Terminating endpoint gets none, like a deleted pod. A NotServing endpoint gets a hint
// that matches no zone or node. A real hint would make Calico and Cilium prefer it to the ready endpoints elsewhere, and a missing one
// would make Cilium ignore every other endpoint's hints.
func hintsFor(endpoint discoveryv1.Endpoint, policy model.Traffic, stage kube.Stage) *discoveryv1.EndpointHints {
	if !policy.PrefersZone() || stage == kube.Terminating {
		return nil
	}
	node, zone := ptr.Deref(endpoint.NodeName, marks.NoPlace), zoneHint(ptr.Deref(endpoint.Zone, ""))
	if stage == kube.NotServing {
		node, zone = marks.NoPlace, marks.NoPlace
	}
	hints := &discoveryv1.EndpointHints{ForZones: []discoveryv1.ForZone{{Name: zone}}}
	if policy.PrefersNode() {
		hints.ForNodes = []discoveryv1.ForNode{{Name: node}}
	}
	return hints
}

// zoneHint allows for the API server checking a hint's zone more strictly than an endpoint's.
func zoneHint(zone string) string {
	if len(validation.IsValidLabelValue(zone)) > 0 {
		return marks.NoPlace
	}
	return cmp.Or(zone, marks.NoPlace)
}
